"""The examples that generators edit: one labelled pair each, in the sentences that hold its arguments."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any

from cfie_jax.batching.pairing import Pair, Pairing
from cfie_jax.corpus.records import COLUMNS, GRAPH, Record, is_generated, token_offsets
from cfie_jax.syntax.trees import OUTSIDE


@dataclass(frozen=True)
class Example:
    """`number` is the example's index in the list of examples. `labels` are all the gold labels of its pair."""

    number: int
    record: Record
    args: Pair
    label: str
    labels: frozenset[str]
    whole_length: int
    """How many tokens the record has that it was cut from."""
    lowered: frozenset[str]
    """The lower-case forms of its sentences' first words, where the corpus has them too."""

    @cached_property
    def ranges(self) -> list[tuple[int, int]]:
        return [self.record.spans[index].token_range for index in self.args]

    @cached_property
    def fixed(self) -> frozenset[int]:
        """The arguments' words, which no generator may change."""
        return frozenset(word for bounds in self.ranges for word in range(*bounds))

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
    """Where an example comes from: its whole record, its arguments there, and the index of its first token."""

    record: Record
    args: Pair
    offset: int


def examples_of(records: Sequence[Record], pairing: Pairing, negatives: float) -> tuple[list[Example], list[Origin]]:
    """Returns an example and its origin for each pair that training sees, apart from generated ones."""
    examples: list[Example] = []
    origins, excerpts, listed = [], {}, {id(record): pairing.listed(record) for record in records}
    offsets = {id(record): token_offsets(record.text, record.tokens) for record in records if record.sentences()[1:]}
    originals = list(filterfalse(is_generated, records))
    in_use = {word for record in originals for word in record.tokens}
    for record, relation in pairing.examples(originals, negatives):
        label = relation.label or pairing.negative
        assert label is not None
        ranges = [record.spans[index].token_range for index in relation.args]
        first, last = min(start for start, _ in ranges), max(end for _, end in ranges)
        sentences = [(start, end) for start, end in record.sentences() if start < last and first < end]
        if (key := (id(record), *sentences)) not in excerpts:
            excerpts[key] = _excerpt(record, sentences, offsets.get(id(record)))
        context, new_index = excerpts[key]
        args = tuple(new_index[index] for index in relation.args)
        labels = frozenset([label, *listed[id(record)].get(relation.args, ())])
        lowered = frozenset(record.tokens[start].lower() for start, _ in sentences) & in_use
        examples.append(Example(len(examples), context, args, label, labels, len(record.tokens), lowered))
        origins.append(Origin(record, relation.args, sentences[0][0]))
    return examples, origins


def _excerpt(
    record: Record, sentences: Sequence[tuple[int, int]], offsets: Sequence[tuple[int, int]] | None
) -> tuple[Record, dict[int, int]]:
    """Returns adjacent sentences as a record, and a map from the old to the new index of each span in them."""
    start, end = sentences[0][0], sentences[-1][1]
    inside = [i for i, span in enumerate(record.spans) if start <= span.token_range[0] and span.token_range[1] <= end]
    new_index = {old: new for new, old in enumerate(inside)}
    if end - start == len(record.tokens):
        return record, new_index
    assert offsets is not None
    first_char = offsets[start][0]
    spans = [
        dataclasses.replace(
            span,
            start=span.start - first_char,
            end=span.end - first_char,
            token_start=span.token_range[0] - start,
            token_end=span.token_range[1] - start,
        )
        for span in (record.spans[index] for index in inside)
    ]
    columns: dict[str, Any] = {name: (column := getattr(record, name)) and column[start:end] for name in COLUMNS}
    columns["heads"] = [head if head == OUTSIDE else head - start for head in columns["heads"]]
    extra = dict(record.extra)
    if GRAPH in extra:
        extra[GRAPH] = [[a - start, b - start] for a, b in extra[GRAPH] if start <= min(a, b) and max(a, b) < end]
    context = dataclasses.replace(
        record,
        text=record.text[first_char : offsets[end - 1][1]],
        tokens=record.tokens[start:end],
        spans=spans,
        relations=(),
        sentence_starts=[first - start for first, _ in sentences],
        extra=extra,
        **columns,
    )
    return context, new_index
