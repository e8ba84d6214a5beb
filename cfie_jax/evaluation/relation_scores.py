"""Relation scores. Each pair is given a position of its own, so that a relation is scored as a span of length 1."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cfie_jax.batching.pairing import Pair
from cfie_jax.batching.rows import NO_SPANS, Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Metric, ScoreConfig
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.scores import Gold, Mention, Scorer, correct_spans, percent, precision_recall_f1
from cfie_jax.syntax.tokens import record_starts

_DIRECTION = re.compile(r"\(e[12],e[12]\)$")


def directed(label: str, args: Sequence[int]) -> tuple[str, Sequence[int]]:
    """Takes the direction out of a label such as `Cause-Effect(e2,e1)`, and puts the arguments in that order."""
    return _DIRECTION.sub("", label), args[::-1] if label.endswith("(e2,e1)") else args


def semeval_scores(counts: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """Returns SemEval-2010's official scores, from [right, predicted, gold] counts whose last axis is the labels.

    A relation's two directions are counted together, and a wrong direction is a wrong answer. The means are
    over the relations in the gold. Other is the negative label, and has no counts.
    """
    names, relation = np.unique([_DIRECTION.sub("", label) for label in labels], return_inverse=True)
    merged = counts @ np.eye(len(names))[relation]
    scored = merged[2] > 0
    means = {
        f"macro_{name}": (values * scored).sum(-1) / np.maximum(scored.sum(-1), 1)
        for name, values in precision_recall_f1(*merged).items()
    }
    return {"micro_f1": precision_recall_f1(*merged.sum(-1))["f1"]} | means


_Placed = tuple[int, Record, Pair]
"""A pair, with its record and the place of that record's first token in the corpus."""


class RelationScorer(Scorer):
    """Every label of a pair is gold, and a pair gets one prediction. The negative label counts in `accuracy` alone."""

    error_kinds = ("wrong_direction", "wrong_label")

    def __init__(
        self, records: Sequence[Record], vocabulary: Vocabulary, config: ScoreConfig, counts_unseen: bool = True
    ) -> None:
        assert vocabulary.pairing is not None
        self._pairing = vocabulary.pairing
        super().__init__(records, vocabulary, config, counts_unseen)
        self._is_semeval = all(_DIRECTION.search(label) for label in vocabulary.labels)

    def mention(self, row: Sequence[int]) -> Mention:
        (start, end), label, (offered, never_offered) = row[:2], self.labels[row[2]], self._pairs_by_place
        offset, record, pair = never_offered.get((start, end, label)) or offered[start]
        stem, arguments = directed(label, pair)
        ranges = (record.spans[index].token_range for index in arguments)
        return Mention(label, stem, tuple((offset + first, offset + last) for first, last in ranges))

    @cached_property
    def _pairs_by_place(self) -> tuple[list[_Placed], dict[tuple[int, int, str], _Placed]]:
        """The inverse of `_read_gold`: the pairs that the model is offered, and by its row the gold that it is not."""
        offered: list[_Placed] = []
        never_offered: dict[tuple[int, int, str], _Placed] = {}
        for offset, record in zip(record_starts(self.records).tolist(), self.records, strict=False):
            first, pairs = len(offered), dict.fromkeys(self._pairing.pairs(record))
            offered += [(offset, record, pair) for pair in pairs]
            for number, (pair, labels) in enumerate(self._pairing.listed(record).items()):
                if pair not in pairs:
                    never_offered |= {(first, first + 2 + number, label): (offset, record, pair) for label in labels}
        return offered, never_offered

    def _read_gold(self, records: Sequence[Record]) -> Gold:
        spans, starts = set(), []
        cross_sentence: list[bool] = []
        for record in records:
            starts.append(len(cross_sentence))
            places = {pair: starts[-1] + number for number, pair in enumerate(self._pairing.pairs(record))}
            cross_sentence += [self._pairing.crosses_sentences(record, pair) for pair in places]
            for number, (pair, labels) in enumerate(self._pairing.listed(record).items()):
                # A pair that the model is never offered gets a length that no prediction has.
                place = (places[pair], places[pair] + 1) if pair in places else (starts[-1], starts[-1] + 2 + number)
                spans |= {(*place, label) for label in labels}
        self._cross_sentence = np.array(cross_sentence, bool)
        return Gold(spans, starts, [record.extra.get("domain") for record in records])

    def metric(self, predicted: Spans, name: Metric) -> float:
        return self._accuracy(predicted) if name == "accuracy" else super().metric(predicted, name)

    def metric_of_counts(self, right: np.ndarray, predicted: np.ndarray, placed: np.ndarray, name: Metric) -> float:
        if name != "accuracy":
            return super().metric_of_counts(right, predicted, placed, name)
        true_negatives = self._correct(NO_SPANS).sum() - (predicted - placed).sum()
        return float(percent(right.sum() + true_negatives, len(self._cross_sentence)))

    def resampled(self, predicted: Spans, draws: int) -> dict[str, np.ndarray]:
        metrics, weights = super().resampled(predicted, draws), self._draw_weights(draws)
        record_of = np.searchsorted(self._sentence_starts, np.arange(len(self._cross_sentence)), side="right") - 1
        right, pairs = (
            np.bincount(record_of, counted, weights.shape[1]) for counted in (self._correct(predicted), None)
        )
        metrics["accuracy"] = percent(weights @ right, weights @ pairs)
        if self._is_semeval:
            metrics["official.macro_f1"] = semeval_scores(self._drawn_counts(predicted, draws), self.labels)["macro_f1"]
        return metrics

    def report(self, predicted: Spans) -> dict[str, Any]:
        report = super().report(predicted) | {"accuracy": self._accuracy(predicted)}
        if self._cross_sentence.any() and not self._cross_sentence.all():
            report["single_sentence_accuracy"] = 100 * float(self._correct(predicted)[~self._cross_sentence].mean())
        if self._is_semeval:
            official = semeval_scores(self._counts(predicted, self.gold), self.labels)
            report["official"] = {name: float(value) for name, value in official.items()}
        return report

    def _accuracy(self, predicted: Spans) -> float:
        return float(percent(self._correct(predicted).sum(), len(self._cross_sentence)))

    def _correct(self, predicted: Spans) -> np.ndarray:
        """Returns whether each pair got one of its gold labels, or no label where it has none."""
        correct = np.ones(len(self._cross_sentence), bool)
        correct[self.gold[self.gold[:, 1] - self.gold[:, 0] == 1, 0]] = correct[predicted[:, 0]] = False
        correct[correct_spans(predicted, self.gold)[:, 0]] = True
        return correct
