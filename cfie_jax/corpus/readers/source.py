"""A Source: one file of an input, with the user's options and a place to report faults."""

import contextlib
import copy
import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from cfie_jax.config.schema import DataConfig, EmptyTexts, TaskName
from cfie_jax.corpus.readers import objects
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.signs import annotation_key
from cfie_jax.corpus.readers.tags import TagOptions
from cfie_jax.corpus.records import finds_links, finds_spans
from cfie_jax.corpus.text import TextFile, existing
from cfie_jax.support.messages import CfieError, warn

MOST_UNUSABLE = 0.01
"""The share of an input's records that may be skipped."""
_SAMPLED_OBJECTS, _SAMPLED_CHARACTERS, _PLACES_SHOWN = 200, 100_000, 5

T = TypeVar("T")


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. `cfie_jax.read` describes the choices."""

    task: TaskName = "ner"
    format: str | None = None
    encoding: str | None = None
    tags: TagOptions = field(default_factory=TagOptions)
    empty_texts: EmptyTexts = "ask"
    predicting: bool = False
    """Whether the input is read for its text, so that it need hold no labels for the task."""
    lists_faults: bool = False
    """Whether each skipped record gets a warning of its own."""
    merges_conflicts: bool = False
    """Whether rows that disagree on a pair's label become one pair with both, as for a run of an earlier release."""

    @classmethod
    def of(cls, task: TaskName, data: DataConfig) -> "ReadOptions":
        return cls(task, data.format, data.encoding, TagOptions(data.tag_mode, data.labels), data.empty_texts)


