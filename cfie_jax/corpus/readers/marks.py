"""Spans as annotation tools give them: offsets into a text, in a unit that has to be found out."""

import contextlib
import dataclasses
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cfie_jax.corpus.inputs.empty_texts import UNSURE
from cfie_jax.corpus.inputs.fields import Fields
from cfie_jax.corpus.inputs.source import Source
from cfie_jax.corpus.records import Record, Relation, Span
from cfie_jax.support.messages import CfieError

UNLABELLED_RELATION = "RELATED"

_RESERVED = {each.name for each in dataclasses.fields(Record)} | {"format", "unrelated"}


class Mark(NamedTuple):
    """A span as a tool gives it. `key` is what links call it, and `text` what the tool stored of its words."""

    parts: Sequence[tuple[int, int]]
    label: str
    text: str | None = None
    key: Hashable = None
    item: Fields | None = None
    """Where it stands, if that is not where its text does."""


class Link(NamedTuple):
    """A relation between two marks, by their keys."""

    first: Any
    second: Any
    label: str | None
    item: Fields | None = None


@dataclass
class Marked:
    """A text with its marks and links, as a tool gives it."""

    item: Fields
    id: str
    text: str
    marks: list[Mark] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    labelled: bool = True
    extra: dict[str, Any] = field(default_factory=dict)
    unsure: bool = False
    """Whether, without marks, it may as well be a text that nobody opened."""
    is_one_sentence: bool = False


def metadata(values: dict[str, Any], used: Iterable[str]) -> dict[str, Any]:
    """Returns the keys to keep in a Record's `extra`."""
    taken = _RESERVED.union(used)
    return {key: value for key, value in values.items() if key not in taken}


def _utf16(text: str) -> list[int]:
    return [1 + (char > "\uffff") for char in text]


def _joined_line_ends(text: str, widths: list[int] | None = None) -> list[int]:
    widths = widths or [1] * len(text)
    for match in re.finditer("\r\n", text):
        widths[match.start() + 1] = 0
    return widths


def _graphemes(text: str) -> list[int]:
    import regex

    return [int(not at) for cluster in regex.findall(r"\X", text) for at in range(len(cluster))]


_UNITS: dict[str, Callable[[str], list[int]]] = {
    "UTF-16 units": _utf16,
    "CRLF as one character": _joined_line_ends,
    "UTF-16 units, with CRLF as one": lambda text: _joined_line_ends(text, _utf16(text)),
    "grapheme clusters": _graphemes,
}
"""Other ways to count than code points: how many units each character of a text takes."""
_CODE_POINTS = "code points"
_SHIFTS = {"a byte-order mark too": (-1, -1), "up to a span's last character": (0, 1)}
"""Ways to count that only a span's stored text can show: what to add to its start and its end."""


def located(source: Source, marked: Marked, all_texts: Callable[[list[Source]], Iterable[Marked]]) -> Record:
    """Returns the text as a record, with its offsets in code points.

    A unit must give the stored span texts. Of those that do, the one that fits the words best is taken. Where a
    record leaves that open, the whole input decides, and then code points.
    """
    readings = _readings(marked)
    misfits = _misfits(marked.text, readings)
    best = [unit for unit in readings if misfits[unit] == min(misfits.values())]
    usual = source.survey("units", lambda files: usual_units(all_texts(files))) if len(best) > 1 else set()
    unit = next((unit for unit in best if unit in usual), best[0])
    if unit != _CODE_POINTS:
        source.note(f"offsets that count {unit} were converted", f"record {marked.id}")
    return as_record(source, marked, readings[unit])


def usual_units(texts: Iterable[Marked]) -> set[str]:
    """Returns the units that fit better than code points in more texts than they fit worse."""
    lead: Counter[str] = Counter()
    for marked in texts:
        with contextlib.suppress(CfieError):
            misfits = _misfits(marked.text, _readings(marked))
            plain = misfits.get(_CODE_POINTS, 1 << 30)
            lead.update({unit: (misfit < plain) - (misfit > plain) for unit, misfit in misfits.items()})
    return {unit for unit in lead if lead[unit] > 0}


def _misfits(text: str, readings: dict[str, list[Mark]]) -> dict[str, int]:
    return {unit: sum(edge_misfit(text, mark) for mark in marks) for unit, marks in readings.items()}


