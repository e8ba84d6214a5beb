"""The opening of the run report: the largest loss, the labels that need examples, and what the rule gained."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cfie_jax.evaluation.scores import figure_in
from cfie_jax.evaluation.tuning import FEWEST_MENDED
from cfie_jax.reporting.scored import Part

GOOD_F1 = 80
"""A label with at least this F1 is not said to need examples."""
_RARE = ("few", "unseen")
_TITLES = {
    "few.macro_f1": "Few macro-F1",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "mean_f1": "the mean of macro- and micro-F1",
    "accuracy": "accuracy",
}


class Gain(NamedTuple):
    """A rule's figure less the plain model's, with the middle 95% of that difference over the bootstrap's draws."""

    title: str
    mean: float
    low: float
    high: float
    verdict: str
    """`better`, `worse` or `cannot tell`."""


class Loss(NamedTuple):
    """The commonest cause of the gold that a rule did not find."""

    cause: str
    """`bounds`, `labels`, `threshold`, `unfound`, `too_wide` or `across_sentences`."""
    caused: int
    misses: int
    threshold: float | None = None


def largest_loss(report: Mapping[str, Any], lost: Mapping[str, int]) -> Loss | None:
    """`lost` counts what the span model's bounds put out of reach. A threshold counts only if it raises F1."""
    kinds = report["errors"]["false_negatives"]
    if not (misses := sum(kinds.values())):
        return None
    causes = {key: count for key, count in lost.items() if key in ("too_wide", "across_sentences")} | {
        "bounds": kinds.get("wrong_bounds", 0) + kinds.get("wrong_bounds_and_label", 0),
        "labels": sum(kinds.get(kind, 0) for kind in ("wrong_label", "wrong_type", "wrong_direction")),
    }
    threshold, at = max(report.get("thresholds", {}).items(), key=lambda row: row[1]["micro_f1"], default=(0, report))
    if at["micro_f1"] >= report["micro_f1"] + 1 and at["micro_recall"] > report["micro_recall"]:
        causes["threshold"] = round(
            misses * (at["micro_recall"] - report["micro_recall"]) / (100 - report["micro_recall"])
        )
    causes["unfound"] = min(kinds["missed"], misses - sum(causes.values()))
    cause = max(causes, key=causes.__getitem__)
    return Loss(cause, causes[cause], misses, float(threshold) if cause == "threshold" else None)


def needing_examples(classes: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Returns the labels that are not Many and score badly, and rare ones without a score, the neediest first."""

    def needs(row: Mapping[str, Any]) -> bool:
        return row["group"] != "many" and row["f1"] < GOOD_F1 if row["support"] else row["group"] == "few"

    def urgency(label: str) -> tuple[Any, ...]:
        row = classes[label]
        return row["group"] not in _RARE, not row["support"], row["f1"], -row["support"], row["train"], label

    return sorted((label for label, row in classes.items() if needs(row)), key=urgency)


def gains_over_plain(part: Part, rule: str, metric: str, draws: int) -> dict[str, Gain]:
    """Returns the rule's gain in the tuned metric and in the usual figures, by a paired bootstrap of the sentences.

    As in tuning, a difference that rests on a few sentences is not believed, whatever its interval.
    """
    if rule == "plain" or "plain" not in part.predicted:
        return {}
    scorer, ours, plain = part.scorer, part.predicted[rule], part.predicted["plain"]
    drawn, drawn_plain = scorer.resampled(ours, draws), scorer.resampled(plain, draws)
    may_be_better = scorer.mended(ours, plain) >= FEWEST_MENDED
    may_be_worse = scorer.mended(plain, ours) >= FEWEST_MENDED
    gains = {}
    for name in dict.fromkeys((metric, "macro_f1", "few.macro_f1", "micro_f1")):
        if (value := _figure(part.reports[rule], name)) is not None:
            low, high = np.percentile(drawn[name] - drawn_plain[name], [2.5, 97.5]).tolist()
            verdict = "better" if low > 0 and may_be_better else "worse" if high < 0 and may_be_worse else "cannot tell"
            gains[name] = Gain(_TITLES[name], value - _figure(part.reports["plain"], name), low, high, verdict)
    return gains


def _figure(report: Mapping[str, Any], name: str) -> Any:
    if name == "mean_f1":
        return None if report["macro_f1"] is None else (report["macro_f1"] + report["micro_f1"]) / 2
    return figure_in(report, name)
