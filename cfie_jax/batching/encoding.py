"""Parsed records as flat arrays of ids. Inputs and gold tags are encoded separately, so that no label can leak."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cfie_jax.batching.structure import flat_spans
from cfie_jax.batching.vocabulary import MAX_CHARS, TagSet, Vocabulary
from cfie_jax.corpus.records import Record
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.support.messages import some, warn
from cfie_jax.syntax.spelling import Split, as_shown
from cfie_jax.syntax.tokens import Tokens, record_starts

MIN_TABLE_ROWS = 2048
_NO_TREE = -2


@dataclass(frozen=True)
class Lexicon:
    """A corpus's distinct words."""

    vectors: np.ndarray
    """[rows, size]: the pretrained vectors, padded to a power of two so that corpora share compiled steps."""
    tuned: np.ndarray
    """Each word's `Vocabulary.word_ids`, which choose its trained vector."""
    chars: np.ndarray
    """Every word's characters, each word followed by a 0. An unknown character is 1."""
    char_starts: np.ndarray
    char_counts: np.ndarray
    """Each word's length in `chars`, including its closing 0."""


NO_LEXICON = Lexicon(np.zeros((0, 0), np.float32), *np.zeros((4, 0), np.int32))


@dataclass(frozen=True)
class Pieces:
    """The word pieces of a corpus's distinct words, concatenated."""

    ids: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, words: Sequence[str], encoder: Pretrained) -> "Pieces":
        split = encoder.split(words)
        counts = np.fromiter(map(len, split), np.int32, len(split))
        return cls(np.fromiter(itertools.chain.from_iterable(split), np.int32), np.cumsum(counts) - counts, counts)


