"""Storing a table of word vectors in less room, and getting every bit of it back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_PLAIN, _VALUES, _CODES = "table.npy", "values.npy", "codes.npy"
_MOST_VALUES = 1 << 23
_CHUNK = 1 << 23
"""How many of a table's numbers are worked on at once."""


@dataclass(frozen=True)
class PackedTable:
    """A table of f32 numbers, as its distinct `values` and each number's index among them. Index it to get rows.

    Word vectors are published with about five digits, so 20 bits name any of a table's numbers. A row of `codes` has
    the `low` 16 bits of its indices, and their `high` bits as one bitmap for each. Only the rows asked for are read.
    """

    values: np.ndarray
    codes: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.codes["low"].shape[1]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        codes = self.codes[rows]
        bits = np.unpackbits(codes["high"], axis=-1, count=self.shape[1])
        high = sum(bits[:, bit] << bit for bit in range(bits.shape[1]))
        return self.values.take(np.asarray(high, np.int32) << 16 | codes["low"], mode="clip")


Table = np.ndarray | PackedTable


def write_table(table: Table, folder: Path) -> None:
    """Writes a table of f32 numbers into a folder, packed if that takes less room."""
    folder.mkdir(parents=True, exist_ok=True)
    table = table if isinstance(table, PackedTable) else _packed(table)
    files = {_VALUES: table.values, _CODES: table.codes} if isinstance(table, PackedTable) else {_PLAIN: table}
    for name, array in files.items():
        np.save(folder / name, array, allow_pickle=False)


def read_table(folder: Path) -> Table:
    """Returns the table in a folder, memory-mapped. It raises what `np.load` does."""
    if (folder / _CODES).exists():
        return PackedTable(np.load(folder / _VALUES), np.asarray(np.load(folder / _CODES, mmap_mode="r")))
    return np.load(folder / _PLAIN, mmap_mode="r")


def same_table(first: Table, second: Table) -> bool:
    return first.shape == second.shape and all(np.array_equal(first[rows], second[rows]) for rows in _chunks(first))


def _packed(table: np.ndarray) -> Table:
    import pyarrow
    import pyarrow.compute

    numbers, values = np.ascontiguousarray(table, np.float32).view(np.uint32), np.zeros(0, np.uint32)
    for rows in _chunks(table):
        values = np.sort(np.append(values, numbers[rows]))
        values = values[np.append(True, values[1:] != values[:-1])]  # Several times as fast as np.unique.
        if len(values) > _MOST_VALUES:
            return table
    size, high_bits = table.shape[1], max(1, (len(values) - 1).bit_length() - 16)
    codes = np.empty(len(table), [("low", "<u2", (size,)), ("high", "u1", (high_bits, math.ceil(size / 8)))])
    if codes.nbytes + values.nbytes >= table.nbytes:
        return table
    for rows in _chunks(table):
        indices = pyarrow.compute.index_in(numbers[rows].ravel(), pyarrow.array(values)).to_numpy().reshape(-1, size)
        codes["low"][rows] = indices.astype(np.uint16)
        high = (indices >> 16).astype(np.uint8)
        for bit in range(high_bits):
            codes["high"][rows, bit] = np.packbits(high & (1 << bit), axis=-1)
    return PackedTable(values.view(np.float32), codes)


def _chunks(table: Table) -> Iterator[slice]:
    step = max(1, _CHUNK // max(1, table.shape[1]))
    return (slice(start, start + step) for start in range(0, table.shape[0], step))
