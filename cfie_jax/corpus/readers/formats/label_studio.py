"""Label Studio's exports: JSON, and JSON-MIN. Predictions are never gold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.marks import UNLABELLED_RELATION, Link, Mark, Marked, metadata, stored_words
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED
from cfie_jax.support.messages import CfieError

_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_REMARKS = ("choices", "textarea", "rating", "number")
"""Results that may repeat a span's offsets, and give it no label."""
_SEVERAL = "of several annotations the ground truth, or else the latest, was taken"
_NONE = "a task has no annotation that was submitted, and counts as unlabelled"
_OURS = ("reason", "record_id", "doc_id")
"""What `suggest` writes beside a text."""

ByText = Mapping[str, list[Mark]]
"""A task's marks, by the key of the text that they lie in."""


def is_json(source: Source) -> bool:
    has_data = any(isinstance(item.values.get("data"), dict) for item in source.sample)
    return has_data and not source.has("text") and not source.has("tokens")


def is_min(source: Source) -> bool:
    return source.has("annotation_id") or any(
        holds_spans(value) for item in source.sample for value in item.values.values()
    )


def read_json(source: Source, item: Fields) -> Iterator[Marked]:
    """Yields each of a task's texts that the project annotates."""
    done = _submitted(item)
    if len(done) != 1 and (done or item.has(item.first("annotations", "completions"))):
        source.note(_SEVERAL if done else _NONE, f"record {item.id}")
    results = _latest(done).objects("result") if done else []
    related = [each for each in results if each.values.get("type") == "relation" and source.reads_links]
    links = [link for result in related for link in _links(result, item.id, source)]
    known = source.once("texts", lambda: _annotated_keys(source, _task_marks))
    yield from _texts(source, item, item.get("data", dict), _task_marks(source, item), known, links, bool(done))


def _submitted(item: Fields) -> list[Fields]:
    annotations = item.objects(item.first("annotations", "completions"))
    return [each for each in annotations if not (each.values.get("was_cancelled") or each.values.get("skipped"))]


def _task_marks(source: Source, item: Fields) -> ByText:
    done, by_target = _submitted(item), defaultdict[str | None, list[Mark]](list)
    for result in _latest(done).objects("result") if done else []:
        if result.name("type") not in (*_REMARKS, "relation") and "start" in (result.optional("value", dict) or ()):
            by_target[result.name("to_name")] += _marks(result.inner("value"), result.name("id"), item.id, source)
    return _by_text(item, item.get("data", dict), by_target)


def _row_marks(source: Source, row: Fields) -> ByText:
    keys = [key for key, value in row.values.items() if holds_spans(value)]
    lists = {key: [mark for value in row.objects(key) for mark in _marks(value, None, row.id, source)] for key in keys}
    return _by_text(row, _row_data(row), lists)


def _row_data(row: Fields) -> dict[str, Any]:
    return {
        key: value for key, value in row.values.items() if key not in (*_BOOKKEEPING, "id") and not holds_spans(value)
    }


def _by_text(item: Fields, data: dict[str, Any], by_target: Mapping[Any, list[Mark]]) -> ByText:
    by_text = defaultdict[str, list[Mark]](list)
    for target, marks in by_target.items():
        by_text[_text_key(item, data, target, marks)] += marks
    return by_text


def _annotated_keys(
    source: Source, marks_of: Callable[[Source, Fields], ByText], items: Iterable[Fields] | None = None
) -> set[str]:
    """Returns the keys of the texts in which any of the items, by default the file's first, has spans."""
    return set(source.quietly().each(marks_of, source.sample if items is None else items))


def _texts(
    source: Source,
    item: Fields,
    data: dict[str, Any],
    marks: ByText,
    known: set[str],
    links: list[Link],
    labelled: bool,
    unsure: bool = False,
) -> Iterator[Marked]:
    """Yields a task's text. If the project annotates several, such as a subject and a body, they make a document."""
    keys = [key for key, text in data.items() if key in marks or (key in known and isinstance(text, str) and text)]
    keys = keys or [_text_key(item, data, None, [])]
    is_one = len(known.union(keys)) == 1
    name, document = item.id, data.get("doc_id") or item.name("doc_id") or (None if is_one else item.id)
    homes = {mark.key: key for key in keys for mark in marks.get(key, ())}
    across = [link for link in links if len({homes[end] for end in link[:2] if end in homes}) > 1]
    if across:
        source.note("a relation between two texts of a task was left out", f"record {name}")
    for key in keys:
        own = [link for link in links if link not in across and homes.get(link.first, keys[0]) == key]
        where, extra = Fields({"doc_id": document}, item.where), metadata(data, keys)
        yield Marked(
            where, name if is_one else f"{name}:{key}", data[key], marks.get(key, []), own, labelled, extra, unsure
        )


