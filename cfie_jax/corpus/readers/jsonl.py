"""Our own format: a Record as a JSON object on each line."""

import dataclasses
from bisect import bisect_left
from itertools import pairwise
from pathlib import Path

from cfie_jax.corpus.readers.fields import Fields, numbered_objects
from cfie_jax.corpus.records import RECORD_FORMAT, UNRELATED, UNTYPED, Record, Relation, Span, token_offsets
from cfie_jax.corpus.tags import TagOptions

_RECORD_KEYS = {each.name for each in dataclasses.fields(Record)} - {"extra", "relations"} | {"format"}
_SPAN_KEYS = {each.name for each in dataclasses.fields(Span)} - {"extra"}


def read_records(text: str, path: Path, options: TagOptions) -> list[Record]:
    """A record needs `text` or `tokens`. One without a `spans` key is unlabelled."""
    return [_record(each, number) for number, each in numbered_objects(text, path)]


def read_relation_records(text: str, path: Path, options: TagOptions) -> list[Record]:
    """A record is labelled if it has the key `relations`, and each of them a label. A span needs no label."""
    records = []
    for number, item in numbered_objects(text, path):
        record = _record(item, number, UNTYPED)
        listed = [each for key in ("relations", UNRELATED) if item.has(key) for each in item.objects(key)]
        relations = [_relation(each, len(record.spans)) for each in listed]
        if len({each.label is None for each in relations}) > 1:
            raise item.error('some of its relations have a "label" and others have none.')
        labelled = record.labelled and item.has("relations") and all(each.label for each in relations)
        for key in ("relations", UNRELATED):
            record.extra.pop(key, None)
        records.append(dataclasses.replace(record, relations=relations, labelled=labelled))
    return records


def _relation(item: Fields, spans: int) -> Relation:
    return Relation(
        args=item.check_arguments(item.items("args", int), spans),
        label=item.label("label") if item.has("label") else None,
        score=item.optional("score", float),
        extra={key: value for key, value in item.values.items() if key not in ("args", "label", "score")},
    )


def _record(item: Fields, number: int, untyped: str | None = None) -> Record:
    if (item.optional("format", int) or 1) > RECORD_FORMAT:
        raise item.error(f"this release reads records up to format {RECORD_FORMAT}. Upgrade cfie_jax.")
    if not item.has("text") and not item.has("tokens"):
        raise item.error(f'a record needs "text" or "tokens", and this has {list(item.values)[:8]}.')
    tokens = item.items("tokens", str) if item.has("tokens") else []
    text = item.get("text", str) if item.has("text") else " ".join(tokens)
    offsets = token_offsets(text, tokens) if tokens else []
    if offsets is None:
        raise item.error('"tokens" do not spell "text". Mend them, or leave one of the two out.')
    starts = item.items("sentence_starts", int) if item.has("sentence_starts") else None
    if starts and starts != [0] and (starts[0] != 0 or any(a >= b for a, b in pairwise([*starts, len(tokens)]))):
        raise item.error('"sentence_starts" must be token positions that rise from 0.')
    spans = [_span(each, text, offsets, untyped) for each in item.objects("spans")] if item.has("spans") else []
    return Record(
        id=item.name("id") or str(number),
        text=text,
        tokens=tokens,
        spans=spans,
        labelled=item.has("spans") and item.optional("labelled", bool) is not False,
        doc_id=item.name("doc_id"),
        sentence_starts=starts,
        pos=item.column("pos", str, len(tokens)),
        entity_tags=item.column("entity_tags", str, len(tokens)),
        heads=item.column("heads", int, len(tokens)),
        deprels=item.column("deprels", str, len(tokens)),
        parser=item.optional("parser", str),
        extra={key: value for key, value in item.values.items() if key not in _RECORD_KEYS},
    )


def _span(item: Fields, text: str, offsets: list[tuple[int, int]], untyped: str | None) -> Span:
    first, last = item.optional("token_start", int), item.optional("token_end", int)
    if first is not None and last is not None:
        item.check_range(first, last, len(offsets), "tokens")
        start, end = offsets[first][0], offsets[last - 1][1]
        if item.optional("start", int) not in (None, start) or item.optional("end", int) not in (None, end):
            raise item.error(
                f"tokens [{first}, {last}) are characters [{start}, {end}), which the span's start and end "
                "contradict. Ends are exclusive."
            )
    else:
        start, end = item.get("start", int), item.get("end", int)
        item.check_range(start, end, len(text), "characters")
    if item.has("text") and item.get("text", str).split() != text[start:end].split():
        raise item.error(f"a span says {item.values['text']!r}, but its offsets give {text[start:end]!r}.")
    if first is None or last is None:
        start, end, first, last = _align(item, text, start, end, offsets)
    extra = {key: value for key, value in item.values.items() if key not in _SPAN_KEYS}
    label = untyped if untyped and not item.has("label") else item.label("label")
    return Span(start, end, first, last, text[start:end], label, item.optional("score", float), extra)


def _align(
    item: Fields, text: str, start: int, end: int, offsets: list[tuple[int, int]]
) -> tuple[int, int, int | None, int | None]:
    """Trims whitespace from a span given in characters, and finds its tokens if the record has any."""
    stretch = text[start:end]
    if not stretch.strip():
        raise item.error(f"the span [{start}, {end}) holds only whitespace.")
    start, end = end - len(stretch.lstrip()), start + len(stretch.rstrip())
    if not offsets:
        return start, end, None, None
    first, last = bisect_left(offsets, (start,)), bisect_left(offsets, (end,))
    if first >= last or (offsets[first][0], offsets[last - 1][1]) != (start, end):
        raise item.error(f'the span {text[start:end]!r} begins or ends inside one of "tokens".')
    return start, end, first, last
