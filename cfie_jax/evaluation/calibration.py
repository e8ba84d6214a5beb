"""Calibration: from a rule's softmax confidence to the chance that a prediction is right.

It is beta calibration (Kull et al., 2017), a logistic regression on log c and -log(1 - c) for the confidence c, with
further terms for the span's length, the label's frequency and the label itself. Only fitting imports SciPy, which
would delay the start of every prediction.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfie_jax.batching.rows import LABEL, SECOND_END, SECOND_START, Spans, is_link
from cfie_jax.evaluation.candidates import Candidates

BINS = 10
DIGITS = 4
"""Scores are rounded to this many digits, before any threshold is applied."""

_UNCHANGED = (1.0, 1.0, 0.0, 0.0, 0.0)
"""The weights of log c, -log(1 - c), a constant, log length and log frequency under which the score is c."""
_CONSTANT = 2
_SPREADS = (1.0, 1.0, 2.0, 1.0, 0.3)
_LABEL_SPREAD = 0.3
"""The standard deviations of the weights' Gaussian prior, which decides the fit where predictions are few."""
_DEV_SPREADS = (0.1, 0.2)
"""The same for the slope and the level that dev adjusts."""
_MARGIN_SPREADS = (0.5, 2.0)
"""And for those of `chances_by_margin`."""
_CLIP = 1e-4

Sample = tuple[Candidates, Spans]
"""Candidates with their confidences as scores, and the gold spans."""


@dataclass(frozen=True)
class Calibration:
    """One rule's calibration. Each kind of candidate has its own weights, and a kind without keeps its confidence."""

    weights: Mapping[str, Sequence[float]]

    @classmethod
    def fit(cls, dev: Sample, out_of_fold: Sample | None, counts: Sequence[int]) -> "Calibration":
        """Fits on dev and any out-of-fold predictions together. `counts` are the labels' training counts.

        Dev alone then adjusts the slope and the level, as far as its size allows. It is predicted as new text is, by
        the members' average, and it may be more like new text than the training data is.
        """
        from scipy.sparse import vstack

        on_dev, on_train = (_examples(sample, counts) if sample else {} for sample in (dev, out_of_fold))
        weights = {}
        for kind in on_dev | on_train:
            features, right = zip(*(each[kind] for each in (on_dev, on_train) if kind in each), strict=True)
            labels = features[0].shape[1] - len(_UNCHANGED)
            prior, spreads = np.pad(_UNCHANGED, (0, labels)), np.array([*_SPREADS, *[_LABEL_SPREAD] * labels])
            fitted = _logistic_fit(vstack(features), np.concatenate(right), prior, spreads, rising=2)
            if len(features) > 1:
                logits = np.stack([features[0] @ fitted, np.ones(len(right[0]))], axis=1)
                slope, level = _logistic_fit(logits, right[0], np.array([1.0, 0.0]), np.array(_DEV_SPREADS), rising=1)
                fitted = slope * fitted + level * (np.arange(len(fitted)) == _CONSTANT)
            weights[kind] = fitted.round(DIGITS).tolist()
        return cls(weights)

    def __call__(self, candidates: Candidates, counts: Sequence[int]) -> Candidates:
        """Returns the candidates with their chances of being right in place of their confidences."""
        scores = candidates.scores.astype(float)
        for kind, rows, shared, labels in _features_by_kind(candidates, counts):
            if kind in self.weights:
                of_shared, of_labels = np.split(np.array(self.weights[kind]), [len(_UNCHANGED)])
                scores[rows] = _sigmoid(shared @ of_shared + (0 if labels is None else of_labels[labels]))
        return candidates._replace(scores=scores.round(DIGITS))


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float | None:
    """The expected calibration error: the mean gap between score and accuracy, over ten bins of equal width."""
    if not len(scores):
        return None
    bins = np.minimum((scores * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _examples(sample: Sample, counts: Sequence[int]) -> dict[str, tuple[Any, np.ndarray]]:
    """Returns, for each kind, its candidates' features as a sparse matrix, and whether each is right."""
    from scipy.sparse import csr_array, eye_array, hstack

    candidates, gold = sample
    right, one_hot, examples = candidates.right(gold), eye_array(len(counts), format="csr"), {}
    for kind, rows, shared, labels in _features_by_kind(candidates, counts):
        blocks = [csr_array(shared), *([] if labels is None else [one_hot[labels]])]
        examples[kind] = hstack(blocks, format="csr"), right[rows]
    return examples


def _features_by_kind(
    candidates: Candidates, counts: Sequence[int]
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray | None]]:
    """Yields each kind of candidate that occurs: its name, which are of it, their features and any labels."""
    negative, link, chosen = candidates.spans[:, 2] < 0, is_link(candidates.spans), candidates.chosen
    kinds = {
        "label": chosen & ~negative & ~link,
        "runner_up_label": ~chosen & ~negative & ~link,
        "link": chosen & link,
        "runner_up_link": ~chosen & link,
        "negative": chosen & negative,
        "runner_up_negative": ~chosen & negative,
    }
    log_counts = np.log(np.maximum(counts, 1))
    frequency = log_counts - np.average(log_counts, weights=np.maximum(counts, 1))
    for kind, rows in kinds.items():
        if not rows.any():
            continue
        spans, c = candidates.spans[rows], np.clip(candidates.scores[rows], _CLIP, 1 - _CLIP)
        start, end, label = spans[:, [SECOND_START, SECOND_END, LABEL] if link[rows].all() else slice(3)].T
        shared = [np.log(c), -np.log1p(-c), np.ones(len(c)), np.log(end - start), frequency[label] * (label >= 0)]
        yield kind, rows, np.stack(shared, axis=1), label if label[0] >= 0 else None


def chances_by_margin(margins: np.ndarray, counts: np.ndarray, right: np.ndarray, most: float) -> np.ndarray:
    """Returns the chance of being right for each group of predictions, by how far their logits exceed that of O.

    A group weighs as at most `most` predictions. Where they are few, the chance stays near the margin's sigmoid.
    """
    weights, features = np.minimum(1, most / np.maximum(counts, 1)), np.stack([margins, np.ones(len(margins))], axis=1)
    prior, spreads = np.array([1.0, 0.0]), np.array(_MARGIN_SPREADS)
    return _sigmoid(features @ _logistic_fit(features, weights * right, prior, spreads, 1, weights * counts))


def _logistic_fit(
    features: Any, right: np.ndarray, prior: np.ndarray, spreads: np.ndarray, rising: int, counts: Any = 1.0
) -> np.ndarray:
    """Returns the most probable weights. The first `rising` are at least 0, so a score rises with the confidence.

    A row of features stands for `counts` predictions, of which `right` are.
    """
    from scipy.optimize import minimize

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, moved = features @ weights, (weights - prior) / spreads
        loss = (counts * np.logaddexp(0, logits) - right * logits).sum() + np.square(moved).sum() / 2
        return loss, features.T @ (counts * _sigmoid(logits) - right) + moved / spreads

    bounds = [(0, None)] * rising + [(None, None)] * (len(prior) - rising)
    return minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