def _readings(marked: Marked) -> dict[str, list[Mark]]:
    """Returns the marks in code points, under each unit that is possible and differs from those before it."""
    text, given = marked.text, marked.marks
    readings, stored = {_CODE_POINTS: given}, any(mark.text is not None for mark in given)
    unfit = next((mark for mark in given if not _fits(text, mark)), None)
    if not given or (stored and not unfit):
        return readings
    for unit, widths_of in _UNITS.items() if not text.isascii() or "\r\n" in text else ():
        at = {offset: place for place, offset in enumerate(itertools.accumulate(widths_of(text), initial=0))}
        marks = [mark._replace(parts=[(at.get(a, -1), at.get(b, -1)) for a, b in mark.parts]) for mark in given]
        if marks not in readings.values():
            readings[unit] = marks
    for unit, (left, right) in _SHIFTS.items() if stored else ():
        readings[unit] = [mark._replace(parts=[(a + left, b + right) for a, b in mark.parts]) for mark in given]
    possible = {unit: marks for unit, marks in readings.items() if all(_fits(text, mark) for mark in marks)}
    if unfit and not possible:
        item = unfit.item or marked.item
        for start, end in unfit.parts:
            item.exclusive_range(start, end, len(text), "characters")
        raise item.error(
            f"a span says {str(unfit.text)[:60]!r}, but its offsets give {_stretch(text, unfit)[:60]!r}. "
            "If the text was edited after it was labelled, label it again."
        )
    return possible


def _stretch(text: str, mark: Mark) -> str:
    return " ".join(text[start:end] for start, end in mark.parts)


def stored_words(stored: str) -> list[str]:
    """Returns the words of a span's text. Label Studio stores a line break as a backslash and an n."""
    return stored.replace("\\n", " ").split()


def _fits(text: str, mark: Mark) -> bool:
    is_inside = all(0 <= start < end <= len(text) for start, end in mark.parts)
    return is_inside and (mark.text is None or stored_words(mark.text) == stored_words(_stretch(text, mark)))


def edge_misfit(text: str, mark: Mark) -> int:
    """Returns how badly a span's edges fit: 2 for one inside a word, and 1 for one that takes in a space."""

    def in_word(at: int) -> bool:
        return 0 <= at < len(text) and (text[at].isalnum() or unicodedata.category(text[at])[0] == "M")

    inside = sum(in_word(at - 1) and in_word(at) for part in mark.parts for at in part)
    return 2 * inside + sum(text[start].isspace() + text[end - 1].isspace() for start, end in mark.parts)


def trimmed(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Returns the range without its outer whitespace, or None if it holds nothing else."""
    stretch = text[start:end]
    return (end - len(stretch.lstrip()), start + len(stretch.rstrip())) if stretch.strip() else None


def as_record(source: Source, marked: Marked, marks: Iterable[Mark]) -> Record:
    """Returns the text as a record, given its marks in code points."""
    text, name, kept = marked.text, f"record {marked.id}", set()
    places: dict[Hashable, tuple[int, int, str] | None] = {}
    for mark in marks:
        parts = sorted(mark.parts)
        if any(text[end:start].strip() for (_, end), (start, _) in itertools.pairwise(parts)):
            source.note("a span in several pieces became one that covers them", name)
        if words := trimmed(text, parts[0][0], max(end for _, end in parts)):
            kept.add((*words, mark.label))
        else:
            source.note("a span of whitespace alone was left out", name)
        places.setdefault(mark.key, (*words, mark.label) if words else None)
    order = {place: index for index, place in enumerate(sorted(kept))}
    relations = {}
    for link in marked.links if source.reads_links else ():
        if missing := [key for key in link[:2] if key is None or key not in places]:
            raise (link.item or marked.item).error(f"a relation names the span {missing[0]}, which is not there.")
        first, second = places[link.first], places[link.second]
        if first and second:
            relations[first, second, link.label] = Relation((order[first], order[second]), link.label)
        else:
            source.note("a relation of such a span was left out", name)
    return Record(
        marked.id,
        text,
        spans=[Span(start, end, None, None, text[start:end], label) for start, end, label in order],
        labelled=marked.labelled,
        doc_id=marked.item.name("doc_id"),
        sentence_starts=[0] if marked.is_one_sentence else None,
        extra=marked.extra | ({UNSURE: True} if marked.unsure and marked.labelled and not marked.marks else {}),
        relations=list(relations.values()),
    )
