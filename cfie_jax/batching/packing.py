"""An encoder's batches: rows that are packed with sentences, and rows for the sentences beyond its limit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from cfie_jax.batching.batches import batch_pieces, concatenate_ranges, token_positions
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.planning import Packed, Planner
from cfie_jax.pretrained.encoders import BertSpec


class EncoderBatch(NamedTuple):
    is_packed: bool
    numbers: Int[np.ndarray, "rows 4 width"]
    """For each slot of a row: its piece; the piece's position in its sentence; the number of the piece's word within
    the row, or -1; and the token in the corpus of the word whose number is the slot's."""


def encoder_batches(corpus: Sentences, spec: BertSpec, planner: Planner, nowhere: int) -> Iterator[EncoderBatch]:
    """Yields batches that hold each distinct sentence once. Slots without a word get tokens from `nowhere` on."""
    distinct = np.unique(corpus.starts, return_index=True)[1]  # Several pairs of spans may share a sentence.
    fits = corpus.piece_counts[distinct] <= spec.most_pieces
    short, long = distinct[fits], distinct[~fits]
    for batch in planner.pack(corpus.piece_counts[short] + 2):
        yield EncoderBatch(True, _packed(corpus, spec, short[batch.sentences], batch, nowhere))
    for rows, width in window_planner(spec, planner.shards).deal(corpus.sizes[long]):
        rows = np.where(rows < 0, rows, long[rows])
        (pieces, words), (tokens, real) = batch_pieces(corpus, rows, width), token_positions(corpus, rows, width)
        targets = np.where(real, tokens, nowhere + np.arange(real.size).reshape(real.shape))
        yield EncoderBatch(False, np.stack([pieces, np.zeros_like(pieces), words, targets], axis=1, dtype=np.int32))


def window_planner(spec: BertSpec, shards: int) -> Planner:
    """Returns the planner of the sentences that the encoder must read in windows."""
    return Planner([(1, max(64, 1 << spec.most_pieces.bit_length()))], shards)


def _packed(corpus: Sentences, spec: BertSpec, sentences: np.ndarray, batch: Packed, nowhere: int) -> np.ndarray:
    """A word's number is the column of its first piece. A first word without pieces has [CLS] for its piece."""
    assert corpus.pieces is not None
    firsts, sizes = np.array(batch.slots), corpus.piece_counts[sentences]
    numbers = np.zeros((4, batch.rows * batch.width), np.int32)
    pieces, positions, words, targets = numbers
    words[:], targets[:] = -1, np.arange(nowhere, nowhere + len(targets))

    sentence, slots = concatenate_ranges(firsts, sizes + 2)
    positions[slots] = slots - firsts[sentence]
    pieces[firsts], pieces[firsts + sizes + 1] = spec.cls, spec.sep

    sentence, tokens = concatenate_ranges(corpus.starts[sentences], corpus.lengths[sentences])
    counts = corpus.pieces.counts[corpus.words[tokens]]
    starts = np.cumsum(counts) - counts + (firsts + 1 - (np.cumsum(sizes) - sizes))[sentence] - (counts == 0)
    token, ids = concatenate_ranges(corpus.pieces.starts[corpus.words[tokens]], counts)
    slots = concatenate_ranges(starts, counts)[1]
    pieces[slots], words[slots] = corpus.pieces.ids[ids], starts[token] % batch.width
    words[starts], targets[starts] = starts % batch.width, tokens
    return np.ascontiguousarray(numbers.reshape(4, batch.rows, batch.width).swapaxes(0, 1))
