"""`report.html`: which labels a run finds, and what its rules changed."""

import base64
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfie_jax.batching.contexts import words_in
from cfie_jax.corpus.records import Record
from cfie_jax.effects import RULES
from cfie_jax.evaluation.decoding import Spans
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.reporting.pages import marked_words, render
from cfie_jax.reporting.scope import PART_NAMES, scope_notes
from cfie_jax.syntax.neighbours import masked_words
from cfie_jax.tasks.protocol import Place, Task

DRAWS = 1000
CONFUSIONS = 15
EXAMPLES = 15
_CONTEXT = 25
"""The words shown on either side of an example."""


@dataclass(frozen=True)
class Scored:
    """A scored split. `predicted` has each rule's spans, under the rule's name."""

    split: str
    records: Sequence[Record]
    scorer: Scorer
    predicted: Mapping[str, Spans]

    def by(self, scorer: Scorer) -> "Scored":
        """Returns the predictions as one of the scorers compares them."""
        return Scored(
            self.split, self.records, scorer, {rule: scorer.rows(each) for rule, each in self.predicted.items()}
        )


def report_page(
    metrics: Mapping[str, Any],
    task: Task,
    scored: Scored,
    by_alpha: Mapping[float, Mapping[str, Any]],
    log: Sequence[Mapping[str, Any]],
) -> bytes:
    from cfie_jax.reporting import plots  # matplotlib would delay the start of every run.

    rule, reports = metrics["rule"], metrics[scored.split]
    images = {"frequency": plots.f1_by_frequency(reports, rule, metrics["groups"])}
    images["thresholds"] = plots.threshold_curve(reports[rule])
    if len(by_alpha) > 1:
        images["alpha"] = plots.alpha_curve(by_alpha, metrics["rules"]["cfie"]["alpha"])
    if log:
        images["learning"] = plots.learning_curves(log, task.config.rules.metric, metrics["best_epoch"])
    compared = [name for name in dict.fromkeys((rule, "cfie")) if name != "plain" and {name, "plain"} <= reports.keys()]
    of_spans, scored = scored.by(scored.scorer.of_spans), scored.by(scored.scorer)
    return render(
        "report.html",
        metrics=metrics,
        split=scored.split,
        records=len(scored.records),
        reports=reports,
        notes=scope_notes(metrics, reports[rule]),
        labels=_label_table(reports, rule, scored),
        spans="spans" in reports[rule]
        and _label_table({name: each["spans"] for name, each in reports.items()}, rule, of_spans),
        names=PART_NAMES.get(metrics["task"]),
        draws=DRAWS,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
        confusions=_confusions(scored, rule),
        changes=[_changes(task, scored, name) for name in compared],
        scope=task.config.mask.scope,
    )


def _label_table(reports: Mapping[str, Any], rule: str, scored: Scored) -> dict[str, Any]:
    return {
        "scores": reports[rule],
        "rows": sorted(reports[rule]["classes"].items(), key=lambda each: (each[1]["train"], each[0])),
        "plain": reports["plain"]["classes"] if rule != "plain" and "plain" in reports else None,
        "intervals": scored.scorer.label_intervals(scored.predicted[rule], DRAWS),
    }


def _labels_at(spans: Spans, scorer: Scorer) -> dict[Place, list[str]]:
    labels: dict[Place, list[str]] = {}
    for start, end, label, *others in spans.tolist():
        labels.setdefault((start, end, *others), []).append(scorer.labels[label])
    return labels


def _confusions(scored: Scored, rule: str) -> list[tuple[tuple[str | None, str | None], int]]:
    """Returns the commonest pairs of a gold and a wrong predicted label. None is no span, or no relation."""
    gold, found = (_labels_at(each, scored.scorer) for each in (scored.scorer.gold, scored.predicted[rule]))
    counts: Counter[tuple[str | None, str | None]] = Counter()
    nothing: list[str | None] = [None]
    for place in sorted(gold.keys() | found.keys()):
        wanted, said = gold.get(place, []), found.get(place, [])
        missed, wrong = [each for each in wanted if each not in said], [each for each in said if each not in wanted]
        if missed or wrong:
            counts.update(itertools.product([*missed] or nothing, [*wrong] or nothing))
    return counts.most_common(CONFUSIONS)


def _changes(task: Task, scored: Scored, rule: str) -> dict[str, Any]:
    """Returns the counts of what the rule fixed and broke against `plain`, and examples, with rare labels first."""
    scorer = scored.scorer
    gold, before, after = (
        _labels_at(each, scorer) for each in (scorer.gold, scored.predicted["plain"], scored.predicted[rule])
    )
    known = task.vocabulary.of_links() if task.vocabulary.links else task.vocabulary
    counts = dict(zip(known.labels, known.mentions, strict=True))

    def right(found: Mapping[Place, list[str]], place: Place) -> bool:
        return set(found[place]) <= set(gold.get(place, ())) if place in found else place not in gold

    kinds: dict[str, list[Place]] = {"Fixed": [], "Broke": []}
    for place in sorted(before.keys() | after.keys()):
        if right(before, place) != right(after, place):
            kinds["Fixed" if right(after, place) else "Broke"].append(place)
    masks = RULES[rule].needs_counterfactual
    scope, shown = task.config.mask.scope if masks else "none", {}
    for kind, places in kinds.items():
        labels = [(gold.get(place) or after.get(place) or before[place])[0] for place in places]
        turns = [labels[:at].count(label) for at, label in enumerate(labels[:2000])]
        order = np.lexsort(([counts.get(label, 0) for label in labels[:2000]], turns))[:EXAMPLES]
        chosen = [places[at] for at in order]
        rows = []
        for place, excerpt in zip(chosen, task.excerpts(scored.records, chosen), strict=True):
            focus = words_in(excerpt.focus)
            parts = marked_words(excerpt, masked_words(scope, excerpt.heads, focus))
            start, end = max(0, min(focus) - _CONTEXT), max(focus) + 1 + _CONTEXT
            parts = [("quiet", "…")] * (start > 0) + parts[start:end] + [("quiet", "…")] * (end < len(parts))
            rows.append({"words": parts, "labels": [", ".join(each.get(place, ())) for each in (gold, before, after)]})
        shown[kind] = {"count": len(places), "rows": rows}
    return {"rule": rule, "masks": masks, "kinds": shown}
