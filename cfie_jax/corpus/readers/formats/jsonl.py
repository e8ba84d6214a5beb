"""Our own format: a Record as a JSON object on each line."""

import dataclasses
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from cfie_jax.corpus.readers.columns import column_roles
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats.json_layouts import EVENT_KEYS, marked_text
from cfie_jax.corpus.readers.formats.json_spans import LABEL_KEYS
from cfie_jax.corpus.readers.formats.raw import annotation_in
from cfie_jax.corpus.readers.marks import trimmed
from cfie_jax.corpus.readers.objects import TEXT_KEYS
from cfie_jax.corpus.readers.offsets import file_units, usual_units
from cfie_jax.corpus.readers.signs import annotation_key
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import (
    RECORD_FORMAT,
    UNRELATED,
    UNTYPED,
    Record,
    Relation,
    Span,
    finds_spans,
    token_offsets,
)
from cfie_jax.support.messages import CfieError

_RECORD_KEYS = {each.name for each in dataclasses.fields(Record)} - {"extra", "relations"} | {"format"}
_RELATION_KEYS = ("relations", UNRELATED)
_SPAN_KEYS = {each.name for each in dataclasses.fields(Span)} - {"extra"}
_RELATION_NAME = re.compile(r"relation(?!ship$)|triple|^spos?(_|$)|^rels?$", re.IGNORECASE)


def has_spans(source: Source) -> bool:
    """Returns whether the objects have `spans` as we write them, and not another tool's under that name."""
    spans = source.first_items("spans")
    ours = all(isinstance(span, dict) and ("start" in span or "token_start" in span) for span in spans)
    has_args = any(isinstance(relation, dict) and "args" in relation for relation in source.first_items("relations"))
    others = ("type", "tag") if has_args else LABEL_KEYS  # Beside our relations, a span needs no label.
    renamed = ours and any("label" not in span and not span.keys().isdisjoint(others) for span in spans)
    is_list = any(item.key_of(["spans"], list) and (item.has("text") or item.has("tokens")) for item in source.sample)
    if not is_list or not ours or renamed or (not spans and source.first_items("ents")):
        return False
    # Beside tokens, other tools' `start` and `end` count those. Ours count characters, and then fit the tokens.
    doubtful = [item for item in source.sample if item.has("tokens") and item.values.get("spans")]
    if any("token_start" in span for span in spans):
        return True
    trial = source.quietly()
    if len(doubtful) < 1 + source.has("text"):
        texts = [] if doubtful else list(trial.each(marked_text, source.sample, keys=["spans"]))
        return not (usual_units(texts) or file_units(texts))
    for item in doubtful:
        with trial.skipping():
            _record(item, UNTYPED)
    return 2 * len(trial.report.faults) < len(doubtful)


def check_unannotated(source: Source) -> None:
    """Refuses objects that hold annotations in a layout that no reader knows, and those without a text."""
    items = [] if source.options.predicting else source.sample
    for item in items:
        if keys := [key] if (key := annotation_key(item)) else _flat_annotation(item):
            raise _unread(source, item, keys)
    check_relations_are_read(source)
    if seen := annotation_in([_plain_text(item) for item in items]):
        item = items[seen[0] - 1]
        raise _unread(source, item, [item.key_of(TEXT_KEYS, str) or "text"])
    if source.sample and not source.has("text") and not source.has("tokens"):
        item = source.sample[0]
        is_nested = any(isinstance(value, list | dict) for value in item.values.values())
        advice = _usual_layout(source) if is_nested and items else "Rename its key."
        raise item.error(f'a record needs "text" or "tokens", and this has {list(item.values)[:8]}. {advice}')


def check_relations_are_read(source: Source) -> None:
    """Refuses, for a task that reads relations, objects whose only relations are under a key that is not read."""
    has_events = source.reads_arguments and any(map(source.has, EVENT_KEYS))
    is_wanted = source.reads_links and not (source.options.predicting or has_events)
    for item in source.sample if is_wanted and not (source.has("relations") or source.has("relation_mentions")) else ():
        if keys := [key for key, value in item.values.items() if value and _RELATION_NAME.search(key)]:
            raise _unread(source, item, keys)


def _plain_text(item: Fields) -> str:
    return item.values[key] if (key := item.key_of(TEXT_KEYS, str)) else ""


def _flat_annotation(item: Fields) -> list[str]:
    """Returns the keys by which the object is one span or one pair of its text, as a table's row may be."""
    keys = {role: list(item.values)[at] for role, at in column_roles(list(item.values)).items()}
    text = _plain_text(item)
    match {role: item.values[key] for role, key in keys.items()}:
        case {"start": int(start), "end": int(end), "tag": str()} if 0 <= start < end <= len(text):
            return [keys["start"], keys["end"], keys["tag"]]
        case {"head": str(head), "tail": str(tail)} if all(
            each and each != text and each in text for each in (head, tail)
        ):
            return [keys["head"], keys["tail"]] if keys.keys() & {"tag", "relation"} else []
    return []


def _unread(source: Source, item: Fields, keys: list[str]) -> CfieError:
    names, values = ", ".join(f'"{key}"' for key in keys), ", ".join(str(item.values[key]) for key in keys)
    has_text = item.has("text") or item.has("tokens")
    return item.error(
        f"{names} hold{'s' * (len(keys) == 1)} annotations in a layout that is not read: {values[:100]}. "
        + _usual_layout(source)
        + " If they are not wanted, give --format records." * has_text
    )


