"""Label Studio's exports: JSON, and JSON-MIN. Predictions are never gold."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cfie_jax.corpus.inputs.fields import Fields
from cfie_jax.corpus.inputs.source import Source
from cfie_jax.corpus.readers.marks import UNLABELLED_RELATION, Link, Mark, Marked, metadata, stored_words
from cfie_jax.corpus.records import UNTYPED
from cfie_jax.support.messages import CfieError

_BOOKKEEPING = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_REMARKS = ("choices", "textarea", "rating", "number")
"""Results that may repeat a span's offsets, and give it no label."""
_SEVERAL = "of several annotations the ground truth, or else the latest, was taken"
_NONE = "a task has no annotation that was submitted, and counts as unlabelled"


def is_json(source: Source) -> bool:
    has_data = any(isinstance(item.values.get("data"), dict) for item in source.sample)
    return has_data and not source.has("text") and not source.has("tokens")


def is_min(source: Source) -> bool:
    return source.has("annotation_id") or any(
        holds_spans(value) for item in source.sample for value in item.values.values()
    )


def read_json(source: Source, item: Fields) -> Iterator[Marked]:
    name, key = item.id, item.first("annotations", "completions")
    done = [each for each in item.objects(key) if not (each.values.get("was_cancelled") or each.values.get("skipped"))]
    if len(done) != 1 and (done or item.has(key)):
        source.note(_SEVERAL if done else _NONE, f"record {name}")
    results = _latest(done).objects("result") if done else []
    marks, links = [], []
    for result in results:
        if result.values.get("type") == "relation":
            links += _links(result, name, source) if source.reads_links else []
        elif result.name("type") not in _REMARKS and "start" in (result.optional("value", dict) or ()):
            marks += _marks(result.inner("value"), result.name("id"), name, source)
    data = item.get("data", dict)
    key = _text_key(item, data, [result.name("to_name") for result in results], marks)
    yield Marked(item, name, data[key], marks, links, bool(done), metadata(data, [key]))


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


def _text_key(item: Fields, data: dict[str, Any], targets: Sequence[str | None], marks: Sequence[Mark]) -> str:
    """Returns the key of the text: the one that holds the spans' words, is their target, or is the longest."""
    words = [word for mark in marks for word in stored_words(mark.text or "")]
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    if not texts:
        raise item.error("the task has no text.")
    key = max(
        texts,
        key=lambda key: (all(each in texts[key] for each in words), key in targets, key == "text", len(texts[key])),
    )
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
    for name, annotations in tasks.items():
        with source.skipping():
            item = _latest(annotations)
            keys = [key for key, value in item.values.items() if holds_spans(value)]
            marks = [mark for key in keys for value in item.objects(key) for mark in _marks(value, None, name, source)]
            done = bool(marks) or item.has("annotation_id") or item.has("annotator") or not knows_annotators
            if len(annotations) > 1 or not done:
                source.note(_SEVERAL if done else _NONE, f"record {name}")
            data = {key: value for key, value in item.values.items() if key not in (*keys, *_BOOKKEEPING, "id")}
            key, labelled = _text_key(item, data, [], marks), done and not source.reads_links
            yield Marked(item, name, data[key], marks, [], labelled, metadata(data, [key]), not knows_annotators)


def holds_spans(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(each, dict) and "start" in each and not each.keys().isdisjoint(("labels", "taxonomy"))
        for each in value
    )
