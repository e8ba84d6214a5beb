"""Entities and event triggers: each token gets a tag, and runs of tags are spans."""

import dataclasses
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from cfie_jax.batching.contexts import excerpt_of
from cfie_jax.batching.encoding import Sentences, gold_tags
from cfie_jax.batching.rows import Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config, Scope
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation import maven
from cfie_jax.evaluation.predictions import with_predictions
from cfie_jax.evaluation.scores import Scorer, inner_scores
from cfie_jax.syntax.tokens import Tokens, record_starts
from cfie_jax.tasks.protocol import Excerpt, FindSpans, Place, Subject, Task


class TaggerTask(Task):
    preferred_rules = ("x_and_s", "x_only")
    runner_up_shifts: ClassVar[Sequence[float]] = (-1.0, -2.0, -3.0, -4.5, -6.0)
    explained_scopes: ClassVar[Mapping[str, Scope]] = {
        "the word": "token",
        "parent": "parent",
        "1-hop": "one_hop",
        "2-hop": "two_hop",
    }

    @staticmethod
    def learn_vocabulary(records: Sequence[Record], config: Config) -> Vocabulary:
        return Vocabulary.build(records, config.model)

    @property
    def labels_by_kind(self) -> dict[str, Vocabulary]:
        return {"span": self.vocabulary}

    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        return self.encode(records), gold_tags(records, self.vocabulary.tags(self.config.model.scheme))

    def owners(self, records: Sequence[Record]) -> np.ndarray:
        return np.repeat(np.arange(len(records)), [len(record.sentences()) for record in records])

    def unanswered(self, record: Record) -> Record:
        return dataclasses.replace(record, spans=(), relations=()) if record.spans else record

    def inputs(self, records: Sequence[Record], tokens: Tokens | None = None) -> Sentences:
        return self._as_sentences(records, tokens)

    def with_predictions(
        self, records: Sequence[Record], predicted: Spans, scores: Sequence[float], tokens: Tokens | None = None
    ) -> list[Record]:
        return with_predictions(records, predicted, self.vocabulary.labels, scores, tokens)

    def predictions_in(self, predicted: Sequence[Record], gold: Sequence[Record]) -> Spans:
        numbers = {label: number for number, label in enumerate(self.vocabulary.labels)}
        spans = [
            (start + span.token_range[0], start + span.token_range[1], numbers[span.label])
            for start, record in zip(record_starts(predicted), predicted, strict=False)
            for span in record.spans
        ]
        return np.array(spans, np.int64).reshape(-1, 3)

    def scorer(self, records: Sequence[Record]) -> Scorer:
        return Scorer(records, self.vocabulary, self.config.score, not self.config.data.is_benchmark)

    def report(self, records: Sequence[Record], scorer: Scorer, predicted: Spans) -> dict[str, Any]:
        on_tokens = scorer.gold[scorer.gold[:, 1] <= record_starts(records)[-1]]  # The others have no true end.
        report = scorer.report(predicted) | inner_scores(predicted, on_tokens)
        if maven.has_candidates(records):
            answers = with_predictions(records, predicted, self.vocabulary.labels)
            report["official"] = maven.official_scores(records, answers)
        return report

    def submission(self, predicted: Sequence[Record], train: Sequence[Record]) -> dict[str, bytes]:
        return maven.submission(predicted, maven.type_ids(train)) if maven.has_candidates(predicted) else {}

    def excerpts(self, records: Sequence[Record], places: Sequence[Place]) -> list[Excerpt]:
        starts, excerpts = record_starts(records).tolist(), []
        for place in places:
            owner = bisect_right(starts, place[0]) - 1
            ranges = dict.fromkeys(filter(None, (place[:2], place[3:5])))  # A link's place has its second span too.
            focus = [(start - starts[owner], end - starts[owner]) for start, end in ranges]
            excerpts.append(Excerpt.of(*excerpt_of(records[owner], focus)))
        return excerpts

    def subjects(self, asked: Record, predict: FindSpans, find_spans: FindSpans | None) -> tuple[Record, list[Subject]]:
        [predicted] = predict([asked])
        if not asked.spans:
            return predicted, [((index,), span.label) for index, span in enumerate(predicted.spans)]
        labels = {span.token_range: span.label for span in sorted(predicted.spans, key=lambda span: span.score or 0)}
        record = dataclasses.replace(predicted, spans=asked.spans, relations=())
        return record, [((index,), labels.get(span.token_range)) for index, span in enumerate(record.spans)]

    def single_input(self, record: Record, spans: Sequence[int]) -> tuple[Excerpt, Sentences, slice]:
        context, focus = excerpt_of(dataclasses.replace(record, spans=()), [record.spans[spans[0]].token_range])
        return Excerpt.of(context, focus), self.encode([context]), slice(*focus[0])
