"""The content of metrics.json, which `train` writes and `evaluate` returns."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.effects import Rule
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.support.messages import some, warn

FORMAT = 1


def metrics_header(config: Config, vocabulary: Vocabulary, rules: Mapping[str, Rule], rule: str) -> dict[str, Any]:
    """Returns the entries that stand before the splits' scores, and say how those were computed."""

    def groups(known: Vocabulary) -> dict[str, Any]:
        _, few, many = known.groups(config.score)
        return {"few": few, "many": many, "count": config.score.count}

    return {
        "format": FORMAT,
        "task": config.task,
        "rule": rule,
        "rules": {name: tuned.values() for name, tuned in rules.items()},
        "tag_mode": config.data.tag_mode,
        "groups": groups(vocabulary.of_links() if vocabulary.links else vocabulary),
        **({"span_groups": groups(vocabulary.of_spans())} if vocabulary.links else {}),
        "unseen": "left out" if config.data.is_benchmark else "counted",
    }


def warn_of_unseen_labels(scorer: Scorer, config: Config, split: str) -> None:
    where = " in the micro figures, and as in the benchmark's paper in no mean" if config.data.is_benchmark else ""
    if unseen := sorted({*scorer.unseen, *scorer.of_spans.unseen}):
        warn(f"{split} has label(s) unseen in training, which count as missed{where}: {some(unseen, 10)}.")


def mean_of_folds(folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns a metrics.json of the folds' means. If they chose different rules, its rule is `auto`."""
    chosen = {fold["rule"] for fold in folds}
    rule = chosen.pop() if len(chosen) == 1 else "auto"
    splits = {
        split: _mean([fold[split] | {rule: fold[split][fold["rule"]]} for fold in folds])
        for split in ("dev", "test")
        if all(split in fold for fold in folds)
    }
    shared = {
        key: folds[0][key]
        for key in ("format", "task", "tag_mode", "groups", "span_groups", "unseen", "pairs")
        if key in folds[0]
    }
    return shared | {"rule": rule, "rules": {name: {} for name in splits["dev"]}, **splits, "folds": list(folds)}


def _mean(values: Sequence[Any]) -> Any:
    """Averages nested figures key by key, over the folds that have one. Per-label figures and curves are left out."""
    present = [value for value in values if value is not None]
    if present and isinstance(present[0], Mapping):
        keys = dict.fromkeys(key for fold in present for key in fold if key not in ("classes", "thresholds"))
        return {key: _mean([fold.get(key) for fold in present]) for key in keys}
    return statistics.mean(present) if present else None
