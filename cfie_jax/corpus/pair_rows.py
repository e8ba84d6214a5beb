"""Joining the rows of a file that repeats a text for each of its pairs, for a model that reads the text only once."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence

from cfie_jax.corpus.records import Record

Pair = tuple[tuple[int, int], ...]
"""The character ranges of a relation's arguments."""


def with_rows_joined(records: Sequence[Record]) -> list[Record]:
    """Makes one record of those that have the same text, and one labelled pair each. It takes the first one's place.

    Mere copies stay as they are. Where rows disagree on a pair's label, each opinion gets a record of its own.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        if record.labelled and len(record.relations) == 1 and len(record.spans) <= len(record.relations[0].args):
            groups[record.doc_id, record.text, *record.tokens].append(number)
    by_text = [(numbers, _by_pair(records[at] for at in numbers)) for numbers in groups.values()]
    together = _going_together([labels.keys() for _, pairs in by_text for labels in pairs.values()])
    result: list[Record | None] = list(records)
    for numbers, pairs in by_text:
        if sum(map(len, pairs.values())) > 1:
            opinions = [_opinions(labels, together) for labels in pairs.values()]
            versions = [
                _joined(records[at], [row for own in opinions for row in own[min(version, len(own) - 1)]])
                for version, at in zip(range(max(map(len, opinions))), numbers, strict=False)
            ]
            for number, version in itertools.zip_longest(numbers, versions):
                result[number] = version
    return list(filter(None, result))


def _by_pair(rows: Iterable[Record]) -> dict[Pair, dict[str | None, Record]]:
    """Returns a row for each label of each pair."""
    pairs: dict[Pair, dict[str | None, Record]] = defaultdict(dict)
    for row in rows:
        [relation] = row.relations
        pairs[tuple((row.spans[at].start, row.spans[at].end) for at in relation.args)][relation.label] = row
    return pairs


def _going_together(label_sets: Sequence[Collection[str | None]]) -> set[frozenset]:
    """Returns the labels that one pair may have at once: most pairs with the one have the other too.

    So `capital` may go with `contains`, while two labels that annotators now and then mix up do not.
    """
    alone = Counter(itertools.chain.from_iterable(label_sets))
    both = Counter(frozenset(two) for labels in label_sets for two in itertools.combinations(labels, 2))
    return {two for two, count in both.items() if 2 * count > min(alone[label] for label in two)}


def _opinions(rows: dict[str | None, Record], together: Collection[frozenset]) -> list[list[Record]]:
    """Groups a pair's rows, so that the labels of each group go together."""
    groups: list[list[str | None]] = []
    for label in rows:
        fitting = (group for group in groups if all(frozenset((label, other)) in together for other in group))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(label)
    return [[rows[label] for label in group] for group in groups]


def _joined(first: Record, rows: Sequence[Record]) -> Record:
    spans = {(span.start, span.end, span.label): span for row in rows for span in row.spans}
    index = {place: number for number, place in enumerate(sorted(spans))}
    relations = {}
    for row in rows:
        [relation] = row.relations
        args = tuple(index[span.start, span.end, span.label] for span in (row.spans[at] for at in relation.args))
        relations[args, relation.label] = dataclasses.replace(relation, args=args)
    return dataclasses.replace(first, spans=[spans[place] for place in index], relations=list(relations.values()))
