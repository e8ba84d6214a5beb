"""What the span model learns about the shape of the training annotations. It predicts nothing of another shape.

A link is a relation between two spans, or an event's argument: a link from the trigger, labelled with the role.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfie_jax.batching.contexts import Range
from cfie_jax.corpus.records import NESTED_EVENTS, Record, Relation
from cfie_jax.support.messages import CfieError

MAX_WIDTH, MIN_WIDTH = 64, 8
"""The limits of a span width that is taken from the training data, in tokens."""
RARE_OVERLAP = 0.02
"""Below this share of the training links, overlapping links are taken for slips of the annotation."""
RARE_SECOND_LABEL = 0.01
"""The same for the spans or pairs that have a further label."""
MAX_REACH, OUT_OF_REACH = 4, 0.015
"""The reach that is taken from the training data is the least that loses under this share of its links."""
SPARE = 4
"""A sentence keeps this many spans, and pairs, beyond its share by length."""
_MOST_GROWN, _MOST_PER_WORD = 1024, 4.0


class Bound(NamedTuple):
    """How many candidates a sentence keeps: its `usual` number, and up to `growth` times that if they are likely."""

    per_word: float
    growth: int

    def usual(self, length: int) -> int:
        return SPARE + math.ceil(self.per_word * length)

    def most(self, length: int) -> int:
        return max(self.usual(length), min(self.growth * self.usual(length), _MOST_GROWN))


@dataclass(frozen=True)
class SpanShapes:
    """The spans of the training data. For events, all but `width` describe the triggers alone."""

    width: int
    """The most tokens in a span."""
    most_labels: int
    """The most labels that one stretch of words has, apart from a few."""
    nest: bool
    cross: bool
    """Whether two spans may overlap without one holding the other."""
    per_word: float = 0.0
    """The slots for each word that the densest sentences need."""

    @classmethod
    def learn(cls, records: Sequence[Record], width: int | None, argument_types: Sequence[str]) -> "SpanShapes":
        longest = max(len(range(*span.token_range)) for record in records for span in record.spans)
        label_counts, kinds = list[int](), set()
        for record in records:
            spans = {(span.token_range, span.label) for span in record.spans if span.label not in argument_types}
            ranges = Counter(place for place, _ in spans)
            label_counts += ranges.values()
            kinds |= {outer[0] == inner[0] or inner[1] <= outer[1] for outer, inner in _overlapping(ranges)}
        width, places = width or min(MAX_WIDTH, max(MIN_WIDTH, longest)), (each.spans for each in records)
        per_word = _needed_per_word(records, ({(span.token_range,) for span in own} for own in places))
        return cls(width, _most_labels(label_counts), True in kinds, False in kinds, per_word)


@dataclass(frozen=True)
class Links:
    """The links of the training data. Types are numbers of the vocabulary's span labels."""

    labels: Sequence[str]
    counts: Sequence[int]
    negative: str | None
    """The label of a relation that says there is none."""
    argument_types: int = 0
    """For events, how many span labels never name a trigger. They come last, and are predicted only in a link."""
    signatures: Sequence[Sequence[int]] = ()
    """Each label number, first type and second type that occur together."""
    most_labels: int = 1
    """The most labels that one pair of spans has, apart from a few."""
    loops: bool = False
    """Whether a link's two ends may be the same words."""
    overlap: bool = False
    """Whether two links with one label may overlap at both ends."""
    shared: bool = False
    """Whether words with several labels may be a link's first span under each, as a trigger of two events is."""
    per_word: float = 0.0
    """The slots for each word that the densest sentences need."""
    reach: int = 0
    """How many sentences apart a link's ends may be."""

    @classmethod
    def learn(
        cls,
        records: Sequence[Record],
        negative: str | None,
        span_labels: Sequence[str],
        argument_types: int,
        reach: int | None = None,
    ) -> "Links":
        by_record = [_distinct_links(record, negative) for record in records]
        counts = Counter(label for links in by_record for label, *_ in links)
        if not counts:
            raise CfieError(f"Every training relation has the negative label, {negative}, so none can be learnt.")
        labels, types = sorted(counts), {label: number for number, label in enumerate(span_labels)}
        signatures = {(labels.index(each[0]), types[each[3]], types[each[4]]) for links in by_record for each in links}
        places = [{link[:3] for link in links} for links in by_record]
        return cls(
            labels=labels,
            counts=[counts[label] for label in labels],
            negative=negative,
            argument_types=argument_types,
            signatures=sorted(map(list, signatures)),
            most_labels=_most_labels([n for links in places for n in Counter(link[1:] for link in links).values()]),
            loops=any(first == second for links in places for _, first, second in links),
            overlap=sum(map(_overlapping_links, places)) > RARE_OVERLAP * counts.total(),
            shared=any(
                len({link[:4] for link in links}) > len(own) for links, own in zip(by_record, places, strict=True)
            ),
            per_word=_needed_per_word(records, ({link[1:] for link in links} for links in places)),
            reach=_needed_reach(records, places) if reach is None else reach,
        )


