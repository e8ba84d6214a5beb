"""Suggestions as Records, and as files for Label Studio and doccano. No reader takes a guess in them for gold."""

import dataclasses
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cfie_jax.corpus.readers.set_aside import NOTE, with_overlaps_aside
from cfie_jax.corpus.records import COLUMNS, Record
from cfie_jax.suggesting.doubts import Doubt
from cfie_jax.suggesting.labels import Labels
from cfie_jax.support.messages import warn

_TOOLS_KEYS = ("answer", "annotation_id", "annotator", "data", "label", "labels", "entities", "guesses", "record_id")
"""Keys that an annotation tool or its reader would take for its own."""


class Suggestion(NamedTuple):
    given: Record
    """The text as the input had it."""
    guessed: Record
    """The model's prediction for it."""
    reason: str
    doubts: Sequence[Doubt] = ()
    """If there are any, the given annotations are to be checked. Otherwise the text is to be annotated."""

    @property
    def notes(self) -> dict[str, Any]:
        """The reason, after the input's other keys that hold a plain value."""
        extra = self.given.extra.items()
        plain = {key: value for key, value in extra if _is_plain(value) and key not in _TOOLS_KEYS}
        return plain | ({"doc_id": self.given.doc_id} if self.given.doc_id else {}) | {"reason": self.reason}


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def as_record(suggestion: Suggestion) -> Record:
    """A text to check keeps its annotations. One to annotate has the guesses, and is marked as unlabelled."""
    given, guessed, reason, doubts = suggestion
    if doubts:
        added = {"reason": reason, "doubts": [doubt.to_json() for doubt in doubts]}
        return dataclasses.replace(given, extra=given.extra | added)
    syntax: dict[str, Any] = {
        name: getattr(given, name) if given.tokens == guessed.tokens else None for name in COLUMNS
    }
    return dataclasses.replace(guessed, labelled=False, parser=given.parser, extra=suggestion.notes, **syntax)


def label_studio_file(suggestions: Sequence[Suggestion]) -> Iterator[bytes]:
    """Yields a JSON array of tasks, for Label Studio's templates that name the text `text` and the labels `label`.

    Its queue skips a task that has an annotation. So one to check has the user's own as its prediction.
    """
    tasks = [
        {
            "data": {"text": each.given.text, "record_id": each.given.id} | each.notes,
            "predictions": [{"model_version": "cfie", "result": _results(each.given if each.doubts else each.guessed)}],
        }
        for each in suggestions
    ]
    yield b"[\n" + ",\n".join(map(json.dumps, tasks)).encode() + b"\n]\n"


def _results(record: Record) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = []
    for index, span in enumerate(record.spans):
        value = {"start": span.start, "end": span.end, "text": span.text, "labels": [span.label]}
        region = {"id": f"s{index}", "from_name": "label", "to_name": "text", "type": "labels", "value": value}
        results.append(region | ({} if span.score is None else {"score": span.score}))
    for link in record.relations:
        ends = {"from_id": f"s{link.args[0]}", "to_id": f"s{link.args[1]}", "direction": "right"}
        results.append({"type": "relation", **ends, "labels": [link.label] if link.label else []})
    return results


def doccano_file(suggestions: Sequence[Suggestion], labels: Labels, task: str) -> Iterator[bytes]:
    """Yields JSON Lines for a project of sequence labelling, with relations if the task has links.

    doccano would export an imported guess as an annotation, even if nobody had looked at it. So the guesses are
    only a note, which it shows beside the text. It refuses a file whose rows have different keys.
    """
    numbers, flat = itertools.count(1), [with_overlaps_aside(each.given) for each in suggestions]
    blank = dict.fromkeys((key for each in suggestions for key in each.notes), "")
    if overlapping := sum(bool(note) for _, note in flat):
        warn(
            f"{overlapping} text(s) have overlapping spans, which doccano may drop. The shorter ones are kept in the "
            f"note {NOTE}, and come back with its export. To edit them too, use --to label_studio."
        )
    for each, (given, note) in zip(suggestions, flat, strict=True):
        guesses = "; ".join(map(str, labels.items(each.guessed)))
        line: dict[str, Any] = {"id": given.id, "text": given.text} | blank | each.notes | {"guesses": guesses}
        line |= {NOTE: note} if overlapping else {}
        ids = [next(numbers) for _ in given.spans]
        spans = [[_utf16(given.text, span.start), _utf16(given.text, span.end), span.label] for span in given.spans]
        if task in ("ner", "ed"):
            line["label"] = spans if each.doubts else None
        else:
            keys = ("id", "start_offset", "end_offset", "label")
            entities = [dict(zip(keys, (number, *span), strict=True)) for number, span in zip(ids, spans, strict=True)]
            links = [
                {"id": next(numbers), "from_id": ids[link.args[0]], "to_id": ids[link.args[1]], "type": link.label}
                for link in given.relations
            ]
            line["entities"] = entities if each.doubts or (task == "re" and entities) else None
            line["relations"] = links if each.doubts else None
        yield json.dumps(line).encode() + b"\n"


def _utf16(text: str, offset: int) -> int:
    """Returns an offset in the units that doccano's editor counts."""
    return offset + sum(char > "\uffff" for char in text[:offset])