class Windows(NamedTuple):
    """Stretches of whole sentences, as positions in the records' tokens. They may overlap."""

    starts: np.ndarray
    own_starts: np.ndarray
    """Where the part begins that each one answers for. Those parts do not overlap."""
    ends: np.ndarray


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
    """[tokens or more, size]: a frozen BERT's output, if it is computed. It may be on disk."""
    arguments: np.ndarray | None = None
    """[sentences, arity, 2], for relations. Each sentence is then a pair, and several may share their tokens."""
    folds: np.ndarray | None = None
    """[sentences], for out-of-fold predictions: the one member of the model that predicts each sentence."""
    spellings: Sequence[str] = ()
    """The distinct words, until `with_features` has made the lexicon of them."""
    windows: Windows | None = None
    """Where its sentences lie in the records, if each is a window of several."""

    @property
    def places(self) -> Windows:
        """Where its sentences lie in the records, whether or not they are windows."""
        return self.windows or Windows(self.starts, self.starts, self.starts + self.lengths)

    def without_unused_pieces(self) -> "Sentences":
        """Drops the word pieces if BERT's states are already computed, so that batches are bucketed by words."""
        return self if self.states is None else replace(self, pieces=None)

    @property
    def units(self) -> int:
        """How many things get a label: tokens, or for relations pairs. Spans count positions in these."""
        return int(self.places.ends.max(initial=0)) if self.arguments is None else len(self.lengths)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The length that each sentence is bucketed by: in word pieces if there are any, or else in words."""
        return self.lengths if self.pieces is None else np.maximum(self.piece_counts, self.lengths)

    @cached_property
    def piece_counts(self) -> np.ndarray:
        assert self.pieces is not None
        before = np.concatenate([[0], np.cumsum(self.pieces.counts[self.words])])
        return before[self.starts + self.lengths] - before[self.starts]


def as_sentences(
    records: Sequence[Record], vocabulary: Vocabulary, tokens: Tokens | None = None, split: Split | None = None
) -> Sentences:
    """Returns records as a corpus of ids, without its words' features. `tokens` are for records that have none.

    A record without a tree gets one in which every word hangs from its sentence's first. `split` is as for
    `as_shown`.
    """
    tokens = as_shown(tokens or Tokens.of(records), split)
    lengths, count = tokens.sentence_lengths.astype(np.int32), len(tokens.ids)

    def column(name: str, absent: Any) -> Iterable | None:
        if not any(getattr(record, name) for record in records):
            return None
        return itertools.chain.from_iterable(getattr(each, name) or [absent] * len(each.tokens) for each in records)

    def tags(name: str) -> np.ndarray:
        values = column(name, "")
        return np.zeros(count, np.int32) if values is None else vocabulary.ids(name, values)

    heads = np.zeros(count, np.int32)
    if (values := column("heads", _NO_TREE)) is not None:
        given, firsts = np.fromiter(values, np.int32, count), np.repeat(tokens.sentence_starts, lengths)
        in_corpus = given + np.repeat(tokens.text_starts[:-1], np.diff(tokens.text_starts))
        heads[:] = np.select([given == _NO_TREE, given < 0], [firsts, np.arange(count)], in_corpus) - firsts
    columns = (tokens.ids, tags("pos"), tags("entity_tags"), tags("deprels"), heads)
    return Sentences(NO_LEXICON, tokens.sentence_starts, lengths, *columns, spellings=tokens.words)


def with_features(
    corpus: Sentences, vocabulary: Vocabulary, vectors: Vectors | None, encoder: Pretrained | None, reads_chars: bool
) -> Sentences:
    """Returns the corpus with the lexicon of its words, and with an `encoder` their pieces."""
    words = corpus.spellings
    lexicon = lexicon_of(words, vocabulary, vectors, reads_chars)
    if vectors is not None:
        spare = max(MIN_TABLE_ROWS, 1 << len(words).bit_length()) - len(words)
        lexicon = replace(lexicon, vectors=np.pad(lexicon.vectors, ((0, spare), (0, 0))))
    return replace(corpus, lexicon=lexicon, pieces=Pieces.of(words, encoder) if encoder else None, spellings=())


def lexicon_of(words: Sequence[str], vocabulary: Vocabulary, vectors: Vectors | None, reads_chars: bool) -> Lexicon:
    """Returns those features of the words that a model reads. The table of vectors is not padded."""
    table = NO_LEXICON.vectors if vectors is None else vectors.lookup(words)
    tuned = vocabulary.word_ids(words)
    chars, counts = NO_LEXICON.chars, np.zeros(len(words), np.int32)
    if reads_chars:
        spellings = [word[:MAX_CHARS] or " " for word in words]
        counts = np.array([len(spelling) + 1 for spelling in spellings], np.int32)
        chars = 1 + vocabulary.ids("chars", " ".join([*spellings, ""]))
        chars[np.cumsum(counts) - 1] = 0
    return Lexicon(table, tuned, chars, np.cumsum(counts) - counts, counts)


def in_parts(corpus: Sentences, most_tokens: int) -> Iterator[tuple[np.ndarray, int, Sentences]]:
    """Yields parts of the corpus with at most so many tokens: the sentences' indices, the first token, and the part."""
    order = np.argsort(corpus.starts, kind="stable")
    ends, first = (corpus.starts + corpus.lengths)[order], 0
    while first < len(order):
        start = int(corpus.starts[order[first]])
        last = int(np.searchsorted(ends, start + most_tokens, side="right"))
        chosen, tokens, first = order[first:last], slice(start, ends[last - 1]), last
        columns = {name: getattr(corpus, name)[tokens] for name in ("words", "pos", "entity_tags", "deprels", "heads")}
        arguments = None if corpus.arguments is None else corpus.arguments[chosen]
        own = {"starts": corpus.starts[chosen] - start, "lengths": corpus.lengths[chosen], "arguments": arguments}
        yield chosen, start, replace(corpus, **columns, **own)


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
        learnt = flat_spans(
            span for span in spans if bisect_right(bounds, span[0]) == bisect_right(bounds, span[1] - 1)
        )
        for start, end, label in learnt:
            result[offset + start : offset + end] = tags.span_tags(numbers[label], end - start)
        unlearnable += [record.id] * (len(spans) - len(learnt))
    if unlearnable:
        warn(
            f"{len(unlearnable)} training span(s) overlap a longer one or cross sentences, and are not learnt: "
            f"record {some(unlearnable)}."
        )
    return result
