"""Objects with a text or tokens and a list of spans, all under their usual names. A layout is a row of LAYOUTS."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats import json_rewrites as rewrites
from cfie_jax.corpus.readers.formats.json_links import events_of, links_of
from cfie_jax.corpus.readers.formats.json_spans import (
    CHARACTERS,
    EXCLUSIVE,
    INCLUSIVE,
    SPAN_KEYS,
    Offsets,
    has_offsets,
    has_tokens,
    marks_of,
    offsets_in,
    span_lists,
    text_of,
    tokens_of,
)
from cfie_jax.corpus.readers.marks import Marked, metadata
from cfie_jax.corpus.readers.objects import TEXT_KEYS
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Pair, typed
from cfie_jax.corpus.records import Record, from_relations, from_tokens
from cfie_jax.support.messages import CfieError

Rewrite = Callable[[Source, Fields], Iterable[Fields]]
_TRIGGER_KEYS = ("triggers", "events", "event_mentions", "event_triggers", "event_list")


def _dygiepp_sentences(source: Source, document: Fields) -> Iterator[Fields]:
    """Yields a document's sentences, each with the number of tokens `before` it."""
    name, sentences, before = document.name("doc_key") or document.number, document.items("sentences", list), 0
    lists = {key: document.optional_items(key, list, len(sentences)) for key in ("ner", "relations", "events")}
    for index, tokens in enumerate(sentences):
        values = {"id": f"{name}:{index}", "doc_id": name, "tokens": tokens, "before": before}
        yield Fields(values | {key: lists[index] for key, lists in lists.items() if lists}, document.where)
        before += len(tokens)


def _phee_sentence(source: Source, item: Fields) -> Iterator[Fields]:
    """Yields the sentence with its document, which its id names, and with the events of one trigger joined."""
    triggers: dict[str, list[Any]] = {}
    for event in item.items("event", list):
        triggers.setdefault(str(event[:1]), event[:1]).extend(event[1:])
    added = {"doc_id": item.id.rpartition("_")[0] or None, "before": item.optional("s_start", int)}
    yield Fields(item.values | added | {"event": list(triggers.values())}, item.where, item.number)


@dataclass(frozen=True)
class Layout:
    """Where a layout keeps its parts. Where there are several keys, the first that a file has is used."""

    known_by: tuple[str, ...]
    """The keys that tell it from other layouts."""
    offsets: tuple[Offsets, ...]
    """What the offsets may count. Of several, the one that fits most spans is taken, and on a tie the first."""
    spans: tuple[str, ...] = ()
    triggers: str | None = None
    relations: str | None = None
    id: tuple[str, ...] = ("id",)
    document: str | None = None
    text: str | None = None
    """The text that the tokens spell."""
    sentences: Rewrite | None = None
    """Splits or rearranges an object that is not simply a sentence."""
    joins_lists: bool = False
    """Whether the spans under all of the keys are read, and not only those under the first."""
    shown_by: Callable[[Source], object] | None = None
    """For a layout that `sentences` rewrites as a whole: what tells it, besides its keys."""

    def matches(self, source: Source) -> bool:
        """Returns whether the file has the layout's keys, its text or tokens, and a list of spans."""
        if self.shown_by:
            return source.has(*self.known_by) and bool(self.shown_by(source))
        keys = [*self.spans, *filter(None, [self.triggers])]
        keys += _TRIGGER_KEYS if source.reads_arguments and not self.known_by else ()
        given = [value for item in source.sample for key in keys for value in span_lists(item, key)]
        lists = [value for value in given if isinstance(value, list)]
        if "sentences" in self.known_by:
            has_words = bool(source.first_items("sentences")) and not (source.has("text") or source.has("tokens"))
        elif has_tokens(source):
            has_words = self.offsets != (CHARACTERS,)
        else:
            has_words = CHARACTERS in self.offsets and any(item.key_of(TEXT_KEYS, str) for item in source.sample)
        has_spans = any(items and has_offsets(items[0]) for items in lists)
        is_named = bool(set(self.known_by) - {"tokens"}) or (bool(lists) and bool(self.known_by or self.joins_lists))
        return source.has(*self.known_by) and has_words and (has_spans or (is_named and not any(lists)))


def _rewritten(
    keys: str, rewrite: Rewrite, shown_by: Callable[[Source], object], offsets: Offsets = CHARACTERS
) -> Layout:
    return Layout((*keys.split(),), (offsets,), ("entities",), None, "relations", sentences=rewrite, shown_by=shown_by)


def _lists(key: str, inner: str) -> Callable[[Source], bool]:
    """Returns a test of whether the objects under a key have an inner key."""
    return lambda source: any(isinstance(each, dict) and inner in each for each in source.first_items(key))


