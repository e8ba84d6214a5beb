"""Spans as annotation tools give them: offsets into a text, whose unit `offsets.py` finds out."""

import dataclasses
import itertools
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cfie_jax.corpus.readers.empty_texts import UNSURE
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.set_aside import NOTE, with_overlaps_back
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import INVISIBLE, Record, Relation, Span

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


def stored_words(stored: str) -> list[str]:
    """Returns the words of a span's text. Label Studio stores a line break as a backslash and an n."""
    return stored.replace("\\n", " ").split()


def trimmed(text: str, start: int, end: int) -> tuple[int, int] | None:
    """Returns the range without its outer white space and invisible characters, or None if it holds nothing else."""
    stretch = text[start:end]
    stretch = stretch if stretch.isascii() else re.sub(f"[{INVISIBLE}]", " ", stretch)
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
    record = Record(
        marked.id,
        text,
        spans=[Span(start, end, None, None, text[start:end], label) for start, end, label in order],
        labelled=marked.labelled,
        doc_id=marked.item.name("doc_id") or None,
        sentence_starts=[0] if marked.is_one_sentence else None,
        extra=marked.extra | ({UNSURE: True} if marked.unsure and marked.labelled and not marked.marks else {}),
        relations=list(relations.values()),
    )
    return with_overlaps_back(record, marked.item, source.reads_links) if NOTE in record.extra else record