def links_of(record: Record, negative: str | None) -> list[Relation]:
    """Returns the relations that have a label other than the negative one."""
    links = [relation for relation in record.relations if relation.label not in (None, negative)]
    if any(len(relation.args) != 2 for relation in links):
        raise CfieError(
            f"Record {record.id} has a relation that does not have two arguments. Only the task re takes those, "
            "and only on given spans."
        )
    return links


def argument_types_of(records: Sequence[Record], negative: str | None) -> list[str]:
    """Returns the span labels that events have as arguments, and never as triggers."""
    ends = [link[3:] for record in records for link in _distinct_links(record, negative)]
    nested = {label for record in records for label in record.extra.get(NESTED_EVENTS, ())}
    return sorted({second for _, second in ends} - {first for first, _ in ends} - nested)


def flat_spans(spans: Iterable[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Returns the spans that a tagger can learn: of any two that overlap, the longer."""
    kept, taken = [], set[int]()
    for start, end, label in sorted(spans, key=lambda span: (span[0] - span[1], span)):
        if taken.isdisjoint(range(start, end)):
            taken.update(range(start, end))
            kept.append((start, end, label))
    return kept


def _most_labels(counts: Sequence[int]) -> int:
    """Returns the most labels that more than a few spans or pairs have, given each one's number."""
    return sorted(counts, reverse=True)[int(RARE_SECOND_LABEL * len(counts))] if counts else 1


def _needed_per_word(records: Sequence[Record], candidates: Iterable[Iterable[tuple[Range, ...]]]) -> float:
    """Returns the slots for each word that hold the gold of nearly every sentence, and half as many mistakes."""
    densities = [0.0]
    for record, own in zip(records, candidates, strict=True):
        sentences, starts = record.sentences(), record.sentence_starts or [0]
        counts = Counter(bisect_right(starts, ranges[0][0]) - 1 for ranges in own)
        densities += [(1.5 * count - SPARE) / len(range(*sentences[at])) for at, count in counts.items()]
    return round(float(np.clip(np.quantile(densities, 0.995), 0, _MOST_PER_WORD)), 1)


def _needed_reach(records: Sequence[Record], links: Sequence[Iterable[tuple[str, Range, Range]]]) -> int:
    distances = [
        abs(bisect_right(starts, first[0]) - bisect_right(starts, second[0]))
        for record, own in zip(records, links, strict=True)
        for starts in [record.sentence_starts or [0]]
        for _, first, second in own
    ]
    return min(MAX_REACH, sorted(distances, reverse=True)[int(OUT_OF_REACH * len(distances))])


def _distinct_links(record: Record, negative: str | None) -> set[tuple[str, Range, Range, str, str]]:
    ends = ((link.label, record.spans[link.args[0]], record.spans[link.args[1]]) for link in links_of(record, negative))
    return {(str(label), one.token_range, other.token_range, one.label, other.label) for label, one, other in ends}


def _overlapping(ranges: Iterable[Range]) -> Iterator[tuple[Range, Range]]:
    """Yields each two ranges that overlap, the earlier one first."""
    ordered = sorted(ranges)
    for position, earlier in enumerate(ordered):
        for later in map(ordered.__getitem__, range(position + 1, len(ordered))):
            if later[0] >= earlier[1]:
                break
            yield earlier, later


def _overlapping_links(links: Iterable[tuple[str, Range, Range]]) -> int:
    """Counts the pairs of links that have one label, and overlap at both ends."""
    seconds: dict[str, dict[Range, list[Range]]] = defaultdict(lambda: defaultdict(list))
    for label, first, second in links:
        seconds[label][first].append(second)
    count = 0
    for by_first in seconds.values():
        count += sum(len(list(_overlapping(ranges))) for ranges in by_first.values())
        for one, other in _overlapping(by_first):
            count += sum(a[0] < b[1] and b[0] < a[1] for a in by_first[one] for b in by_first[other])
    return count
