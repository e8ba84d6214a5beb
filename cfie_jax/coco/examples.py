"""The Example: one labelled pair, in the sentences that hold its arguments."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cfie_jax.batching.pairing import Pair, Pairing
from cfie_jax.corpus.records import COLUMNS, GRAPH, Record, is_generated, token_offsets
from cfie_jax.syntax.trees import OUTSIDE


@dataclass(frozen=True)
class Example:
    """`number` is its place among the examples, and `labels` are all that its pair has."""

    number: int
    record: Record
    args: Pair
    label: str
    labels: frozenset[str]

    @cached_property
    def ranges(self) -> list[tuple[int, int]]:
        return [self.record.spans[index].token_range for index in self.args]

    @cached_property
    def fixed(self) -> frozenset[int]:
        """The arguments' words, which no generator may change."""
        return frozenset(word for each in self.ranges for word in range(*each))

    @property
    def heads(self) -> Sequence[int]:
        assert self.record.heads is not None
        return self.record.heads

    @property
    def pos(self) -> Sequence[str]:
        assert self.record.pos is not None
        return self.record.pos

    @property
    def deprels(self) -> Sequence[str]:
        return self.record.deprels or ["dep"] * len(self.heads)

    def sentence_of(self, word: int) -> tuple[int, int]:
        return next((start, end) for start, end in self.record.sentences() if word < end)


@dataclass(frozen=True)
class Origin:
    """Where an example stands in the corpus: its whole record, its arguments there, and its first token."""

    record: Record
    args: Pair
    offset: int


def examples_of(records: Sequence[Record], pairing: Pairing, negatives: float) -> tuple[list[Example], list[Origin]]:
    """The pairs that training sees, apart from those that were generated."""
    examples: list[Example] = []
    origins = []
    for record, relation in pairing.examples([each for each in records if not is_generated(each)], negatives):
        label = relation.label or pairing.negative
        assert label is not None
        ranges = [record.spans[index].token_range for index in relation.args]
        first, last = min(start for start, _ in ranges), max(end for _, end in ranges)
        held = [(start, end) for start, end in record.sentences() if start < last and first < end]
        context, places = _sentences(record, held)
        labels = frozenset([label, *pairing.listed(record).get(relation.args, ())])
        examples.append(Example(len(examples), context, tuple(places[each] for each in relation.args), label, labels))
        origins.append(Origin(record, relation.args, held[0][0]))
    return examples, origins


def _sentences(record: Record, held: Sequence[tuple[int, int]]) -> tuple[Record, dict[int, int]]:
    """Some adjacent sentences as a record, and the new index of each span in them."""
    start, end = held[0][0], held[-1][1]
    inside = [i for i, span in enumerate(record.spans) if start <= span.token_range[0] and span.token_range[1] <= end]
    places = {index: place for place, index in enumerate(inside)}
    if end - start == len(record.tokens):
        return record, places
    offsets = token_offsets(record.text, record.tokens)
    assert offsets is not None
    at = offsets[start][0]
    spans = [
        dataclasses.replace(
            span,
            start=span.start - at,
            end=span.end - at,
            token_start=span.token_range[0] - start,
            token_end=span.token_range[1] - start,
        )
        for span in (record.spans[index] for index in inside)
    ]
    columns: dict[str, Any] = {name: (own := getattr(record, name)) and own[start:end] for name in COLUMNS}
    columns["heads"] = [head if head == OUTSIDE else head - start for head in columns["heads"]]
    extra = dict(record.extra)
    if GRAPH in extra:
        extra[GRAPH] = [[a - start, b - start] for a, b in extra[GRAPH] if start <= min(a, b) and max(a, b) < end]
    context = dataclasses.replace(
        record,
        text=record.text[at : offsets[end - 1][1]],
        tokens=record.tokens[start:end],
        spans=spans,
        relations=(),
        sentence_starts=[first - start for first, _ in held],
        extra=extra,
        **columns,
    )
    return context, places