def _has_dict(key: str) -> Callable[[Source], bool]:
    return lambda source: any(item.key_of([key], dict) for item in source.sample)


LAYOUTS = {
    "bioc": _rewritten("passages", rewrites.bioc, _lists("passages", "infons")),
    "pubannotation": _rewritten("text denotations", rewrites.pubannotation, lambda _: True),
    "argilla": _rewritten("fields responses", rewrites.argilla, _has_dict("responses")),
    "dataturks": _rewritten("content annotation", rewrites.dataturks, _lists("annotation", "points")),
    "medcattrainer": _rewritten("projects", rewrites.medcattrainer, _lists("projects", "documents")),
    "ubiai": _rewritten("document tokens", rewrites.ubiai, _lists("tokens", "entityLabel")),
    "docred": _rewritten("sents vertexSet", rewrites.docred, lambda _: True, EXCLUSIVE),
    "fewrel": _rewritten("", rewrites.fewrel, rewrites.is_fewrel, EXCLUSIVE),
    "phee": Layout(("sentence", "event"), (INCLUSIVE,), (), "event", document="doc_id", sentences=_phee_sentence),
    "crossre": Layout(("sentence", "ner"), (INCLUSIVE,), ("ner",), relations="relations", id=("doc_key",)),
    "spert": Layout(
        ("tokens", "entities"), (EXCLUSIVE, INCLUSIVE, CHARACTERS), ("entities",), None, "relations", document="orig_id"
    ),
    "gliner": Layout(("tokenized_text",), (INCLUSIVE, EXCLUSIVE), ("ner",)),
    "oneie": Layout(
        ("tokens",), (EXCLUSIVE,), ("entity_mentions",), "event_mentions", "relation_mentions",
        ("sent_id", "wnd_id", "id"), "doc_id", "sentence",
    ),
    "ace_nlpcl": Layout(
        ("golden-event-mentions",), (EXCLUSIVE,), ("golden-entity-mentions",), "golden-event-mentions",
        id=(), text="sentence",
    ),
    "ace_dygiepp": Layout(
        ("sentences",), (INCLUSIVE,), ("ner",), "events", "relations", document="doc_id", sentences=_dygiepp_sentences
    ),
    "maven_sentences": Layout(("tokens", "events"), (EXCLUSIVE,), ("events",), "events"),
    "doccano": Layout((), (CHARACTERS,), ("entities", "label", "labels", "spans"), None, "relations", joins_lists=True),
    "json": Layout((), (CHARACTERS, EXCLUSIVE, INCLUSIVE), SPAN_KEYS, None, "relations", ("id",), "doc_id", "text"),
}  # fmt: skip


EVENT_KEYS = {*_TRIGGER_KEYS, *(layout.triggers for layout in LAYOUTS.values() if layout.triggers)}
"""The keys under which any layout lists events."""


def read_layout(layout: Layout, source: Source) -> Iterator[Record | Marked]:
    if layout.shown_by:
        return _read_rewritten(layout, source)
    keys = _span_keys(layout, source)
    offsets = source.survey(("offsets", layout), lambda files: offsets_in(layout.offsets, keys, files))
    if offsets not in (CHARACTERS, layout.offsets[0]):
        source.report.note(f"the offsets were taken to count {offsets}", f'"{keys[0]}"')
    if offsets == CHARACTERS and _are_events(source, keys[0]):
        return source.each(_marked_events, layout=layout, key=keys[0])
    if offsets == CHARACTERS:
        return source.each(marked_text, keys=keys)
    return source.each(_records, layout=layout, key=keys[0], offsets=offsets)


def _read_rewritten(layout: Layout, source: Source) -> Iterator[Record | Marked]:
    """An object that holds many texts is unusable only where it cannot be taken apart."""
    assert layout.sentences is not None
    items = source.each(layout.sentences)
    if layout.offsets == (CHARACTERS,):
        return source.each(marked_text, items, keys=layout.spans)
    return source.each(lambda source, item: [_record(source, item, layout, "entities", EXCLUSIVE)], items)


def _are_events(source: Source, key: str) -> bool:
    """Returns whether what is under the key is read as events with arguments, and not as plain spans."""
    return source.reads_arguments and key in EVENT_KEYS


