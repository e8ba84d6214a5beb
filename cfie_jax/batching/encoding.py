"""Parsed records as flat arrays of ids. Inputs and gold tags are encoded separately, so that no label can leak."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cfie_jax.batching.structure import flat_spans
from cfie_jax.batching.vocabulary import MAX_CHARS, TagSet, Vocabulary, to_ids
from cfie_jax.corpus.records import Record
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.support.messages import some, warn

MIN_TABLE_ROWS = 2048


@dataclass(frozen=True)
class Lexicon:
    """A corpus's distinct words."""

    vectors: np.ndarray
    """[rows, size]: the pretrained vectors, padded to a power of two so that corpora share compiled steps."""
    tuned: np.ndarray
    """Each word's row in the trained embedding table, or 0 if it has none."""
    chars: np.ndarray
    """Every word's characters, each word followed by a 0. An unknown character is 1."""
    char_starts: np.ndarray
    char_counts: np.ndarray
    """Each word's length in `chars`, including its closing 0."""


@dataclass(frozen=True)
class Pieces:
    """The word pieces of a corpus's distinct words, concatenated."""

    ids: np.ndarray
    starts: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Sentences:
    """An encoded corpus: the tokens of all sentences, concatenated. It holds no labels."""

    lexicon: Lexicon
    starts: np.ndarray
    lengths: np.ndarray
    words: np.ndarray
    pos: np.ndarray
    entity_tags: np.ndarray
    deprels: np.ndarray
    heads: np.ndarray
    """Each token's parent, as a position in its sentence. A root, and a word outside the tree, point at themselves."""
    pieces: Pieces | None = None
    """The word pieces, if BERT has to run on this corpus."""
    states: Any = None
    """[tokens or more, size]: a frozen BERT's output, if it is computed. It may be on the devices or on disk."""
    arguments: np.ndarray | None = None
    """[sentences, arity, 2], for relations. Each sentence is then a pair, and several may share their tokens."""
    folds: np.ndarray | None = None
    """[sentences], for out-of-fold predictions: the one member of the model that predicts each sentence."""
    on_ladder: bool = False
    """Whether its batches take the fixed shapes of `batching.ladder`, in place of shapes that are fitted to it."""

    def without_unused_pieces(self) -> "Sentences":
        """Drops the word pieces if BERT's states are already computed, so that batches are bucketed by words."""
        return self if self.states is None else replace(self, pieces=None)

    @property
    def units(self) -> int:
        """How many things get a label: tokens, or for relations pairs. Spans count positions in these."""
        return len(self.words) if self.arguments is None else len(self.lengths)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The length that each sentence is bucketed by: in word pieces if there are any, or else in words."""
        return self.lengths if self.pieces is None else np.maximum(self.piece_counts, self.lengths)

    @cached_property
    def piece_counts(self) -> np.ndarray:
        assert self.pieces is not None
        before = np.concatenate([[0], np.cumsum(self.pieces.counts[self.words])])
        return before[self.starts + self.lengths] - before[self.starts]


def encode(
    records: Sequence[Record], vocabulary: Vocabulary, vectors: Vectors | None, encoder: Pretrained | None = None
) -> Sentences:
    """Returns parsed records as a corpus of ids. With an `encoder`, it also has their word pieces."""

    def column(name: str) -> np.ndarray:
        values = (value for record in records for value in getattr(record, name) or [""] * len(record.tokens))
        return to_ids(getattr(vocabulary, name), values)

    rows: dict[str, int] = {}
    words = [rows.setdefault(word, len(rows)) for record in records for word in record.tokens]
    ranges = [(record, start, end) for record in records for start, end in record.sentences()]
    lengths = np.array([end - start for _, start, end in ranges], np.int32)
    heads = [
        position if head < 0 else head - start
        for record, start, end in ranges
        for position, head in enumerate((record.heads or ())[start:end])
    ]
    if len(heads) != len(words):
        raise ValueError("every record needs a tree before it is encoded")
    return Sentences(
        lexicon=_lexicon(list(rows), vocabulary, vectors),
        starts=np.cumsum(lengths) - lengths,
        lengths=lengths,
        words=np.array(words, np.int32),
        pos=column("pos"),
        entity_tags=column("entity_tags"),
        deprels=column("deprels"),
        heads=np.array(heads, np.int32),
        pieces=None if encoder is None else _pieces(encoder.split(list(rows))),
    )


def _pieces(split: list[list[int]]) -> Pieces:
    counts = np.array([len(word) for word in split], np.int32)
    return Pieces(np.array([piece for word in split for piece in word], np.int32), np.cumsum(counts) - counts, counts)


def _lexicon(words: list[str], vocabulary: Vocabulary, vectors: Vectors | None) -> Lexicon:
    table = np.zeros((0, 0), np.float32)
    if vectors is not None:
        table = np.zeros((max(MIN_TABLE_ROWS, 1 << len(words).bit_length()), vectors.size), np.float32)
        table[: len(words)] = vectors.lookup(words)
    spellings = [word[:MAX_CHARS] or " " for word in words]
    counts = np.array([len(spelling) + 1 for spelling in spellings], np.int32)
    chars = 1 + to_ids(vocabulary.chars, " ".join([*spellings, ""]))
    chars[np.cumsum(counts) - 1] = 0
    tuned = to_ids(vocabulary.words, vocabulary.keys(words))
    return Lexicon(table, tuned, chars, np.cumsum(counts) - counts, counts)


def record_starts(records: Sequence[Record]) -> np.ndarray:
    """Returns where each record's tokens begin in the flat arrays, followed by the total number of tokens."""
    return np.cumsum([0, *(len(record.tokens) for record in records)])


def sentence_starts(records: Sequence[Record]) -> list[int]:
    """Returns where each sentence's tokens begin in the flat arrays."""
    offsets = zip(record_starts(records).tolist(), records, strict=False)
    return [offset + start for offset, record in offsets for start, _ in record.sentences()]


def gold_tags(records: Sequence[Record], tags: TagSet) -> np.ndarray:
    """Returns the gold tag of every token, for training.

    A tagger cannot learn a span that crosses sentences, nor the shorter of two that overlap. Those are
    reported and left out here; they stay in the gold that is scored.
    """
    numbers = {label: number for number, label in enumerate(tags.labels)}
    starts = record_starts(records)
    result = np.zeros(starts[-1], np.int32)
    unlearnable = []
    for record, offset in zip(records, starts, strict=False):
        spans = {(*span.token_range, span.label) for span in record.spans if span.label in numbers}
        bounds = record.sentence_starts or ()
        learnt = flat_spans(span for span in spans if not any(span[0] < bound < span[1] for bound in bounds))
        for start, end, label in learnt:
            result[offset + start : offset + end] = tags.span_tags(numbers[label], end - start)
        unlearnable += [record.id] * (len(spans) - len(learnt))
    if unlearnable:
        warn(
            f"{len(unlearnable)} training span(s) overlap a longer one or cross sentences, and are not learnt: "
            f"record {some(unlearnable)}."
        )
    return result
