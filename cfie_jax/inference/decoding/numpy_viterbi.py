"""Decoding scores into spans on the host, by the best tag sequence among the valid ones."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from cfie_jax.batching.batches import concatenate_ranges
from cfie_jax.batching.rows import NO_SPANS, Spans
from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.effects import Logits, offset_outside

_B, _I, _E, _S = range(4)


@dataclass(frozen=True)
class Block:
    """The logits of some whole sentences, end to end without padding."""

    positions: Int[np.ndarray, " tokens"]
    """Each token's place in the corpus."""
    lengths: Int[np.ndarray, " sentences"]
    logits: Logits

    def in_corpus(self, spans: Spans) -> Spans:
        """Converts spans over this block's tokens to spans over the corpus's."""
        return np.stack([self.positions[spans[:, 0]], self.positions[spans[:, 1] - 1] + 1, spans[:, 2]], axis=1)


class Decoder:
    """Decodes one set of scores under any offset on O.

    Where the best tag of each token already makes a valid sequence, that sequence is the best valid one.
    Only the other sentences need the Viterbi search, which keeps a grid of offsets cheap.
    """

    def __init__(
        self, scores: Float[np.ndarray, "tokens tags"], lengths: Int[np.ndarray, " sentences"], tags: TagSet
    ) -> None:
        if tags.scheme == "closed":
            scores = np.where(np.arange(tags.size) == 0, -np.inf, scores)
        self._scores, self._lengths, self._tags = scores, lengths, tags
        self._starts = np.cumsum(lengths) - lengths
        self._sentence = np.repeat(np.arange(len(lengths)), lengths)
        best = scores[:, 1:].argmax(1)
        self._label, self._prefix = np.divmod(best, tags.width)
        self._margin = scores[np.arange(len(scores)), 1 + best] - scores[:, 0]

    def spans(self, offset: float = 0.0) -> Spans:
        """Returns the spans of the best valid tag sequences, with `offset` added to the score of O."""
        inside, label, prefix = self._margin > offset, self._label, self._prefix
        leaves_open = inside & (prefix <= _I)
        continues = inside & ((prefix == _I) | (prefix == _E))
        joined = np.concatenate([[False], leaves_open[:-1] & continues[1:] & (label[:-1] == label[1:]), [False]])
        joined[self._starts] = False
        wrong = continues & ~joined[:-1]
        if self._tags.scheme == "bioes":
            wrong |= leaves_open & ~joined[1:]
        invalid = np.zeros(len(self._lengths), bool)
        invalid[self._sentence[wrong]] = True

        inside &= ~invalid[self._sentence]
        starts, lasts = np.flatnonzero(inside & ~joined[:-1]), np.flatnonzero(inside & ~joined[1:])
        greedy = np.stack([starts, lasts + 1, label[starts]], axis=1)
        return np.concatenate([greedy, self._viterbi(np.flatnonzero(invalid), offset)])

    def choices(self, offset: float = 0.0) -> Spans:
        """Returns every pair as a span of length 1 with its best label, which is -1 for no relation."""
        units = np.arange(len(self._scores))
        return np.stack([units, units + 1, np.where(self._margin > offset, self._label, -1)], axis=1)

    def confidence(self, spans: Spans, offset: float = 0.0) -> np.ndarray:
        """Returns each span's confidence: the geometric mean of its tags' softmax probabilities."""
        lengths = spans[:, 1] - spans[:, 0]
        owner, token = concatenate_ranges(spans[:, 0], lengths)
        start, end, label = spans[owner].T
        prefix = np.where(token == start, _B, _I)
        if self._tags.scheme == "bioes":
            prefix = np.where(token == end - 1, np.where(token == start, _S, _E), prefix)
        tags = np.where(label < 0, 0, 1 + self._tags.width * label + prefix)
        scores = offset_outside(self._scores[token], offset)
        scores = scores - scores.max(1, keepdims=True)
        log_p = scores[np.arange(len(tags)), tags] - np.log(np.exp(scores).sum(1))
        return np.exp(np.bincount(owner, log_p, len(spans)) / lengths)

    def _viterbi(self, sentences: np.ndarray, offset: float) -> Spans:
        """Decodes these sentences. A path is closed or inside a span of one label, so a step is linear in the tags."""
        if not len(sentences):
            return NO_SPANS
        sentences = sentences[np.argsort(-self._lengths[sentences], kind="stable")]
        starts, lengths = self._starts[sentences], self._lengths[sentences]
        # Scores are kept relative to the best closed path, which is therefore 0.
        opened = np.full((len(sentences), len(self._tags.labels)), -np.inf, np.float32)
        opened_at = np.zeros(opened.shape, np.int32)
        # For each token, the span that the best closed path ends with there; label -1 is O.
        last_label, last_start = np.full(len(self._scores), -1), np.arange(len(self._scores))
        for t in range(lengths[0]):
            live = np.count_nonzero(lengths > t)
            at, rows = starts[:live] + t, np.arange(live)
            scores = self._scores[at]
            by_prefix = scores[:, 1:].reshape(live, -1, self._tags.width)
            before, before_at, here = opened[:live], opened_at[:live], np.int32(t)
            extended, begun = before + by_prefix[..., _I], by_prefix[..., _B]
            opened, opened_at = np.maximum(extended, begun), np.where(extended > begun, before_at, here)
            closing, closing_at = opened, opened_at
            if self._tags.scheme == "bioes":
                ended, single = before + by_prefix[..., _E], by_prefix[..., _S]
                closing, closing_at = np.maximum(ended, single), np.where(ended > single, before_at, here)
            label = closing.argmax(1)
            best, outside = closing[rows, label], scores[:, 0] + np.float32(offset)
            last_label[at] = np.where(best > outside, label, -1)
            last_start[at] = np.where(best > outside, starts[:live] + closing_at[rows, label], at)
            opened = opened - np.maximum(best, outside)[:, None]

        spans, ends = [], starts + lengths
        while len(ends):
            steps = np.stack([last_start[ends - 1], ends, last_label[ends - 1]], axis=1)
            spans.append(steps[steps[:, 2] >= 0])
            unfinished = steps[:, 0] > starts
            starts, ends = starts[unfinished], steps[unfinished, 0]
        return np.concatenate(spans)
