"""What a model makes of a word by itself, computed once for each distinct word of a stream and kept on the devices."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.encoding import Lexicon, lexicon_of
from cfie_jax.devices.mesh import REPLICATED, place, zeros
from cfie_jax.devices.programs import Call, Program
from cfie_jax.model.members import map_members
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import Architecture, Weights

CHARS_PER_WORD = 8
"""The room for characters in a block of words. Longer words make a block hold fewer."""


class WordFeatures(NamedTuple):
    """A row for each word. A field is None if the model does not read it."""

    vectors: Any
    """[words, size]: the pretrained vectors."""
    spellings: Any
    """[words, members, size]: the character CNN's output."""


class WordEmbedder:
    """Writes the features of new words into a table. `members` are the model's stacked weights."""

    def __init__(self, model: Model, architecture: Architecture, members: Weights, mesh: Mesh) -> None:
        config, self._vocabulary, self._members, self._mesh = model.config.model, model.vocabulary, members, mesh
        has_inputs = config.reads_words and config.encoder != "word_list"
        self._vectors, self._char_size = model.vectors if has_inputs else None, config.char_size * has_inputs
        self._blocks, self.capacity = architecture.hardware.word_blocks, architecture.hardware.tokens_at_once(mesh.size)
        self._step = Program("embed", partial(_embed, architecture), mesh, (REPLICATED,) * 3, REPLICATED, donate=(1,))

    def empty_table(self) -> WordFeatures:
        rows, members = self.capacity + self._blocks[-1], len(next(iter(self._members.values())))
        return WordFeatures(
            zeros((rows, self._vectors.size), np.float32, self._mesh) if self._vectors else None,
            zeros((rows, members, self._char_size), np.float32, self._mesh) if self._char_size else None,
        )

    def write(self, table: WordFeatures, first_row: int, words: Sequence[str]) -> tuple[WordFeatures, np.ndarray]:
        """Uses the table up, and returns it with the words from this row on, and their rows of trained vectors."""
        lexicon = lexicon_of(words, self._vocabulary, self._vectors, bool(self._char_size))
        ends, start = lexicon.char_starts + lexicon.char_counts, 0
        while start < len(words) and (self._vectors or self._char_size):
            size = next((size for size in self._blocks if size >= len(words) - start), self._blocks[-1])
            by_chars = np.searchsorted(ends, lexicon.char_starts[start] + CHARS_PER_WORD * size, side="right")
            end = min(start + size, int(by_chars))
            block = self._block(lexicon, slice(start, end), size, first_row + start)
            table, start = self._step(self._members, table, place(block, self._mesh, REPLICATED)), end
        return table, lexicon.tuned

    def calls(self, table: WordFeatures) -> Iterator[Call]:
        """Yields every call that `write` may make."""
        lexicon = lexicon_of(["a"], self._vocabulary, self._vectors, bool(self._char_size))
        for size in self._blocks if self._vectors or self._char_size else ():
            yield self._step, (self._members, table, self._block(lexicon, slice(0, 1), size, 0))

    def _block(self, lexicon: Lexicon, words: slice, size: int, row: int) -> tuple:
        vectors, chars, counts = None, None, lexicon.char_counts[words]
        if self._vectors:
            vectors = np.zeros((size, self._vectors.size), np.float32)
            vectors[: len(counts)] = lexicon.vectors[words]
        if self._char_size:
            chars, first, count = (
                np.zeros((2, CHARS_PER_WORD * size), np.int32),
                lexicon.char_starts[words][0],
                counts.sum(),
            )
            chars[1] = size - 1
            chars[:, :count] = lexicon.chars[first : first + count], np.repeat(np.arange(len(counts)), counts)
        return np.int32(row), vectors, chars


class WordTable:
    """The words that a stream has met. Once the table is full, it starts again."""

    def __init__(self, embedder: WordEmbedder, features: WordFeatures) -> None:
        self._embedder, self.features = embedder, features
        self._rows: dict[str, int] = {}
        self._tuned = np.empty(embedder.capacity, np.int32)

    def look_up(self, spellings: Sequence[str], words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the row in `features` and among the trained vectors for each of `words`, which index `spellings`."""
        used = np.zeros(len(spellings), bool)
        used[words] = True
        needed = list(itertools.compress(spellings, used.tolist()))
        new = list(itertools.filterfalse(self._rows.__contains__, needed))
        if len(self._rows) + len(new) > len(self._tuned):
            self._rows, new = {}, needed
        first = len(self._rows)
        self.features, self._tuned[first : first + len(new)] = self._embedder.write(self.features, first, new)
        self._rows.update(zip(new, itertools.count(first)))
        rows = np.zeros(len(spellings), np.int32)
        rows[used] = np.fromiter(map(self._rows.__getitem__, needed), np.int32, len(needed))
        return rows[words], self._tuned[rows[words]]


def _embed(architecture: Architecture, members: Weights, table: WordFeatures, block: tuple) -> WordFeatures:
    row, vectors, chars = block

    def spelt(weights: Weights) -> jax.Array:
        inputs: Any = architecture.bind(weights).inputs
        return inputs.chars(*chars, chars.shape[1] // CHARS_PER_WORD)

    spellings = None if chars is None else map_members(spelt, members, architecture.hardware).swapaxes(0, 1)
    write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=row, axis=0)
    return jax.tree.map(write, table, WordFeatures(vectors, spellings))
