"""The Batch: padded arrays of one bucket's fixed shape, laid out in equal shards, one for each device."""

import math
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np

from cfie_jax.batching.encoding import Sentences

FILLER = -1
"""The sentence index of a padding row."""


class Batch(NamedTuple):
    """The model's inputs. Every array is sharded along its first axis.

    Each shard lists its own distinct words, so that the work on a word is done once and on one device.
    """

    lengths: Any
    """[batch]; 0 for a filler row."""
    tokens: Any
    """[batch, length]: indices into the shard's `words`."""
    pos: Any
    entity_tags: Any
    deprels: Any
    heads: Any
    """[batch, length]; roots and padding point at themselves."""
    words: Any
    """[words]: rows of the corpus's pretrained vectors."""
    tuned: Any
    """[words]: rows of the trained embedding table."""
    chars: Any
    """[chars]: the words' characters concatenated, with a 0 after each word."""
    char_words: Any
    """[chars]: the index of each character's word, in ascending order."""
    pieces: Any = None
    """[batch, pieces]: each sentence's word pieces, if BERT runs in the step."""
    piece_words: Any = None
    """[batch, pieces]: the position of each piece's word; -1 for padding."""
    states: Any = None
    """[batch, length, size]: a frozen BERT's output, if it was computed beforehand."""
    arguments: Any = None
    """[batch, arity, 2]: the token range of each argument, for relations."""
    spellings: Any = None
    """[words, size]: the character CNN's output, in place of `chars`, if it was computed beforehand."""


PER_WORD = ("words", "tuned", "chars", "char_words")
"""The fields of a Batch that list a shard's words. The others have a row for each sentence."""


@dataclass(frozen=True)
class Shape:
    """A bucket's padded sizes. `words` and `chars` are for each shard; `width` and `pieces` are for each row."""

    width: int
    shards: int
    words: int
    chars: int
    pieces: int

    def covering(self, other: "Shape | None") -> "Shape":
        """Returns the smallest shape that holds both."""
        return self if other is None else Shape(*map(max, astuple(self), astuple(other)))


def into_rows(sentences: np.ndarray, batch_size: int, shards: int) -> np.ndarray:
    """Splits sentence indices into [batches, rows] of `batch_size`, padded with FILLER to a multiple of `shards`."""
    full = np.pad(sentences, (0, -len(sentences) % batch_size), constant_values=FILLER).reshape(-1, batch_size)
    return np.pad(full, ((0, 0), (0, -batch_size % shards)), constant_values=FILLER)


