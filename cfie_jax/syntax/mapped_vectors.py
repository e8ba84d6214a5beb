"""The word vectors of an exported spaCy pipeline, read from a table that the model's own vectors may share.

Importing this module tells spaCy of them. It must be imported before such a pipeline is loaded.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from spacy.util import registry
from spacy.vectors import BaseVectors

from cfie_jax.support.packing import Table, read_table, write_table

NAME = "cfie.MappedVectors.v1"
"""What the pipeline's config.cfg calls them."""


class MappedVectors(BaseVectors):
    """As much of spaCy's vectors as its trained components use. `keys` are the words' hashes, sorted, with `rows`."""

    name, mode = None, "mapped"

    def __init__(self) -> None:
        self.keys: np.ndarray = np.zeros(0, np.uint64)
        self.rows: np.ndarray = np.zeros(0, np.int32)
        self.table: Table = np.zeros((0, 0), np.float32)

    @classmethod
    def of(cls, vectors: Any) -> "MappedVectors":
        """Returns a pipeline's vectors in this form."""
        if isinstance(vectors, cls):
            return vectors
        mapped, keys = cls(), np.fromiter(vectors.key2row, np.uint64)
        order = keys.argsort()
        mapped.keys, mapped.rows = keys[order], np.fromiter(vectors.key2row.values(), np.int32)[order]
        mapped.table = np.asarray(vectors.data, np.float32)
        return mapped

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    @property
    def n_keys(self) -> int:
        return len(self.keys)

    def __len__(self) -> int:
        return self.shape[0]

    def get_batch(self, keys: np.ndarray) -> np.ndarray:
        """Returns each word's vector, or zeros."""
        distinct, order = np.unique(keys, return_inverse=True)
        places = np.minimum(np.searchsorted(self.keys, distinct), len(self.keys) - 1)
        return np.where((self.keys[places] == distinct)[:, None], self.table[self.rows[places]], np.float32(0))[order]

    def to_disk(self, path: Path, **_: Any) -> None:
        write_table(self.table, path)
        np.save(path / "keys.npy", self.keys)
        np.save(path / "rows.npy", self.rows)

    def from_disk(self, path: Path, **_: Any) -> Self:
        self.keys, self.rows = (np.load(path / name, mmap_mode="r") for name in ("keys.npy", "rows.npy"))
        self.table = read_table(path)
        return self


@registry.vectors(NAME)
def _make_factory() -> Callable[[Any], BaseVectors]:
    return lambda vocab: MappedVectors()
