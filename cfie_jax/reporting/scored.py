"""What the run report is made from: a split with each rule's predictions, and the parts that are scored apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cfie_jax.batching.rows import Spans
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.reporting.notes import PART_NAMES


@dataclass(frozen=True)
class Part:
    """The spans, relations or links of a split. `predicted` is in the scorer's form, and like `reports` is by rule."""

    key: str
    """Where a rule's report has this part, or nothing for the report's own figures."""
    name: str
    scorer: Scorer
    predicted: Mapping[str, Spans]
    reports: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Scored:
    """A scored split. `predicted` has each rule's spans, under the rule's name."""

    split: str
    records: Sequence[Record]
    scorer: Scorer
    predicted: Mapping[str, Spans]

    def parts(self, metrics: Mapping[str, Any]) -> list[Part]:
        """Returns the part of the main figures, and for a task with links then the spans."""
        names, reports = PART_NAMES.get(metrics["task"]), metrics[self.split]

        def part(key: str, name: str, scorer: Scorer) -> Part:
            predicted = {rule: scorer.rows(each) for rule, each in self.predicted.items()}
            return Part(key, name, scorer, predicted, {rule: each.get(key, each) for rule, each in reports.items()})

        if names is None:
            return [part("", "", self.scorer)]
        return [part("", names["links"], self.scorer), part("spans", names["spans"], self.scorer.of_spans)]
