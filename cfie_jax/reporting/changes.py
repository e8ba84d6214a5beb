"""What a rule fixed and broke against the plain model, for the run report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cfie_jax.batching.rows import Spans
from cfie_jax.causal.masks import masked_words
from cfie_jax.effects import RULES
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.reporting.pages import marked_words, shortened
from cfie_jax.reporting.scored import Part
from cfie_jax.tasks.protocol import Place, Task

EXAMPLES = 15
_CONTEXT = 25
"""The words shown on either side of an example. A masked word may be far from it."""


def changes(task: Task, part: Part, rule: str) -> dict[str, Any]:
    """Returns the counts of what the rule fixed and broke against `plain`, and examples, with rare labels first."""
    scorer = part.scorer
    gold, before, after = (
        _labels_at(each, scorer) for each in (scorer.gold, part.predicted["plain"], part.predicted[rule])
    )
    counts = dict(zip(task.scored.labels, task.scored.mentions, strict=True))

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
        for place, excerpt in zip(chosen, task.excerpts(scorer.records, chosen), strict=True):
            words = marked_words(excerpt, masked_words(scope, excerpt.heads, excerpt.focus))
            answers = [", ".join(each.get(place, ())) for each in (gold, before, after)]
            rows.append({"words": shortened(words, excerpt.focus, _CONTEXT), "labels": answers})
        shown[kind] = {"count": len(places), "rows": rows}
    return {"rule": rule, "masks": masks, "kinds": shown}


def _labels_at(spans: Spans, scorer: Scorer) -> dict[Place, list[str]]:
    labels: dict[Place, list[str]] = {}
    for start, end, label, *others in spans.tolist():
        labels.setdefault((start, end, *others), []).append(scorer.labels[label])
    return labels
