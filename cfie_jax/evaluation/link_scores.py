"""End-to-end scores, for predictions in which both the spans and the links between them are the model's.

|Form|A relation is right if these are|An event's argument is right if these are|
|---|---|---|
|`boundary`|its label, and both spans' bounds|its role, its bounds, and the event's type|
|`strict`|those, and both spans' types|those, and the trigger's bounds|
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cfie_jax.batching import rows
from cfie_jax.batching.rows import Rows
from cfie_jax.batching.structure import argument_types_of, links_of
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import ScoreConfig
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.relation_scores import directed
from cfie_jax.evaluation.scores import Gold, Mention, Scorer, span_places

_ZERO = rows.COLUMNS
_FORMS = {
    ("joint", "boundary"): [0, 1, 2, _ZERO, 4, 5, _ZERO],
    ("joint", "strict"): [0, 1, 2, 3, 4, 5, 6],
    ("events", "boundary"): [4, 5, 2, 3, 4, 5, _ZERO],
    ("events", "strict"): [0, 1, 2, 3, 4, 5, _ZERO],
}
"""The column of a link's row that each compared column comes from."""


class _SpanScorer(Scorer):
    """Scores the entities or the triggers among predictions that have links too."""

    def concerns(self, predicted: Rows) -> np.ndarray:
        return predicted[:, rows.LABEL] < len(self.labels) - len(self.unseen)

    def rows(self, predicted: Rows) -> Rows:
        return predicted[self.concerns(predicted), : rows.TYPE]

    @property
    def answers(self) -> Rows:
        return np.pad(self.gold[self.concerns(self.gold)], ((0, 0), (0, rows.COLUMNS - rows.TYPE)))


class LinkScorer(Scorer):
    """Scores the links in one form. Its `parts` score the spans, and the links in the strict form."""

    columns = rows.COLUMNS

    def __init__(
        self,
        records: Sequence[Record],
        vocabulary: Vocabulary,
        config: ScoreConfig,
        counts_unseen: bool,
        task: str,
        form: str = "boundary",
    ) -> None:
        self._records, self._vocabulary, self._task, self._form = records, vocabulary, task, _FORMS[task, form]
        self._options = (config, counts_unseen)
        super().__init__(records, vocabulary.of_links(), config, counts_unseen)
        self._whole = self.gold + len(vocabulary.labels) * (np.arange(rows.COLUMNS) == rows.LABEL)
        self.gold = self.rows(self._whole)
        self._types = [*dict.fromkeys([*vocabulary.labels, *(span.label for each in records for span in each.spans)])]
        self._typed = [column for column in (rows.TYPE, rows.SECOND_TYPE) if self._form[column] != _ZERO]
        self._starts = list({self._form[column]: column for column in (rows.START, rows.SECOND_START)}.values())
        self.error_kinds = (
            ("wrong_direction",) * (task == "joint") + ("wrong_type",) * bool(self._typed) + Scorer.error_kinds
        )

    def mention(self, row: Sequence[int]) -> Mention:
        """A link has only the spans and the types that its form compares."""
        places, label = [(row[column], row[column + 1]) for column in self._starts], self.labels[row[rows.LABEL]]
        stem, order = directed(label, range(len(places)))
        ranges = tuple(self._true_ranges.get(places[at], places[at]) for at in order)
        types = tuple(self._types[row[column]] for column in self._typed)
        return Mention(label, stem, ranges, types, self._true_ranges.keys().isdisjoint(places))

    def _read_gold(self, records: Sequence[Record]) -> Gold:
        assert self._vocabulary.links is not None
        types = {label: number for number, label in enumerate(self._vocabulary.labels)}
        links: set[tuple[Any, ...]] = set()
        for record, places in zip(records, span_places(records), strict=True):
            ends = [
                (*place, types.setdefault(span.label, len(types)))
                for place, span in zip(places, record.spans, strict=True)
            ]
            for link in links_of(record, self._vocabulary.links.negative):
                first, second = (ends[index] for index in link.args)
                links.add((*first[:2], link.label, first[2], *second))
        return super()._read_gold(records)._replace(spans=links)

    def concerns(self, predicted: Rows) -> np.ndarray:
        return rows.is_link(predicted)

    def rows(self, predicted: Rows) -> Rows:
        links = np.pad(predicted[self.concerns(predicted)], ((0, 0), (0, 1)))[:, self._form]
        links[:, rows.LABEL] -= len(self._vocabulary.labels)
        return np.unique(links, axis=0)

    @cached_property
    def of_spans(self) -> Scorer:
        """For events it scores the triggers: the spans that have no type of an argument, and are not only arguments."""
        assert self._vocabulary.links is not None
        negative, own = self._vocabulary.links.negative, set(self._vocabulary.of_spans().labels)
        records = self._records
        if self._task == "events":
            left_out = {*argument_types_of(records, negative), *self._vocabulary.labels} - own
            records = [
                dataclasses.replace(
                    each, spans=[span for span in each.spans if span.label not in left_out], relations=()
                )
                for each in records
            ]
        return _SpanScorer(records, self._vocabulary.of_spans(), *self._options)

    @cached_property
    def parts(self) -> dict[str, Scorer]:
        return {
            "strict": LinkScorer(self._records, self._vocabulary, *self._options, self._task, "strict"),
            "spans": self.of_spans,
        }

    @cached_property
    def answers(self) -> Rows:
        """A link's score is its chance of being right as it is written, with both spans' bounds and types."""
        return np.concatenate([self.of_spans.answers, self._whole])
