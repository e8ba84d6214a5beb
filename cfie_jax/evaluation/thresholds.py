"""Thresholds on the score, and what a report says of the scores: their calibration, and each threshold's effect."""

from numbers import Real
from typing import Any

from cfie_jax.evaluation.calibration import calibration_error
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.support.messages import CfieError

THRESHOLDS = tuple(step / 20 for step in range(1, 20))
_FIGURES = ("micro_precision", "micro_recall", "micro_f1", "macro_f1")


def check_threshold(threshold: Any) -> None:
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if threshold is not None and not (is_number and 0 <= threshold <= 1):
        raise CfieError(f"The threshold is {threshold!r}. It must be a number from 0 to 1, such as 0.8.")


def calibration_report(predictions: Candidates, scorer: Scorer) -> dict[str, Any]:
    """Returns the calibration error of the predicted spans or relations. Negative answers are left out."""
    labelled = predictions.select(scorer.concerns(predictions.spans)).labelled()
    return {"calibration_error": calibration_error(labelled.scores, labelled.right(scorer.answers))}


def threshold_report(candidates: Candidates, scorer: Scorer) -> dict[str, Any]:
    """Returns precision, recall and F1 at each of THRESHOLDS."""
    curve = {}
    for threshold in THRESHOLDS:
        spans = scorer.rows(candidates.predictions(threshold).labelled().spans)
        summary = scorer.summary(spans)
        curve[f"{threshold:.2f}"] = {"predicted": len(spans)} | {name: summary[name] for name in _FIGURES}
    return {"thresholds": curve}
