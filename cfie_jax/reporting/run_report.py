"""`report.html`: what to do next, which labels a run finds, its errors, and what its rules changed."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cfie_jax.evaluation.errors import ErrorFinder
from cfie_jax.reporting.changes import changes
from cfie_jax.reporting.label_errors import confusions, label_errors
from cfie_jax.reporting.next_steps import GOOD_F1, gains_over_plain, largest_loss, needing_examples
from cfie_jax.reporting.notes import PART_NAMES, leak_notes, scope_notes
from cfie_jax.reporting.pages import render
from cfie_jax.reporting.scored import Part, Scored
from cfie_jax.tasks.protocol import Task

DRAWS = 1000
_LABEL_NOTES = {"new": "new", "absent_from_dev": "not in dev", "absent_from_test": "not in test"}


def report_page(
    metrics: Mapping[str, Any],
    task: Task,
    scored: Scored,
    by_alpha: Mapping[float, Mapping[str, Any]],
    log: Sequence[Mapping[str, Any]],
) -> bytes:
    from cfie_jax.reporting import plots  # matplotlib would delay the start of every run.

    rule, reports, parts = metrics["rule"], metrics[scored.split], scored.parts(metrics)
    images = {"frequency": plots.f1_by_frequency(reports, rule, metrics["groups"])}
    images["thresholds"] = plots.threshold_curve(reports[rule])
    if len(by_alpha) > 1:
        images["alpha"] = plots.alpha_curve(by_alpha, metrics["rules"]["cfie"]["alpha"])
    if log:
        images["learning"] = plots.learning_curves(log, task.config.rules.metric, metrics["best_epoch"])
    compared = [name for name in dict.fromkeys((rule, "cfie")) if name != "plain" and {name, "plain"} <= reports.keys()]
    shown = [_shown(part, metrics, task) for part in parts]
    label_notes = {note: set(metrics.get("label_notes", {}).get(key, ())) for key, note in _LABEL_NOTES.items()}
    label_notes[f"not in {scored.split}"].update(
        label for part in shown for label, row in part["classes"].items() if not row["support"]
    )
    return render(
        "report.html",
        metrics=metrics,
        split=scored.split,
        records=len(scored.records),
        notes=scope_notes({**metrics, "overlap": {}, "start": {}, "distilled": {}}, reports[rule]),
        leaks=leak_notes(metrics),
        parts=shown,
        loss=largest_loss(reports[rule], [{}, *reports[rule].get("lost", {}).values()][-1]),  # The links', if any.
        label_notes=label_notes,
        names=PART_NAMES.get(metrics["task"]),
        metric=task.config.rules.metric,
        draws=DRAWS,
        good_f1=GOOD_F1,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
        changes=[changes(task, parts[0], name) for name in compared],
        scope=task.config.mask.scope,
    )


def _shown(part: Part, metrics: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Returns all that the page shows of one part. Its labels come rarest first."""
    rule, scorer = metrics["rule"], part.scorer
    classes = dict(sorted(scorer.classes(part.predicted[rule]).items(), key=lambda each: (each[1]["train"], each[0])))
    errors = ErrorFinder(scorer).errors(part.predicted[rule])
    return {
        "id": "span-" if part.key else "",
        "name": part.name,
        "reports": part.reports,
        "scores": part.reports[rule],
        "classes": classes,
        "plain": part.reports["plain"]["classes"] if rule != "plain" and "plain" in part.reports else None,
        "intervals": scorer.label_intervals(part.predicted[rule], DRAWS),
        "needy": needing_examples(classes),
        "gains": gains_over_plain(part, rule, task.config.rules.metric, DRAWS),
        "error_counts": Counter(error.own.label for error in errors),
        "errors": label_errors(errors, scorer.records),
        "confusions": confusions(errors),
    }
