"""Overlapping spans on their way through doccano, which drops them on import unless its project allows them.

They travel, with their relations, as a note that doccano exports unchanged, and are put back when that is read.
"""

import dataclasses
import json

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.records import Record, Relation, Span

NOTE = "overlapping_spans"


def with_overlaps_aside(record: Record) -> tuple[Record, str]:
    """Returns the record without the spans that overlap a longer one, and the note on those. It may be empty."""
    kept: list[int] = []
    for index, span in sorted(enumerate(record.spans), key=lambda each: each[1].start - each[1].end):
        if all(span.end <= record.spans[other].start or record.spans[other].end <= span.start for other in kept):
            kept.append(index)
    if len(kept) == len(record.spans):
        return record, ""
    places, triples = {index: at for at, index in enumerate(sorted(kept))}, [_triple(each) for each in record.spans]
    stay = [each for each in record.relations if places.keys() >= set(each.args)]
    note = {
        "spans": [each for index, each in enumerate(triples) if index not in places],
        "links": [[each.label, *(triples[at] for at in each.args)] for each in record.relations if each not in stay],
    }
    relations = [dataclasses.replace(each, args=tuple(places[at] for at in each.args)) for each in stay]
    return dataclasses.replace(record, spans=[record.spans[at] for at in places], relations=relations), json.dumps(note)


def with_overlaps_back(record: Record, item: Fields, reads_links: bool) -> Record:
    """Undoes `with_overlaps_aside`. A relation goes if the annotator has removed one of its spans."""
    extra = dict(record.extra)
    try:
        note = json.loads(extra.pop(NOTE) or '{"spans": [], "links": []}')
        added = {
            (*item.exclusive_range(start, end, len(record.text)), str(label)) for start, end, label in note["spans"]
        }
        links = [(label, [tuple(each) for each in ends]) for label, *ends in note["links"] if reads_links]
        triples = sorted({*map(_triple, record.spans), *added})
        places = {each[:2]: at for at, each in enumerate(triples)} | {each: at for at, each in enumerate(triples)}
        links += [(each.label, [_triple(record.spans[at]) for at in each.args]) for each in record.relations]
        found = {(tuple(places.get(end, places.get(end[:2], -1)) for end in ends), label) for label, ends in links}
    except (ValueError, TypeError, KeyError) as error:
        raise item.error(f'"{NOTE}" is not as suggest wrote it.') from error
    return dataclasses.replace(
        record,
        spans=[Span(start, end, None, None, record.text[start:end], label) for start, end, label in triples],
        relations=[Relation(args, label) for args, label in sorted(found, key=str) if -1 not in args],
        extra=extra,
    )


def _triple(span: Span) -> tuple[int, int, str]:
    return span.start, span.end, span.label
