"""Choosing the pairs of spans to classify, and their labels. "Pair" stands for a triple too."""

import itertools
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.limits import check_paired_spans
from cfie_jax.corpus.pair_lists import negative_label, takes_all_pairs
from cfie_jax.corpus.records import Record, Relation, is_generated
from cfie_jax.support.messages import CfieError, suggest
from cfie_jax.syntax.annotate import MAX_SENTENCE

Pair = tuple[int, ...]
"""Indices of a record's spans."""


@dataclass(frozen=True)
class Pairing:
    """The kind of pairs that the training data has. A model is only asked to classify pairs of that kind."""

    arity: int
    negative: str | None
    merged: str | None
    """The label that replaces every label but the negative one, if `data.merge_labels` is set."""
    all_pairs: bool
    """Whether a pair that is not listed is negative."""
    reach: int
    """The maximum number of sentence boundaries between a pair's spans."""
    in_order: bool
    """Whether the arguments always come in the text's order, as when the label carries the direction."""
    types: Sequence[Sequence[str]]
    """The span labels that were seen in each argument position."""
    common_nouns: bool
    """Whether most arguments are in lower case."""

    @classmethod
    def learn(cls, records: Sequence[Record], data: DataConfig) -> "Pairing":
        records = originals(records)
        listed = [(record, relation) for record in records for relation in record.relations]
        spans = [[record.spans[index] for index in relation.args] for record, relation in listed]
        arity, labels = len(spans[0]), Counter(relation.label or "" for _, relation in listed)
        negative, all_pairs = negative_label(records, data), takes_all_pairs(records, data)
        if negative and negative not in labels and not all_pairs:
            raise CfieError(
                f"data.negative_label is {negative!r}, which no training pair has. {suggest(negative, labels)}"
            )
        if labels.keys() == {negative}:
            raise CfieError(f"Every training pair has the negative label, {negative}, so there is nothing to learn.")
        return cls(
            arity=arity,
            negative=negative or ("no_relation" if all_pairs else None),
            merged=data.merge_labels,
            all_pairs=all_pairs,
            reach=max(_sentences_apart(record, relation.args) for record, relation in listed),
            in_order=not all_pairs and all(_ordered(record, relation.args) for record, relation in listed),
            types=[sorted({span.label for span in slot}) for slot in zip(*spans, strict=False)],
            common_nouns=2 * sum(arguments[0].text.islower() for arguments in spans) > len(spans),
        )

    def listed(self, record: Record) -> dict[Pair, list[str]]:
        """Returns the pairs that the record lists, each with its labels. A negative pair has none."""
        labels_of: dict[Pair, list[str]] = {}
        for relation in record.relations:
            if len(relation.args) != self.arity:
                raise CfieError(
                    f"Record {record.id} has a relation of {len(relation.args)} arguments, and the model's have "
                    f"{self.arity}. One model takes one number of arguments."
                )
            labels = labels_of.setdefault(tuple(relation.args), [])
            if relation.label not in (None, self.negative) and (label := self.merged or relation.label) not in labels:
                labels.append(str(label))
        return labels_of

    def candidates(self, record: Record) -> list[Pair]:
        """Returns every pair of the record's spans whose distance, order and types are like those in training."""
        spans, known = record.spans, {label for slot in self.types for label in slot}
        order = sorted(range(len(spans)), key=lambda index: spans[index].token_range)
        pairs: list[Pair] = []
        for position, first in enumerate(order):
            later = map(order.__getitem__, range(position + 1, len(order)))
            near = list(itertools.takewhile(partial(self._near, record, first), later))
            check_paired_spans(record, 1 + len(near), self.arity)
            for others in itertools.combinations(near, self.arity - 1):
                pairs += [(first, *others)] if self.in_order else itertools.permutations((first, *others))

        def fits(index: int, types: Sequence[str]) -> bool:
            return spans[index].label in types or spans[index].label not in known

        return sorted(pair for pair in pairs if self.all_pairs or all(map(fits, pair, self.types)))

    def uses_listed_pairs(self, record: Record) -> bool:
        """Returns whether to classify only the listed pairs. A list of just the related ones would leak the gold."""
        return not self.all_pairs if record.labelled else bool(record.relations)

    def pairs(self, record: Record) -> list[Pair]:
        return list(self.listed(record)) if self.uses_listed_pairs(record) else self.candidates(record)

    def examples(self, records: Sequence[Record], negatives: float) -> list[tuple[Record, Relation]]:
        """Returns the training examples: a listed pair once for each label, and `negatives` unlisted pairs for each.

        A generated record adds only its listed pairs, so that it does not change the sample of unlisted ones.
        """
        annotated, generated, unlisted = [], [], []
        for record in records:
            listed = self.listed(record)
            examples = [(record, Relation(pair, label or None)) for pair in listed for label in listed[pair] or [""]]
            if is_generated(record):
                generated += examples
                continue
            annotated += examples
            if self.all_pairs:
                unlisted += [(record, Relation(pair)) for pair in self.candidates(record) if pair not in listed]
        drawn = np.random.default_rng(0).permutation(len(unlisted))[: round(negatives * len(annotated))]
        return annotated + [unlisted[index] for index in sorted(drawn)] + generated

    @staticmethod
    def crosses_sentences(record: Record, pair: Pair) -> bool:
        return bool(record.extra.get("cross_sentence")) or _sentences_apart(record, pair) > 0

    def _near(self, record: Record, first: int, other: int) -> bool:
        apart = record.spans[other].token_range[1] - record.spans[first].token_range[0]
        return apart <= MAX_SENTENCE and _sentences_apart(record, (first, other)) <= self.reach


def originals(records: Sequence[Record]) -> Sequence[Record]:
    """Returns the records that augmentation did not generate, or all of them if it generated every one."""
    return [record for record in records if not is_generated(record)] or records


def _sentences_apart(record: Record, pair: Pair) -> int:
    numbers = [bisect_right(record.sentence_starts or (), record.spans[index].token_range[0]) for index in pair]
    return max(numbers) - min(numbers)


def _ordered(record: Record, pair: Pair) -> bool:
    return all(record.spans[a].start <= record.spans[b].start for a, b in itertools.pairwise(pair))
