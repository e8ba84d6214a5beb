"""Notes on a score, for the terminal and the report: what it covers, and how many labels and mentions are behind it."""

from collections.abc import Mapping
from typing import Any

from cfie_jax.evaluation.scores import GROUPS

Size = Mapping[str, Any]
"""`types` and `mentions`. The latter is None where a stored file cannot tell."""


def group_sizes(report: Mapping[str, Any]) -> dict[str, Size]:
    """Returns the size of each group in one rule's report, and under `overall` that of all three together."""
    sizes: dict[str, Size] = {
        group: {"types": report[group]["types"], "mentions": _mentions(report, group)} for group in GROUPS
    }
    mentions = [size["mentions"] for size in sizes.values()]
    return sizes | {"overall": {"types": report["types"], "mentions": None if None in mentions else sum(mentions)}}


def _mentions(report: Mapping[str, Any], group: str) -> float | None:
    """A stored metrics.json may lack the count, and then has it label by label unless it is a mean of folds."""
    if "mentions" in report[group] or "classes" not in report:
        return report[group].get("mentions")
    own, unseen = (
        [label["support"] for label in report["classes"].values() if label["support"] and label["group"] == name]
        for name in (group, "unseen")
    )
    return sum(own if len(own) == report[group]["types"] else own + unseen)


def number(count: float | None) -> str:
    """Returns a count as text. A mean over folds may have a decimal."""
    return "-" if count is None else f"{count:,.1f}".removesuffix(".0")


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def size_text(size: Size) -> str:
    """Returns a size as in `4 labels, 37 mentions`."""
    nouns = {"types": "label", "mentions": "mention"}
    return ", ".join(counted(size[key], noun) for key, noun in nouns.items() if size.get(key) is not None)


_PAIRS = {
    "all": "Scored on all pairs of the given spans.",
    "listed": "Scored on the listed pairs only. Finding the related ones among all pairs is harder.",
}
PART_NAMES = {
    "joint": {
        "links": "relations",
        "boundary": "relations, by their label and both spans' bounds",
        "strict": "the spans' types",
        "spans": "entities",
    },
    "events": {
        "links": "arguments",
        "boundary": "arguments, by their role, their bounds and the event's type",
        "strict": "the trigger's bounds",
        "spans": "triggers",
    },
}
"""By task, what the links are, what the boundary form scores, what the strict form adds, and what the spans are."""
_LOST = {
    "too_wide": "to model.span_width",
    "across_sentences": "for crossing too many sentences",
    "not_in_top": "for not being among the best candidates (model.top_{kind})",
}
_OVERLAP = {
    "dropped": "Records left out for repeating, or deriving from, the text of another split",
    "kept": "Records that repeat a held-out text, and were kept since the splits are a benchmark's",
    "sentences": "Sentences that were not scored, since the model had seen them in other texts",
    "trained_sentences": "NO TEST SCORE. Sentences that were scored although the model was trained on them",
    "benchmark_sentences": "Sentences that the model was trained on, and were scored as a benchmark's are",
    "trained_on": "Records left out because the start model was trained on them",
}
_UNKNOWN_TEXTS = "The start model's training texts are unknown. If dev or test has some, the scores are too high."


def scope_notes(metrics: Mapping[str, Any], report: Mapping[str, Any]) -> list[str]:
    """Returns the notes for `report`, which holds the scores of the split and the rule that are shown."""
    notes = [_PAIRS[metrics["pairs"]]] if "pairs" in metrics else []
    if "threshold" in metrics:
        notes.append(f"Scored on the predictions whose score is at least {metrics['threshold']:g}.")
    if unseen := sum(label["group"] == "unseen" for label in report.get("classes", {}).values()):
        counted = metrics.get("unseen") == "counted"
        fate = "count as Few labels with F1 0" if counted else "are left out of the means, as the papers do"
        notes.append(f"{unseen} label(s) that training never saw {fate}.")
    if "inner" in report:
        notes.append(
            "Recall on the {support:,g} spans that lie within another is {recall:.1f}.".format(**report["inner"])
        )
    for kind, lost in report.get("lost", {}).items():
        if reasons := [f"{lost[key]:,g} {why.format(kind=kind)}" for key, why in _LOST.items() if lost.get(key)]:
            notes.append(f"Gold {kind} that were lost, of {lost['gold']:,g}: {', '.join(reasons)}.")
    notes += [
        "The {name}: macro-F1 {macro_f1:.1f}, micro-F1 {micro_f1:.1f}, {words_per_second:,.0f} words a second.".format(
            name=name, **row
        )
        for name, row in metrics.get("distilled", {}).items()
    ]
    return notes + leak_notes(metrics)


def leak_notes(metrics: Mapping[str, Any]) -> list[str]:
    """Returns the notes on the texts that splits have in common, with each other or with a start model's training."""
    start = metrics.get("start", {})
    notes = [
        f"{_OVERLAP[fate]}: {', '.join(f'{count:,} of {name}' for name, count in counts.items())}."
        for fate, counts in (metrics.get("overlap", {}) | {"trained_on": start.get("left_out")}).items()
        if counts
    ]
    return notes + [_UNKNOWN_TEXTS] * (not start.get("texts_known", True))
