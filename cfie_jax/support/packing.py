"""Storing arrays of floats in less room, and getting every bit of them back."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from cfie_jax.support.messages import CfieError

_PLAIN, _VALUES, _CODES = "table.npy", "values.npy", "codes.npy"
_MOST_VALUES = 1 << 23
_CHUNK = 1 << 23
"""How many of a table's numbers are worked on at once."""
_PLANES = "zstd_byte_planes"
"""The one key under which a safetensors file notes its compressed tensors' shapes. Several would be in any order."""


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


def write_tensors(tensors: Mapping[str, np.ndarray], path: Path) -> None:
    """Writes a safetensors file for `read_tensor`.

    An f32 tensor is stored as f16 if that changes no number, as with RoBERTa. Otherwise its numbers' first bytes are
    put together, then their second bytes and so on, and compressed. That saves a sixth, since exponents repeat.
    """
    import pyarrow

    stored, shapes = dict(tensors), {}
    for name, tensor in tensors.items():
        if tensor.dtype != np.float32:
            continue
        with np.errstate(over="ignore"):
            stored[name] = tensor.astype(np.float16)
        if not np.array_equal(stored[name], tensor):
            planes = tensor.ravel().view(np.uint8).reshape(-1, 4).T.ravel()
            stored[name] = np.frombuffer(pyarrow.compress(planes, "zstd"), np.uint8)
            shapes[name] = tensor.shape
    path.write_bytes(safetensors.numpy.save(stored, {_PLANES: json.dumps(shapes, sort_keys=True)}))


def read_tensor(file: Any, name: str) -> np.ndarray:
    """Returns a tensor of any open safetensors file, and undoes the compression of `write_tensors`."""
    tensor, shapes = file.get_tensor(name), (file.metadata() or {}).get(_PLANES)
    if shapes is None or tensor.dtype != np.uint8:
        return tensor
    import pyarrow

    try:
        shape = json.loads(shapes)[name]
        planes = np.frombuffer(pyarrow.decompress(tensor, 4 * math.prod(shape), "zstd"), np.uint8).reshape(4, -1)
    except (OSError, ValueError, LookupError, TypeError, MemoryError) as error:
        raise CfieError(f"The exported tensor {name} is damaged ({error}). Copy the model again.") from error
    return np.stack(list(planes), axis=1).view(np.float32).reshape(shape)
