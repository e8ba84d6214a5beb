"""A rule's predictions, with the runners-up that a low threshold adds to them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from cfie_jax.batching.rows import NO_SPANS, Spans
from cfie_jax.evaluation.scores import is_among


class Candidates(NamedTuple):
    """Spans or links, each with a score. A pair may also be listed with -1, the negative label."""

    spans: Spans
    scores: Float[np.ndarray, " spans"]
    chosen: Bool[np.ndarray, " spans"]
    """True for what the rule itself predicts, and false for a runner-up."""
    considered: Spans | None = None
    """For the span model, the bounds of all spans and pairs that it kept for labelling."""

    @classmethod
    def gather(cls, decoded: Iterable[tuple[Spans, np.ndarray]]) -> "Candidates":
        """Takes a rule's spans and scores, and then, in turn, those of other offsets that overlap none taken so far."""
        spans, scores, counts = NO_SPANS, np.zeros(0), []
        for more, more_scores in decoded:
            negative = more[:, 2] < 0
            clashes = [_overlaps(more, spans[(spans[:, 2] < 0) == kind]) for kind in (True, False)]
            free = ~np.where(negative, *clashes)
            spans, scores = np.concatenate([spans, more[free]]), np.concatenate([scores, more_scores[free]])
            counts.append(len(spans))
        return cls(spans, scores, np.arange(len(spans)) < counts[0])

    def select(self, kept: np.ndarray) -> "Candidates":
        return self._replace(spans=self.spans[kept], scores=self.scores[kept], chosen=self.chosen[kept])

    def predictions(self, threshold: float | None = None) -> "Candidates":
        """Returns the rule's own predictions, or all that score at least `threshold`. Other pairs are negative."""
        if threshold is None:
            return self.select(self.chosen)
        negative = self.spans[:, 2] < 0
        kept = ~negative & (self.scores >= threshold)
        return self.select(kept | (negative & ~_overlaps(self.spans, self.spans[kept])))

    def labelled(self) -> "Candidates":
        """Leaves out the negative pairs."""
        return self.select(self.spans[:, 2] >= 0)

    def right(self, gold: Spans) -> Bool[np.ndarray, " spans"]:
        """Returns whether each is in the gold. A negative pair is right if the gold has no label for it."""
        negative = self.spans[:, 2] < 0
        compared = np.maximum(self.spans, 0)
        return np.where(negative, ~is_among(compared[:, :2], gold[:, :2]), is_among(compared, gold))


def _overlaps(spans: Spans, others: Spans) -> np.ndarray:
    """Returns whether each span overlaps one of the `others`, which do not overlap each other."""
    starts, ends = np.sort(others[:, 0]), np.sort(others[:, 1])
    return np.searchsorted(starts, spans[:, 1]) > np.searchsorted(ends, spans[:, 0], side="right")
