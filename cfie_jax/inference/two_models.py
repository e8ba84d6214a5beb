"""Scoring a relation model end to end, on the spans that another model finds."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cfie_jax.batching.rows import rows_of
from cfie_jax.batching.structure import Links
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.errors import ErrorFinder
from cfie_jax.evaluation.metrics import metrics_header, warn_of_unseen_labels
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import CfieError
from cfie_jax.tasks.span_model import LinkTask


@dataclass(frozen=True)
class TwoModels:
    """The relation model, and the task of a single model that would have the labels of both."""

    relations: Model
    task: LinkTask

    @classmethod
    def of(cls, relations: Model, entities: Model, task: Any) -> "TwoModels":
        known, pairing = relations.vocabulary, relations.vocabulary.pairing
        assert pairing is not None
        if pairing.arity != 2:
            raise CfieError(f"Only relations of two arguments are scored end to end, and these have {pairing.arity}.")
        if pairing.merged:
            raise CfieError("A model with data.merge_labels cannot be scored end to end.")
        first, second = map(set, pairing.types)
        arguments = sorted((second - first) & set(entities.vocabulary.labels)) if task == "events" else []
        links = Links(known.labels, known.annotated or known.mentions, pairing.negative, len(arguments))
        vocabulary = dataclasses.replace(entities.vocabulary.with_last(arguments), links=links)
        return cls(relations, LinkTask(dataclasses.replace(relations.config, task=task), vocabulary))

    def metrics(self, gold: Sequence[Record], predicted: Mapping[str, Sequence[Record]]) -> dict[str, Any]:
        """Returns a metrics.json with the scores of each rule's predicted records under `test`."""
        task, scorer, reports = self.task, self.task.scorer(gold), {}
        warn_of_unseen_labels(scorer, task.config, "The input")
        parts = {"": scorer} | scorer.parts
        for rule, records in predicted.items():
            rows = rows_of(records, task.vocabulary)
            own = {name: part.rows(rows) for name, part in parts.items()}
            by_part = {
                name: part.report(own[name]) | ErrorFinder(part).report(own[name]) for name, part in parts.items()
            }
            reports[rule] = by_part.pop("") | by_part
        header = metrics_header(task.config, task.vocabulary, self.relations.rules, self.relations.rule)
        return header | {"test": reports}