def _usual_layout(source: Source) -> str:
    spans = 'Give each text an object with "text", and its spans under "entities" as [start, end, label].'
    if source.reads_arguments:
        return (
            'Give each text an object with "text" and "events". An event has "type", a "trigger" with "start" and '
            '"end", and "arguments", each with "start", "end" and "role".'
        )
    if source.reads_links:
        return f'{spans} List its "relations" as objects of "head" and "tail", two indices of those, and "label".'
    return f'{spans} Or give "tokens", and a tag for each under "tags".'


def read(source: Source, item: Fields) -> Iterator[Record]:
    """A record needs `text` or `tokens`. One without a `spans` key is unlabelled."""
    if source.options.predicting and item.values.get("text", "") is None and not item.has("tokens"):
        item = dataclasses.replace(item, values=item.values | {"text": ""})
    yield _with_relations(source, item) if source.reads_links else _record(item)


def with_arguments(item: Fields) -> Record:
    """Returns a table's row with the spans, and any pairs, that a relation model is to classify."""
    record = _record(item, UNTYPED)
    return dataclasses.replace(
        record, relations=[_relation(each, len(record.spans)) for each in item.objects("relations")], extra={}
    )


def _with_relations(source: Source, item: Fields) -> Record:
    """A span needs no label. A record that lists pairs, and gives none of them a label, is unlabelled."""
    record = _record(item, UNTYPED)
    relations = [_relation(given, len(record.spans)) for key in _RELATION_KEYS for given in item.objects(key)]
    has_label = {relation.label is not None for relation in relations}
    if len(has_label) > 1 and not finds_spans(source.task):
        raise item.error('some of its relations have a "label" and others have none.')
    labelled = record.labelled and source.is_labelled(item, True, "relations") and has_label != {False}
    extra = {key: value for key, value in record.extra.items() if key not in _RELATION_KEYS}
    return dataclasses.replace(record, relations=relations, labelled=labelled, extra=extra)


def _relation(item: Fields, spans: int) -> Relation:
    return Relation(
        args=item.check_arguments(item.items("args", int), spans),
        label=item.label("label") if item.has("label") else None,
        score=item.optional("score", float),
        extra={key: value for key, value in item.values.items() if key not in ("args", "label", "score")},
    )


def _record(item: Fields, untyped: str | None = None) -> Record:
    if (item.optional("format", int) or 1) > RECORD_FORMAT:
        raise item.error(f"this release reads records up to format {RECORD_FORMAT}. Upgrade cfie_jax.")
    if not item.has("text") and not item.has("tokens"):
        raise item.error(f'a record needs "text" or "tokens", and this has {list(item.values)[:8]}.')
    tokens = item.optional_items("tokens", str) or []
    text = item.get("text", str) if item.has("text") else " ".join(tokens)
    offsets = token_offsets(text, tokens) if tokens else []
    if offsets is None:
        raise item.error('"tokens" do not spell "text". Mend them, or leave one of the two out.')
    starts = item.optional_items("sentence_starts", int)
    if starts and starts != [0] and (starts[0] != 0 or any(a >= b for a, b in pairwise([*starts, len(tokens)]))):
        raise item.error('"sentence_starts" must be token positions that rise from 0.')
    spans = [_span(span, text, offsets, untyped) for span in item.objects("spans")]
    return Record(
        id=item.id,
        text=text,
        tokens=tokens,
        spans=spans,
        labelled=item.has("spans") and item.optional("labelled", bool) is not False,
        doc_id=item.name("doc_id"),
        sentence_starts=starts,
        pos=item.optional_items("pos", str, len(tokens)),
        entity_tags=item.optional_items("entity_tags", str, len(tokens)),
        heads=item.optional_items("heads", int, len(tokens)),
        deprels=item.optional_items("deprels", str, len(tokens)),
        parser=item.optional("parser", str),
        extra={key: value for key, value in item.values.items() if key not in _RECORD_KEYS},
    )


def _span(item: Fields, text: str, offsets: list[tuple[int, int]], untyped: str | None) -> Span:
    first, last = item.optional("token_start", int), item.optional("token_end", int)
    if first is not None and last is not None:
        item.exclusive_range(first, last, len(offsets))
        start, end = offsets[first][0], offsets[last - 1][1]
        if item.optional("start", int) not in (None, start) or item.optional("end", int) not in (None, end):
            raise item.error(
                f"tokens [{first}, {last}) are characters [{start}, {end}), which the span's start and end "
                "contradict. Ends are exclusive."
            )
    else:
        start, end = item.exclusive_range(item.get("start", int), item.get("end", int), len(text), "characters")
    if item.has("text") and item.get("text", str).split() != text[start:end].split():
        raise item.error(f"a span says {item.values['text']!r}, but its offsets give {text[start:end]!r}.")
    if first is None or last is None:
        if not (words := trimmed(text, start, end)):
            raise item.error(f"the span [{start}, {end}) holds only whitespace.")
        start, end = words
        first, last = _tokens_of(item, text, start, end, offsets) if offsets else (None, None)
    extra = {key: value for key, value in item.values.items() if key not in _SPAN_KEYS}
    label = item.label("label", untyped)
    return Span(start, end, first, last, text[start:end], label, item.optional("score", float), extra)


def _tokens_of(item: Fields, text: str, start: int, end: int, offsets: list[tuple[int, int]]) -> tuple[int, int]:
    first, last = bisect_left(offsets, (start,)), bisect_left(offsets, (end,))
    if first >= last or (offsets[first][0], offsets[last - 1][1]) != (start, end):
        raise item.error(f'the span {text[start:end]!r} begins or ends inside one of "tokens".')
    return first, last
