"""A model as an immutable value. Fitting, rebalancing and tuning each return a new one."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy

from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config.schema import Config, Hardware
from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.effects import Rule
from cfie_jax.evaluation.calibration import Calibration
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.errors import ErrorFinder
from cfie_jax.evaluation.metrics import metrics_header
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.thresholds import calibration_report, threshold_report
from cfie_jax.model.weights import Architecture, Weights
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.syntax.tokens import Tokens
from cfie_jax.tasks import task_of
from cfie_jax.tasks.protocol import Task


@dataclass(frozen=True)
class Model:
    """Everything that prediction needs."""

    config: Config
    vocabulary: Vocabulary
    vectors: Vectors | None
    encoder: Pretrained | None
    widths: Sequence[int]
    """The widths of the length buckets."""
    parsers: Sequence[str]
    """Where the training trees came from."""
    weights: Weights = dataclasses.field(default_factory=dict)
    """Those of all its members, if it was cross-fitted."""
    rules: dict[str, Rule] = dataclasses.field(default_factory=dict)
    calibrations: dict[str, Calibration] = dataclasses.field(default_factory=dict)
    """By rule. Without one, a rule's scores are its softmax confidences."""
    rule: str = "plain"
    stored_labels: Sequence[str] = ()
    """The names that `data.labels` gave, in a model that was loaded."""
    seen_file: str | None = None
    """The file with the hashes of its training texts, if one is at hand."""
    parser: "Model | None" = None
    """The parser that it carries in place of spaCy's."""

    @property
    def integer_labels(self) -> str | Sequence[str] | None:
        """The names for the integer tags of a file like the training data, or the file that lists them."""
        return self.stored_labels or self.config.data.labels

    @property
    def task(self) -> Task:
        return task_of(self.config, self.vocabulary, self.vectors, self.encoder)

    @property
    def tags(self) -> TagSet:
        return self.vocabulary.tags(self.config.model.scheme)

    def calibrated(self, rule: str, candidates: Candidates) -> Candidates:
        """Returns a rule's candidates with their scores, in place of their confidences."""
        if not len(candidates.scores):
            return candidates
        return self.task.coherent(self.calibrations.get(rule, Calibration({}))(candidates, self.vocabulary.every_count))

    def with_predictions(
        self, records: Sequence[Record], predictions: Candidates, tokens: Tokens | None = None
    ) -> list[Record]:
        return self.task.with_predictions(records, predictions.spans, predictions.scores.tolist(), tokens)

    def reports(
        self,
        records: Sequence[Record],
        scorer: Scorer,
        by_rule: Mapping[str, Candidates],
        threshold: float | None = None,
    ) -> dict[str, Any]:
        """Returns each rule's part of metrics.json. The model's own rule also gets its scores at every threshold."""
        reports, parts = {}, {"": scorer} | scorer.parts
        for rule, candidates in by_rule.items():
            predictions = candidates.predictions(threshold)
            rows = {name: part.rows(predictions.labelled().spans) for name, part in parts.items()}
            by_part = {
                name: self.task.report(records, part, rows[name])
                | ErrorFinder(part).report(rows[name])
                | calibration_report(predictions, part)
                | (threshold_report(candidates, part) if rule == self.rule else {})
                for name, part in parts.items()
            }
            reports[rule] = (
                by_part.pop("") | by_part | (self.task.lost(records, candidates) if rule == self.rule else {})
            )
        return reports

    def stored_weights(self) -> bytes:
        return safetensors.numpy.save({name: np.ascontiguousarray(value) for name, value in self.weights.items()})

    def weights_sha256(self) -> str:
        return hashlib.sha256(self.stored_weights()).hexdigest()

    def parses_in_step(self, rule: str) -> bool:
        """Returns whether its own parser runs in this rule's step."""
        return bool(self.parser and self.task.reads_single_sentences and self.task.needs([rule]))

    @cached_property
    def parser_name(self) -> str:
        """What a record's `parser` calls this one. Neither a graph's weights nor the words' order change it."""
        of_trees = {
            name: each for name, each in self.weights.items() if not name.startswith(("edges/", "inputs/tuned"))
        }
        return f"cfie-{dataclasses.replace(self, weights=of_trees).weights_sha256()[:12]}"

    def for_trees(self, hardware: Hardware) -> "Model":
        """Returns a parser as another model carries it: without any graph, and for that model's hardware."""
        parses = tuple(name for name in self.vocabulary.parses if name != GRAPH)
        return dataclasses.replace(
            self,
            config=dataclasses.replace(self.config, hardware=hardware),
            vocabulary=dataclasses.replace(self.vocabulary, parses=parses),
            weights={name: each for name, each in self.weights.items() if not name.startswith("edges/")},
        )

    def architecture(self) -> Architecture:
        spec = self.encoder.spec if self.encoder else None
        return Architecture(self.config.model, self.vocabulary, self.vectors.size if self.vectors else 0, spec)

    def metrics_header(self, rule: str) -> dict[str, Any]:
        return metrics_header(self.config, self.vocabulary, self.rules, rule) | self.task.scoring_notes()
