"""The cache of a frozen encoder's states, which finds each sentence by a hash of its word pieces.

Sentences that were encoded together share a shard: `NAME.states.npy` has a row for each word, and `NAME.index.npy`,
written last, says where each sentence starts. NAME has the checksums of both. A shard never changes, so reading needs
no lock. Writers take turns and leave out what another has written meanwhile, so every run gets the same numbers for a
sentence.
"""

import contextlib
import hashlib
import io
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from cfie_jax.batching.batches import concatenate_ranges
from cfie_jax.batching.encoding import Sentences
from cfie_jax.support.checksums import checksum, file_checksum
from cfie_jax.support.files import write_to_cache

SHARD_WORDS = 1 << 18
"""About the most words in a shard, and so in memory while a corpus is encoded."""
MOST_MAPPED = 128
"""A mapped shard keeps a file open. From any further ones, a corpus's rows are copied."""

_ENTRY = np.dtype([("key", "S16"), ("start", "<i8")])
_MISSING = -1


@dataclass(frozen=True)
class CachedStates:
    """A corpus's states as a read-only [words, size] array, whose rows are read from the shards when it is indexed."""

    tables: Sequence[np.ndarray]
    table_of_word: np.ndarray
    row_of_word: np.ndarray
    dtype = np.dtype(np.float16)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.tables[0].shape[1]

    def __len__(self) -> int:
        return len(self.row_of_word)

    def __getitem__(self, words: np.ndarray | slice) -> np.ndarray:
        tables, rows = self.table_of_word[words], self.row_of_word[words]
        if len(self.tables) == 1:
            return self.tables[0][rows]
        states = np.empty((*rows.shape, self.shape[1]), self.dtype)
        for table in np.unique(tables):
            states[tables == table] = self.tables[table][rows[tables == table]]
        return states

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class CorpusInCache:
    """Where a corpus's sentences are in the shards of `folder`. Sentences with the same word pieces count as one."""

    def __init__(self, folder: Path, corpus: Sentences) -> None:
        self._folder, self._corpus = folder, corpus
        self._keys, self._examples, self._key_of_sentence = np.unique(
            _sentence_keys(corpus), return_index=True, return_inverse=True
        )
        self._lengths = corpus.lengths[self._examples]
        self._table, self._start = np.full(len(self._keys), _MISSING, np.int32), np.zeros(len(self._keys), np.int32)
        self._tables: list[np.ndarray] = []
        self._read: set[Path] = set()
        self._read_new_shards()

    def missing(self) -> np.ndarray:
        """Returns the indices of the sentences that have yet to be encoded."""
        return self._examples[self._table == _MISSING]

    def add(self, sentences: np.ndarray, states: np.ndarray) -> None:
        """Stores these sentences' states, which are given end to end. If that fails, they stay in memory."""
        keys = self._key_of_sentence[sentences]
        with contextlib.ExitStack() as turn:
            with contextlib.suppress(OSError, NotImplementedError):  # Writing warns if the folder is read-only.
                self._folder.mkdir(parents=True, exist_ok=True)
                turn.enter_context(filelock.FileLock(self._folder / "lock"))
            self._read_new_shards()
            is_new = self._table[keys] == _MISSING
            if not is_new.any():
                return
            if not is_new.all():
                keys, states = keys[is_new], states[np.repeat(is_new, self._lengths[keys])]
            index = np.empty(len(keys), _ENTRY)
            index["key"], index["start"] = self._keys[keys], np.cumsum(self._lengths[keys]) - self._lengths[keys]
            states, header = np.ascontiguousarray(states), io.BytesIO()
            np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(states))
            path = self._folder / f"{_index_hash(index)}-{checksum(header.getvalue(), states.data)}.index.npy"
            write_to_cache(_states_file(path), lambda stream: stream.writelines([header.getvalue(), states.data]))
            if _states_file(path).exists():
                write_to_cache(path, lambda stream: np.save(stream, index, allow_pickle=False))
        self._read_shard(path, is_own=True)
        if (self._table[keys] == _MISSING).any():
            self._use(states, keys, index["start"])

    def states(self) -> CachedStates:
        """Returns the states of all words, once no sentence is missing."""
        corpus = self._corpus
        sentence, words = concatenate_ranges(corpus.starts, corpus.lengths)
        keys, (tables, rows) = self._key_of_sentence[sentence], np.zeros((2, len(corpus.words)), np.int32)
        tables[words], rows[words] = self._table[keys], self._start[keys] + words - corpus.starts[sentence]
        return CachedStates(self._tables, tables, rows)

    def _read_new_shards(self) -> None:
        for path in sorted(set(self._folder.glob("*.index.npy")) - self._read):
            self._read_shard(path)

    def _read_shard(self, path: Path, is_own: bool = False) -> None:
        """Notes the missing sentences that a shard has. A damaged one has none."""
        self._read.add(path)
        with contextlib.suppress(OSError, ValueError, EOFError, SyntaxError, tokenize.TokenError):
            index, (of_index, of_states) = np.load(path), path.name.partition(".")[0].split("-")
            if index.dtype != _ENTRY or _index_hash(index) != of_index:
                return
            keys = np.searchsorted(self._keys, index["key"]).clip(max=len(self._keys) - 1)
            wanted = (self._keys[keys] == index["key"]) & (self._table[keys] == _MISSING)
            if wanted.any() and (is_own or file_checksum(_states_file(path)) == of_states):
                self._use(np.load(_states_file(path), mmap_mode="r"), keys[wanted], index["start"][wanted])

    def _use(self, table: np.ndarray, keys: np.ndarray, starts: np.ndarray) -> None:
        if len(self._tables) >= MOST_MAPPED:
            lengths = self._lengths[keys]
            table, starts = table[concatenate_ranges(starts, lengths)[1]], np.cumsum(lengths) - lengths
        self._table[keys], self._start[keys] = len(self._tables), starts
        self._tables.append(np.asarray(table))


def _index_hash(index: np.ndarray) -> str:
    return hashlib.sha256(index.tobytes()).hexdigest()[:32]


def _states_file(index: Path) -> Path:
    return index.with_name(index.name.replace(".index.", ".states."))


def _sentence_keys(corpus: Sentences) -> np.ndarray:
    """Returns a hash of all that the encoder reads of each sentence: its pieces, and which make a word."""
    assert corpus.pieces is not None
    ids, ranges = corpus.pieces.ids.astype("<i4"), zip(corpus.pieces.starts, corpus.pieces.counts, strict=True)
    spelt = np.array([bytes([count]) + ids[start : start + count].tobytes() for start, count in ranges], object)
    sentences = zip(corpus.starts, corpus.starts + corpus.lengths, strict=True)
    contents = (b"".join(spelt[corpus.words[start:end]]) for start, end in sentences)
    return np.array([hashlib.blake2b(content, digest_size=16).digest() for content in contents], _ENTRY["key"])