def _span_keys(layout: Layout, source: Source) -> Sequence[str]:
    """Returns the keys of the spans that the task reads."""
    if source.reads_triggers and not (layout.triggers or source.options.predicting):
        for key in sorted(_TRIGGER_KEYS, key=lambda key: source.reads_arguments and key.endswith("triggers")):
            if any(isinstance(first, list | dict) for peer in source.peers[:200] for first in peer.first_items(key)):
                return [key]
    wanted = (layout.triggers,) if layout.triggers and (source.reads_triggers or not layout.spans) else layout.spans
    if layout.joins_lists:
        return wanted
    filled = [key for key in wanted if any(isinstance(first, list | dict) for first in source.first_items(key))]
    present = filled or [key for key in wanted if source.has(key)]
    other, task = (layout.spans, "ner") if source.reads_triggers else ((layout.triggers or "",), "ed")
    lacks = not present or (source.task == "ner" and not layout.spans)
    if lacks and source.first_items(*other) and not source.options.predicting:
        raise CfieError(f'{source.path} has "{other[0]}", and nothing for the task {source.task}. Use the task {task}.')
    return (present or wanted)[:1]


def marked_text(source: Source, item: Fields, keys: Sequence[str]) -> Iterator[Marked]:
    """Yields a text with its spans in characters."""
    # A project that also classifies whole texts lists those classes as plain names.
    lists = [key for key in keys if _may_be_spans(key, item.values.get(key))]
    spans = marks_of(source, item, lists)
    marks = [span._replace(key=index) for index, span in enumerate(spans)]
    labelled = bool(lists) and source.is_labelled(item, True, "relations")
    links = list(links_of(source, item, lists, "relations", spans)) if labelled and source.reads_links else []
    if not lists:
        source.note("a text has no list of spans, and counts as unlabelled", f"record {item.id}")
    extra = metadata(item.values, [item.key_of(TEXT_KEYS, str) or "text", *lists])
    yield Marked(item, item.id, text_of(item), marks, links, labelled, extra, unsure=True)


def _marked_events(source: Source, item: Fields, layout: Layout, key: str) -> Iterator[Marked]:
    """Yields a text with its triggers and arguments in characters."""
    marks, links = events_of(source, item, key, layout.spans)
    extra = metadata(item.values, [item.key_of(TEXT_KEYS, str) or "text", key, *layout.spans])
    yield Marked(item, item.id, text_of(item), marks, links, extra=extra)


def _may_be_spans(key: str, value: Any) -> bool:
    if isinstance(value, list):
        return not value or not all(isinstance(item, str) for item in value)
    return key == "spans" and isinstance(value, dict)


def _records(source: Source, item: Fields, layout: Layout, key: str, offsets: Offsets) -> Iterator[Record]:
    for sentence in layout.sentences(source, item) if layout.sentences else [item]:
        yield _record(source, sentence, layout, key, offsets)


def _record(source: Source, item: Fields, layout: Layout, key: str, offsets: Offsets) -> Record:
    """Returns a sentence whose spans count tokens. A relation is an object that names spans, or a list of positions."""
    tokens, before = tokens_of(item), item.optional("before", int) or 0

    def token_range(start: int, end: int) -> tuple[int, int]:
        if offsets == INCLUSIVE:
            return item.inclusive_range(start - before, end - before, len(tokens))
        return item.exclusive_range(start, end, len(tokens))

    def pair(relation: Any) -> Pair:
        match relation:
            case [int(start), int(end), int(other_start), int(other_end), str(label), *_] if label.strip():
                return (token_range(start, end), token_range(other_start, other_end)), label.strip()
        raise item.error(f"a relation must be [first, last, first, last, label], not {str(relation)[:60]}.")

    are_events = _are_events(source, key)
    given, roles = events_of(source, item, key, layout.spans) if are_events else (marks_of(source, item, [key]), [])
    spans = [(*token_range(*span.parts[0]), span.label) for span in given]
    name = next(filter(None, map(item.name, layout.id)), str(item.number))
    fields: dict[str, Any] = {
        "text": item.values.get(layout.text) if layout.text and item.key_of([layout.text], str) else None,
        "doc_id": item.name(layout.document) if layout.document else None,
        "labelled": source.has_anywhere(key)
        if are_events
        else source.is_labelled(item, item.has(key), layout.relations),
    }
    if layout.shown_by:
        fields["sentence_starts"] = item.values.get("sentence_starts")
    if are_events:
        return from_relations(name, tokens, [([spans[a], spans[b]], role) for a, b, role, _ in roles], spans, **fields)
    if not layout.relations or (key not in layout.spans and not source.reads_links):
        return from_tokens(name, tokens, spans, **fields)
    listed = item.optional(layout.relations, list) or []
    if listed and isinstance(listed[0], dict):
        links = links_of(source, item, [key], layout.relations, given)
        relations = [([spans[a], spans[b]], label) for a, b, label, _ in links]
        return from_relations(name, tokens, relations, spans, **fields)
    return from_relations(name, tokens, typed(map(pair, listed), reversed(spans)), spans, **fields)
