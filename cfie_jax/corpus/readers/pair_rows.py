"""Joining the rows of a file that repeats a text for each of its pairs, for a model that reads the text only once."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

from cfie_jax.corpus.records import Record

Rows = dict[str | None, list[int]]
"""The numbers of one pair's rows, by their label."""


def with_rows_joined(records: Sequence[Record], merges_conflicts: bool = False) -> list[Record]:
    """Makes one record of those that have the same text, and one labelled pair each. It takes the first one's place.

    Mere copies stay as they are. Where rows disagree on a pair's label, each opinion gets a record of its own, unless
    it `merges_conflicts`, as a stored run may have.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        if record.labelled and len(record.relations) == 1 and len(record.spans) <= len(record.relations[0].args):
            groups[record.doc_id, record.text, *record.tokens].append(number)
    by_text = [(numbers, _by_pair(records, numbers)) for numbers in groups.values()]
    together = _going_together([labels.keys() for _, pairs in by_text for labels in pairs])
    result: list[Record | None] = list(records)
    for numbers, pairs in by_text:
        if len(numbers) > 1 and len(_joined(records, numbers[0], numbers).relations) > 1:
            opinions = [[numbers]] if merges_conflicts else [_opinions(labels, together) for labels in pairs]
            versions = [
                _joined(records, at, sorted(row for own in opinions for row in own[min(version, len(own) - 1)]))
                for version, at in zip(range(max(map(len, opinions))), numbers, strict=False)
            ]
            for number, version in itertools.zip_longest(numbers, versions):
                result[number] = version
    return list(filter(None, result))


def _by_pair(records: Sequence[Record], numbers: Iterable[int]) -> list[Rows]:
    pairs: dict[Hashable, Rows] = defaultdict(lambda: defaultdict(list))
    for number in numbers:
        spans, [relation] = records[number].spans, records[number].relations
        pairs[tuple((spans[at].start, spans[at].end) for at in relation.args)][relation.label].append(number)
    return list(pairs.values())


def _going_together(label_sets: Sequence[Collection[str | None]]) -> set[frozenset]:
    """Returns the labels that a pair may have at once: several pairs, and most with the one, have the other too.

    So `capital` may go with `contains`, while two labels that annotators now and then mix up do not.
    """
    alone = Counter(itertools.chain.from_iterable(label_sets))
    both = Counter(frozenset(two) for labels in label_sets for two in itertools.combinations(labels, 2))
    return {two for two, count in both.items() if 2 * count > max(2, min(alone[label] for label in two))}


def _opinions(rows: Rows, together: Collection[frozenset]) -> list[list[int]]:
    """Groups a pair's rows, so that the labels of each group go together."""
    groups: list[list[str | None]] = []
    for label in rows:
        fitting = (group for group in groups if all(frozenset((label, other)) in together for other in group))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(label)
    return [[row for label in group for row in rows[label]] for group in groups]


def _joined(records: Sequence[Record], into: int, numbers: Iterable[int]) -> Record:
    first, rows = records[into], [records[number] for number in numbers]
    spans = {(span.start, span.end, span.label): span for row in rows for span in row.spans}
    index = {place: number for number, place in enumerate(sorted(spans))}
    relations = {}
    for row in rows:
        [relation] = row.relations
        args = tuple(index[span.start, span.end, span.label] for span in (row.spans[at] for at in relation.args))
        relations[args, relation.label] = dataclasses.replace(relation, args=args)
    return dataclasses.replace(first, spans=[spans[place] for place in index], relations=list(relations.values()))