def token_positions(corpus: Sentences, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns two [rows, width] arrays: each token's index in the corpus (0 for padding), and whether it is real."""
    real = np.arange(width) < np.where(rows == FILLER, 0, corpus.lengths[rows])[..., None]
    return np.where(real, corpus.starts[rows][..., None] + np.arange(width), 0), real


def unit_positions(corpus: Sentences, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `token_positions`, for the units that get a label: each token, or for relations each row."""
    if corpus.arguments is None:
        return token_positions(corpus, rows, width)
    return np.maximum(rows, 0)[..., None], (rows != FILLER)[..., None]


def batch_gold(corpus: Sentences, gold: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    """Returns a batch's gold, with zeros for padding: each unit's tag, or for the span model each sentence's table."""
    if gold.ndim > 1:
        return gold[rows] * (rows != FILLER)[:, None, None]
    positions, real = unit_positions(corpus, rows, width)
    return gold[positions] * real


def shape_for(corpus: Sentences, batches: np.ndarray, bucket: int, shards: int) -> Shape:
    """Returns the smallest rounded shape that holds each of these batches, given as [batches, rows]."""
    width, pieces = bucket, 0
    if corpus.pieces is not None:  # The bucket counts pieces, and the words may be far fewer.
        width, pieces = min(bucket, _round_up(corpus.lengths[batches[batches != FILLER]].max(initial=1))), bucket
    positions, real = token_positions(corpus, batches, width)
    words = np.sort(np.where(real, corpus.words[positions], -1).reshape(len(batches) * shards, -1))
    is_new = np.diff(words, prepend=-1) > 0
    chars = (is_new * corpus.lexicon.char_counts[words]).sum(1)
    return Shape(width, shards, _round_up(is_new.sum(1).max()), _round_up(chars.max()), pieces)


def _round_up(size: int) -> int:
    """Rounds up to one of 16 steps between powers of two, so that similar corpora get the same shape."""
    step = max(16, 1 << max(0, int(size).bit_length() - 5))
    return math.ceil(size / step) * step


def batch_pieces(corpus: Sentences, rows: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a Batch's `pieces` and `piece_words`, padded to `room` pieces."""
    assert corpus.pieces is not None
    positions, real = token_positions(corpus, rows, room)
    words = corpus.words[positions[real]]
    owners, piece_indices = concatenate_ranges(corpus.pieces.starts[words], corpus.pieces.counts[words])
    filled = np.arange(room) < np.where(rows == FILLER, 0, corpus.piece_counts[rows])[:, None]
    pieces, piece_words = np.zeros(filled.shape, np.int32), np.full(filled.shape, -1, np.int32)
    pieces[filled], piece_words[filled] = corpus.pieces.ids[piece_indices], np.nonzero(real)[1][owners]
    return pieces, piece_words


def concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenates the ranges [start, start + count). Returns each item's range number, and the items."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(counts) - counts))[owners]


def _taken_slots(shards: np.ndarray, count: int, room: int) -> np.ndarray:
    """Returns a [count, room] mask of the slots that are taken in each shard, given the shard of each item."""
    return np.arange(room) < np.bincount(shards, minlength=count)[:, None]


def make_batch(corpus: Sentences, rows: np.ndarray, shape: Shape) -> Batch:
    """Returns the padded Batch of the sentences `rows`, which may include FILLER."""
    lexicon, lexicon_size = corpus.lexicon, len(corpus.lexicon.tuned)
    positions, real = token_positions(corpus, rows, shape.width)
    lengths = real.sum(1, dtype=np.int32)
    token_shards = np.repeat(np.arange(shape.shards), lengths.reshape(shape.shards, -1).sum(1))
    keys, token_keys = np.unique(token_shards * lexicon_size + corpus.words[positions[real]], return_inverse=True)
    word_shards, distinct = np.divmod(keys, lexicon_size)
    has_word = _taken_slots(word_shards, shape.shards, shape.words)
    places = np.nonzero(has_word)[1].astype(np.int32)
    owners, char_indices = concatenate_ranges(lexicon.char_starts[distinct], lexicon.char_counts[distinct])
    has_char = _taken_slots(word_shards[owners], shape.shards, shape.chars)

    tokens, words, chars = (np.zeros(mask.shape, np.int32) for mask in (real, has_word, has_char))
    char_words = np.full(has_char.shape, shape.words - 1, np.int32)
    tokens[real], words[has_word] = places[token_keys], distinct
    chars[has_char], char_words[has_char] = lexicon.chars[char_indices], places[owners]
    pieces, piece_words = batch_pieces(corpus, rows, shape.pieces) if shape.pieces else (None, None)
    return Batch(
        lengths=lengths,
        tokens=tokens,
        pos=corpus.pos[positions] * real,
        entity_tags=corpus.entity_tags[positions] * real,
        deprels=corpus.deprels[positions] * real,
        heads=np.where(real, corpus.heads[positions], np.arange(shape.width, dtype=np.int32)),
        words=words.ravel(),
        tuned=lexicon.tuned[words.ravel()],
        chars=chars.ravel(),
        char_words=char_words.ravel(),
        pieces=pieces,
        piece_words=piece_words,
        states=None if corpus.states is None else corpus.states[positions],
        arguments=None if corpus.arguments is None else corpus.arguments[rows] * (rows != FILLER)[:, None, None],
    )
