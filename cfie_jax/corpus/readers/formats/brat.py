"""brat's standoff files: `x.txt` with `x.ann`, or for BioNLP with entities in `x.a1` and events in `x.a2`.

The task `ed` reads the events' triggers, `events` those and their arguments, and the other tasks the remaining spans.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.marks import Link, Mark, Marked
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import NESTED_EVENTS
from cfie_jax.corpus.text import existing
from cfie_jax.support.messages import CfieError

SUFFIXES = (".ann", ".a1", ".a2")
_SPAN = re.compile(r"(T\S*)\s+(\S+) +(\d{1,9} +\d{1,9}(?: *; *\d{1,9} +\d{1,9})*)(?:[\t ](.*))?", re.DOTALL)
_RELATION = re.compile(r"R\S*\s+(\S+) +(\S+):(\S+) +(\S+):(\S+)(?:\t.*)?\s*")
_EVENT = re.compile(r"(E\S*)\s+(\S+):(T\S*)(\s.*)?")
_NUMBERED_ROLE = re.compile(r"(.*\D)([2-9]|[1-9]\d+)")
_GROUP = re.compile(r"\*\s+(\S+)((?: +\S+){2,})\s*")
_UNUSED = re.compile(r"[AMN#]\S*\s.*")


def documents_at(path: Path) -> list[Path]:
    """Returns the first annotation file of each document that a folder, such a file or its `.txt` stands for."""
    if path.is_dir():
        found = (each.with_name(each.name.removesuffix(".gz")) for each in path.rglob("[!.]*"))
        return sorted({_first_of(each) for each in found if each.suffix.lower() in SUFFIXES})
    named = path.with_name(path.name.removesuffix(".gz")) if path.name.removesuffix(".gz") else path
    if named.suffix.lower() in SUFFIXES:
        return [_first_of(named)]
    twins = (named.with_suffix(suffix) for suffix in SUFFIXES if named.suffix.lower() == ".txt")
    return [twin for twin in twins if existing(twin)][:1]


def _first_of(file: Path) -> Path:
    return file.with_suffix(".a1") if file.suffix == ".a2" and existing(file.with_suffix(".a1")) else file


def _lines(source: Source) -> Iterator[tuple[Fields, str]]:
    """Yields the lines of a document's annotations, each after its place."""
    second = source.path.with_suffix(".a2")
    for file in [
        source.file,
        *([source.beside(second.name)] if source.name.suffix == ".a1" and existing(second) else []),
    ]:
        yield from ((Fields({}, f"{file.path}, line {number}"), line) for number, line in file.lines())


def read(source: Source) -> Iterator[Marked]:
    """Yields the one text of an `.ann` file."""
    if source.name.suffix not in SUFFIXES:
        raise CfieError(f"{source.path} is neither an .ann file nor a folder that has any.")
    with source.skipping():
        name = source.path.with_suffix(".TXT" if source.path.suffix == ".ANN" else ".txt").name
        text_file = source.beside(name, needed_for="the text")
        spans, links, events = _annotations(source)
        trigger_of = {name: trigger.key for name, trigger in events.items()}  # An event stands for its trigger.
        links = [Link(trigger_of.get(a, a), trigger_of.get(b, b), label, item) for a, b, label, item in links]
        hidden = set(trigger_of.values()) - {key for link in links if source.reads_links for key in link[:2]}
        marks = [mark for mark in spans.values() if mark.key not in hidden]
        if source.reads_triggers and source.survey("events", lambda files: any(map(_has_events, files))):
            marks, links = _with_arguments(source, spans, events) if source.reads_links else (list(events.values()), [])
        elif source.reads_triggers and not source.reads_links:
            source.note("there are no events (E lines), so every span was read as a trigger", "")
        if not spans and source.options.empty_texts == "ask" and not source.options.predicting:
            source.note("an .ann file has no spans", "")  # brat needs an .ann file before it shows a text.
        marked = Marked(Fields({}, str(source.path)), source.document, text_file.text(), marks, links, unsure=not spans)
        if source.reads_triggers and (nested := {events[link.second].label for link in links if link.second in events}):
            marked.extra[NESTED_EVENTS] = sorted(nested)
        yield marked


def _has_events(source: Source) -> bool:
    return any(_EVENT.fullmatch(line) for _, line in _lines(source))


def _with_arguments(
    source: Source, spans: Mapping[str, Mark], events: Mapping[str, Mark]
) -> tuple[list[Mark], list[Link]]:
    """Returns the triggers and their arguments, and a link for each role. An event stands for its trigger."""
    marks, links = {name: trigger._replace(key=name) for name, trigger in events.items()}, []
    for item, event, argument in _arguments(source):
        role, _, name = argument.rpartition(":")
        if not role or not name:
            raise item.error(f"an event's argument is written as Role:T1, not {argument[:60]!r}.")
        if name not in events and name not in spans:
            raise item.error(f"an event names the argument {name}, which is not there.")
        if name not in marks:
            marks[name] = spans[name]
        # brat writes a repeated role as Theme, Theme2, Theme3. Without a plain Arg, Arg2 is a role of its own.
        if (numbered := _NUMBERED_ROLE.fullmatch(role)) and numbered[1] in source.survey("roles", _roles):
            role = numbered[1]
        links.append(Link(event, name, role))
    return list(marks.values()), links


def _arguments(source: Source) -> Iterator[tuple[Fields, str, str]]:
    """Yields each argument of an E line as it is written, after the line's place and the event's id."""
    for item, line in _lines(source):
        if match := _EVENT.fullmatch(line):
            yield from ((item, match[1], argument) for argument in (match[4] or "").split())


def _roles(files: Sequence[Source]) -> set[str]:
    return {argument.rpartition(":")[0] for file in files for _, _, argument in _arguments(file)}


def _annotations(source: Source) -> tuple[dict[str, Mark], list[Link], dict[str, Mark]]:
    """Returns the spans, the relations, and each event's trigger with the event's type as its label."""
    spans: dict[str, Mark] = {}
    links, events = [], []
    for item, line in _lines(source):
        if match := _SPAN.fullmatch(line):
            if match[1] in spans:
                raise item.error(f"{match[1]} is defined twice. Give each span its own id.")
            parts = [(int(start), int(end)) for start, end in map(str.split, match[3].split(";"))]
            spans[match[1]] = Mark(parts, match[2], (match[4] or "").strip() or None, match[1], item)
        elif match := _RELATION.fullmatch(line):
            swapped = (match[2].lower(), match[4].lower()) == ("arg2", "arg1")
            links.append(Link(match[5 if swapped else 3], match[3 if swapped else 5], match[1], item))
        elif match := _EVENT.fullmatch(line):
            events.append((match, item))
        elif match := _GROUP.fullmatch(line):  # Such a relation holds both ways, between any two of its spans.
            links += [Link(a, b, match[1], item) for a, b in itertools.permutations(match[2].split()[:100], 2)]
        elif line.strip() and not _UNUSED.fullmatch(line):
            raise item.error(f"expected a line such as 'T1<tab>Type 4 9<tab>words', not {line[:60]!r}.")
    for match, item in events:
        if match[3] not in spans:
            raise item.error(f"an event names the trigger {match[3]}, which is not there.")
    return spans, links, {match[1]: spans[match[3]]._replace(label=match[2]) for match, _ in events}
