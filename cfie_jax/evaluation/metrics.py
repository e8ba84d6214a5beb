"""The content of metrics.json, which `train` writes and `evaluate` returns."""

from collections.abc import Mapping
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
