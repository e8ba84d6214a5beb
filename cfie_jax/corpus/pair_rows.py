"""Joining the rows of a file that repeats a text for each of its pairs, for a model that reads the text only once."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Sequence

from cfie_jax.corpus.records import Record


def with_rows_joined(records: Sequence[Record]) -> list[Record]:
    """Makes one record of those that have the same text, and one labelled pair each. It takes the first one's place.

    Mere copies stay as they are.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, record in enumerate(records):
        if record.labelled and len(record.relations) == 1 and len(record.spans) <= len(record.relations[0].args):
            groups[record.doc_id, record.text, *record.tokens].append(number)
    result: list[Record | None] = list(records)
    for first, *others in groups.values():
        if others and len((joined := _joined([records[at] for at in (first, *others)])).relations) > 1:
            result[first] = joined
            for number in others:
                result[number] = None
    return list(filter(None, result))


def _joined(rows: Sequence[Record]) -> Record:
    spans = {(span.start, span.end, span.label): span for row in rows for span in row.spans}
    index = {place: number for number, place in enumerate(sorted(spans))}
    relations = {}
    for row in rows:
        [relation] = row.relations
        args = tuple(index[span.start, span.end, span.label] for span in (row.spans[at] for at in relation.args))
        relations[args, relation.label] = dataclasses.replace(relation, args=args)
    return dataclasses.replace(rows[0], spans=[spans[place] for place in index], relations=list(relations.values()))