def _latest(annotations: Sequence[Fields]) -> Fields:
    def standing(each: Fields) -> tuple[bool, str]:
        return bool(each.values.get("ground_truth")), each.name("updated_at") or each.name("created_at") or ""

    return max(reversed(annotations), key=standing)


def _marks(value: Fields, key: str | None, name: str, source: Source) -> list[Mark]:
    if value.has("startOffset"):
        raise value.error("its spans are on HTML or on paragraphs. Only those on plain text can be read.")
    if value.has("taxonomy"):
        paths = (Fields({"taxonomy": each}, value.where) for each in value.items("taxonomy", list))
        labels = ["/".join(each.items("taxonomy", str)) for each in paths]
    else:
        labels = value.optional_items("labels", str) or []
    labels = [label.strip() for label in labels if label.strip()]
    if not labels:
        source.note(f"a span without a label got the label {UNTYPED}", f"record {name}")
    parts = [(value.get("start", int), value.get("end", int))]
    return [Mark(parts, label, value.optional("text", str), key) for label in labels or [UNTYPED]]


def _links(result: Fields, name: str, source: Source) -> list[Link]:
    ends = (result.name("from_id"), result.name("to_id"))
    orders = {"right": [ends], "left": [ends[::-1]], "bi": [ends, ends[::-1]]}
    direction = result.optional("direction", str) or "right"
    if direction not in orders:
        raise result.error(f"a relation's direction must be right, left or bi, not {direction[:20]!r}.")
    labels = [label.strip() for label in result.optional_items("labels", str) or () if label.strip()]
    if not labels:
        source.note(f"a relation without a label got the label {UNLABELLED_RELATION}", f"record {name}")
    return [Link(*order, label) for order in orders[direction] for label in labels or [UNLABELLED_RELATION]]


def _text_key(item: Fields, data: dict[str, Any], target: str | None, marks: Sequence[Mark]) -> str:
    """Returns the key of the marks' text: the one that has their words, is their target, or is the longest."""
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    if not texts:
        raise item.error("the task has no text.")
    stored = [(slice(*mark.parts[0]), stored_words(mark.text)) for mark in marks if mark.text]

    def standing(key: str) -> tuple[int, ...]:
        in_place = all(texts[key][place].split() == words for place, words in stored)
        anywhere = all(word in texts[key] for _, words in stored for word in words)
        return in_place, anywhere, key == target, key == "text", key not in _OURS, len(texts[key])

    key = max(texts, key=standing)
    address = texts[key].startswith(("http://", "https://", "s3://", "gs://", "/data/")) and " " not in texts[key]
    if address and any(mark.text is None or mark.text not in texts[key] for mark in marks):
        raise item.error(f'"{key}" holds an address, not the text. Put the text there, and import the tasks again.')
    return key


def read_min(source: Source, rows: Iterable[Fields] | None = None) -> Iterator[Marked]:
    """Reads JSON-MIN, or the `rows` of its CSV. A task has a row for each annotation, so all are held in memory."""
    if source.reads_links and not source.options.predicting:
        raise CfieError(
            f"{source.path} is Label Studio's JSON-MIN or CSV, which holds no relations. Export it as JSON."
        )
    rows = list(source.objects() if rows is None else rows)
    tasks: dict[str, list[Fields]] = {}
    for row in rows:
        tasks.setdefault(row.id, []).append(row)
    knows_annotators = any(row.has("annotation_id") or row.has("annotator") for row in rows)
    known = _annotated_keys(source, _row_marks, rows)
    for name, annotations in tasks.items():
        with source.skipping():
            marks = _row_marks(source, item := _latest(annotations))
            done = bool(marks) or item.has("annotation_id") or item.has("annotator") or not knows_annotators
            if len(annotations) > 1 or not done:
                source.note(_SEVERAL if done else _NONE, f"record {name}")
            labelled = done and not source.reads_links
            yield from _texts(source, item, _row_data(item), marks, known, [], labelled, not knows_annotators)


def holds_spans(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(each, dict) and "start" in each and not each.keys().isdisjoint(("labels", "taxonomy"))
        for each in value
    )
