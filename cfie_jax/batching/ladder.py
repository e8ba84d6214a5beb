"""The ladder: a few fixed batch shapes that hold any sentences, so that small requests compile nothing new.

Length buckets fit a corpus closely, which pays on a large one. A rung pads more, and never changes.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cfie_jax.batching.batches import FILLER, Shape, concatenate_ranges, into_rows
from cfie_jax.batching.encoding import Lexicon, Pieces, Sentences
from cfie_jax.batching.vocabulary import MAX_CHARS


class Rung(NamedTuple):
    rows: int
    """For each device."""
    width: int


RUNGS = (Rung(1, 16), Rung(1, 32), Rung(8, 32), Rung(1, 64), Rung(4, 64), Rung(1, 128), Rung(1, 256))
"""Beyond the last, each rung is twice as wide as the one before."""
STEP_COST = 32
"""Running a batch costs about as much as this many more tokens in it."""
CHARS_PER_TOKEN = 8
"""The room for characters, where a model reads them. A sentence of longer words takes a wider rung."""


def rungs_up_to(size: int) -> list[Rung]:
    """Returns the rungs that sentences of at most this size can get."""
    rungs = list(RUNGS)
    while rungs[-1].width < size:
        rungs.append(Rung(1, 2 * rungs[-1].width))
    return rungs


def climb(sizes: np.ndarray, shards: int) -> Iterator[tuple[np.ndarray, int]]:
    """Deals sentences of these sizes into batches, and yields each batch's rows and width.

    The longest sentences that are left take the rung that costs the least for each of their tokens.
    """
    left, rungs = np.argsort(-sizes, kind="stable"), rungs_up_to(sizes.max(initial=0))
    while len(left):
        fitting = [rung for rung in rungs if rung.width >= sizes[left[0]]]
        worth = [sizes[left[: rows * shards]].sum() / (rows * width + STEP_COST) for rows, width in fitting]
        rung = fitting[np.argmax(worth)]
        taken, left = np.split(left, [rung.rows * shards])
        yield into_rows(taken, rung.rows * shards, shards)[0], rung.width


def plan_on_ladder(corpus: Sentences, shards: int, reads_chars: bool) -> list[tuple[np.ndarray, Shape]]:
    """Returns the rows and the shape of each batch. A shape has room for every word to be a different one."""
    room = CHARS_PER_TOKEN if reads_chars else MAX_CHARS + 1
    before = np.concatenate([[0], np.cumsum(corpus.lexicon.char_counts[corpus.words])])
    chars = before[corpus.starts + corpus.lengths] - before[corpus.starts]
    planned = []
    for rows, width in climb(np.maximum(corpus.sizes, -(-chars // room)), shards):
        words = len(rows) // shards * width
        planned.append((rows, Shape(width, shards, words, room * words, 0 if corpus.pieces is None else width)))
    return planned


def on_its_own(corpus: Sentences, rows: np.ndarray, shape: Shape) -> tuple[Sentences, np.ndarray]:
    """Returns a batch as a corpus whose table of vectors has a size that the shape fixes, and its rows in that."""
    sentences, lexicon, pieces = rows[rows != FILLER], corpus.lexicon, corpus.pieces
    lengths = corpus.lengths[sentences]
    positions = concatenate_ranges(corpus.starts[sentences], lengths)[1]
    kept, words = np.unique(corpus.words[positions], return_inverse=True)
    vectors = lexicon.vectors
    if vectors.size:
        vectors = np.pad(vectors[kept], ((0, shape.shards * shape.words - len(kept)), (0, 0)))
    alone = Sentences(
        Lexicon(vectors, lexicon.tuned[kept], lexicon.chars, lexicon.char_starts[kept], lexicon.char_counts[kept]),
        starts=np.cumsum(lengths) - lengths,
        lengths=lengths,
        words=words,
        pos=corpus.pos[positions],
        entity_tags=corpus.entity_tags[positions],
        deprels=corpus.deprels[positions],
        heads=corpus.heads[positions],
        pieces=pieces and Pieces(pieces.ids, pieces.starts[kept], pieces.counts[kept]),
        states=None if corpus.states is None else corpus.states[positions],
        arguments=None if corpus.arguments is None else corpus.arguments[sentences],
    )
    return alone, np.where(rows == FILLER, FILLER, np.arange(len(rows)))


def filling(rung: Rung, shards: int, word: Sentences, arity: int | None) -> Sentences:
    """Returns a corpus that fills exactly one batch of a rung, with copies of the corpus `word`, a single letter."""
    rows, zeros = rung.rows * shards, np.zeros(rung.rows * shards * rung.width, np.int32)
    return dataclasses.replace(
        word,
        starts=rung.width * np.arange(rows),
        lengths=np.full(rows, rung.width, np.int32),
        words=zeros,
        pos=zeros,
        entity_tags=zeros,
        deprels=zeros,
        heads=zeros,
        pieces=word.pieces and dataclasses.replace(word.pieces, counts=np.ones(1, np.int32)),
        arguments=None if arity is None else np.tile(np.array([0, 1], np.int32), (rows, arity, 1)),
        on_ladder=True,
    )
