"""Averaging scores over the folds of a cross-validation."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any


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