class Report:
    """What was skipped or mended in one input. It is told at the end, with one warning for each kind."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.counts: Counter[str] = Counter()
        self.places: dict[str, list[str]] = defaultdict(list)

    def note(self, what: str, place: str) -> None:
        self.counts[what] += 1
        if len(self.places[what]) <= _PLACES_SHOWN and place not in self.places[what]:
            self.places[what].append(place)

    def tell(self, path: Path, kept: int, lists_faults: bool) -> None:
        """Gives the warnings, or raises the first fault if too many records have one."""
        skipped, total = len(self.faults), kept + len(self.faults)
        for fault in self.faults if lists_faults else ():
            warn(f"unusable: {fault}")
        if skipped > MOST_UNUSABLE * total:
            share = f" {skipped:,} of {total:,} records are unusable, which is over {MOST_UNUSABLE:.0%}." * (total > 1)
            raise CfieError(self.faults[0] + share + " `cfie check` lists them." * (skipped > 1 and not lists_faults))
        for what, count in self.counts.items():
            warn(f"{path}: {what}, {count:,} time(s): {_listed(self.places[what])}.")
        if skipped:
            places = [fault.removeprefix(str(path)).lstrip(",/ ").partition(": ")[0] for fault in self.faults]
            warn(f"{path}: skipped {skipped:,} unusable record(s) of {total:,}: {_listed(places)}. {self.faults[0]}")


def _listed(places: Sequence[str]) -> str:
    return ", ".join(places[:_PLACES_SHOWN]) + " and others" * (len(places) > _PLACES_SHOWN)


class Source:
    """One file of an input. A reader may go over it several times, so that it need not hold it in memory."""

    def __init__(self, file: TextFile, options: ReadOptions, report: Report | None = None) -> None:
        self.file, self.path, self.options, self.task = file, file.path, options, options.task
        self.report = report or Report()
        self.name = Path(self.path.name.lower().removesuffix(".gz"))
        self.document = self.path.name.removesuffix(".gz").rpartition(".")[0] or self.path.name
        """Its name without the suffix, and in a folder, with the subfolders."""
        self.peers = [self]
        """The files of its folder that have its format. They are surveyed together."""
        self._found: dict[Any, Any] = {}

    @property
    def reads_links(self) -> bool:
        """Whether the task needs relations, or the arguments of events."""
        return finds_links(self.task)

    @property
    def reads_triggers(self) -> bool:
        """Whether the task needs the events of a file that has both events and entities."""
        return self.task in ("ed", "events")

    @property
    def reads_arguments(self) -> bool:
        """Whether the task needs those events' arguments too."""
        return self.reads_triggers and self.reads_links

    def is_labelled(self, item: Fields, has_spans: bool, links: str | None) -> bool:
        """Returns whether the object is annotated for the task. `links` is the key of its relations, if any.

        Where spans and links are learnt together, one with spans may lack that key, if another object has it.
        """
        if not self.reads_links:
            return has_spans
        if not links or not finds_spans(self.task):
            return item.has(links or "")
        return bool(item.values.get(links)) or (has_spans and (item.has(links) or self.has_anywhere(links)))

    def has_anywhere(self, key: str) -> bool:
        """Returns whether any object of the file, or of its peers, has the key."""
        return self.survey(
            ("key", key), lambda files: any(item.has(key) for file in files if file.syntax for item in file.objects())
        )

    def note(self, what: str, place: str) -> None:
        """Reports something that was mended or left out at a place such as "line 3"."""
        self.report.note(what, f"{self.document} {place}".strip() if len(self.peers) > 1 or not place else place)

    def skip(self, fault: CfieError) -> None:
        self.report.faults.append(str(fault))

    @contextlib.contextmanager
    def skipping(self) -> Iterator[None]:
        """A CfieError in this block makes one record unusable, and not the whole file."""
        try:
            yield
        except CfieError as fault:
            self.skip(fault)

    def each(self, build: Callable[..., Iterable[T]], items: Iterable[Any] | None = None, **given: Any) -> Iterator[T]:
        """Yields what `build(self, item, **given)` yields for each object, or other item, that is usable as a whole."""
        for item in self.objects() if items is None else items:
            with self.skipping():
                yield from list(build(self, item, **given))

    def error(self, line: int, problem: str) -> CfieError:
        return CfieError(f"{self.path}, line {line}: {problem}")

    def quietly(self) -> "Source":
        """Returns the same file for a further pass, whose faults and notes are not reported again."""
        twin = copy.copy(self)
        twin.report = Report()
        return twin

    def once(self, key: Any, find: Callable[[], T]) -> T:
        """Returns what `find` says about this file. It runs once for each `key`, however many passes there are."""
        if key not in self._found:
            self._found[key] = find()
        return self._found[key]

    def survey(self, key: Any, measure: Callable[[list["Source"]], T]) -> T:
        """As `once`, for what `measure` finds in a quiet pass over the file and its peers."""
        return self.peers[0].once(key, lambda: measure([peer.quietly() for peer in self.peers]))

    def beside(self, name: str, needed_for: str | None = None) -> TextFile:
        """Returns another file of its folder. It must exist if it is needed for something."""
        if needed_for and not existing(self.path.with_name(name)):
            raise CfieError(f"{self.path} needs {name} beside it, for {needed_for}.")
        return self.once(name, lambda: TextFile(self.path.with_name(name), self.options.encoding))

    @functools.cached_property
    def magic(self) -> bytes:
        """The first bytes."""
        with self.file.open() as stream:
            return stream.read(4096)

    @property
    def is_empty(self) -> bool:
        return len(self.magic) < 4096 and not self.magic.strip(b" \t\r\n\0\xef\xbb\xbf\xff\xfe")

    @functools.cached_property
    def head(self) -> list[str]:
        """The first lines. A Parquet file has none."""
        if self.magic.startswith(objects.PARQUET_MAGIC):
            return []
        with self.file.open_text(newline=None) as stream:
            lines = stream.read(_SAMPLED_CHARACTERS).split("\n")
            return lines[:-1] if len(lines) > 1 and stream.read(1) else lines

    @functools.cached_property
    def syntax(self) -> Callable[[TextFile], objects.Values] | None:
        """The parser of the file's objects, or None if it does not look like a file of objects."""
        opening = "".join("".join(self.head)[:2000].split())
        if not self.head:
            return objects.parquet_values
        if opening.startswith("{'") or re.match(r"""\(['"].*['"], ?[\[{].*[\]}]\),?\s*$""", self.head[0]):
            return objects.literal_values
        if re.match(r"\[.*\]\s*\n\[", "\n".join(self.head[:2])) and re.match(r'\[\[?\{?"', opening):
            return functools.partial(objects.json_values, has_arrays=False)
        is_named = self.name.suffix in (".json", ".jsonl", ".ndjson")
        return objects.json_values if is_named or re.match(r'\[*\{"|\[\[+"|\[".*",\{"', opening) else None

    def objects(self) -> Iterator[Fields]:
        """Yields the records among the file's values."""
        values = (self.syntax or objects.json_values)(self.file)
        items = ((line, item, item is value) for line, value in values for item in objects.unwrapped(value))
        for number, (line, item, is_whole) in enumerate(items, 1):
            name = item.get("id") if isinstance(item, dict) else None
            place = f"line {line}" if line and is_whole else f"record {name if isinstance(name, str | int) else number}"
            where = f"{self.path}, {place[:80]}"
            if isinstance(item, dict):
                yield Fields(item, where, number)
            elif isinstance(item, CfieError):
                self.skip(item)
            else:
                self.skip(CfieError(f"{where}: {str(item)[:60]} is no JSON object."))

    @functools.cached_property
    def sample(self) -> list[Fields]:
        """The first objects and, if those hold no annotations, the first that do."""
        rest = self.quietly().objects() if self.syntax else iter(())
        first = list(itertools.islice(rest, _SAMPLED_OBJECTS))
        if any(map(annotation_key, first)):
            return first
        return first + list(itertools.islice(filter(annotation_key, rest), _SAMPLED_OBJECTS))

    def has(self, *keys: str) -> bool:
        """Returns whether each of the keys is in some object of the sample."""
        return all(any(key in item.values for item in self.sample) for key in keys)

    def first_items(self, *keys: str) -> list[Any]:
        """Returns the first item of each list that the sample has under one of the keys."""
        lists = (item.values.get(key) for item in self.sample for key in keys)
        return [items[0] for items in lists if isinstance(items, list) and items]
