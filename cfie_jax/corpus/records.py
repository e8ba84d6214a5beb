"""The Record: one text with its tokens, spans and syntax, and its form as a JSON object."""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any

from cfie_jax.support.files import PathLike, atomic_write
from cfie_jax.support.messages import CONTROLS

RECORD_FORMAT = 1
"""A line without a `format` key has format 1."""

COLUMNS = ("pos", "entity_tags", "heads", "deprels")
"""The fields of a Record that hold one value per token."""

GRAPH = "semantic_edges"
"""The key, among a Record's `extra`, of its semantic graph: pairs of token positions."""

UNRELATED = "unrelated"
"""The key under which `convert` lists the pairs that have no relation."""

NESTED_EVENTS = "nested_events"
"""The key, among a Record's `extra`, of the types of its events that are other events' arguments."""

INVISIBLE = "\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
JOINERS = "\u200c\u200d"
"""Like white space, these may stand between a record's tokens."""
AS_SPACES = dict.fromkeys(map(ord, INVISIBLE + JOINERS), " ")

_LINE_ENDS = re.compile("[\x85\u2028\u2029\ud800-\udfff]")

UNTYPED = "ENTITY"
"""The label of an argument that has no type in its file."""


@dataclass(frozen=True, slots=True)
class Span:
    """A labelled stretch of a record's text. Ends are exclusive.

    Attributes:
        start: the first character, counted in code points from 0.
        end: the character after the last.
        token_start: the first token, or None while the record has no tokens.
        token_end: the token after the last, or None.
        text: `record.text[start:end]`.
        label: its type, such as `PER`.
        score: on a prediction, the chance that it is right.
        extra: any other keys that its file gave it.

    Example:
        >>> Span(start=0, end=3, token_start=0, token_end=1, text="Ada", label="PER").token_range
        (0, 1)
    """

    start: int
    end: int
    token_start: int | None
    token_end: int | None
    text: str
    label: str
    score: float | None = None
    extra: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def token_range(self) -> tuple[int, int]:
        """`(token_start, token_end)`. Raises ValueError if the record has no tokens yet."""
        if self.token_start is None or self.token_end is None:
            raise ValueError("the span's record has no tokens yet")
        return self.token_start, self.token_end

    def to_json(self) -> dict[str, Any]:
        return _set_fields(self) | self.extra


@dataclass(frozen=True, slots=True)
class Relation:
    """A relation between two or three of a record's spans.

    Attributes:
        args: the arguments in their order, as indices of `record.spans`.
        label: the relation's type, or None for a pair that is to be classified.
        score: on a prediction, the chance that it is right.
        extra: any other keys that its file gave it.

    Example:
        >>> Relation(args=(0, 1), label="works_for").to_json()
        {'args': [0, 1], 'label': 'works_for'}
    """

    args: tuple[int, ...]
    label: str | None = None
    score: float | None = None
    extra: dict[str, Any] = field(default_factory=dict, hash=False)

    def to_json(self) -> dict[str, Any]:
        return _set_fields(self) | self.extra


@dataclass(frozen=True, slots=True)
class Record:
    """One sentence or document, with its spans, relations and syntax.

    Attributes:
        id: its name in its file, or else its number there.
        text: the text that the spans' offsets count in.
        tokens: the words, which spell the text apart from white space and invisible characters. Empty for text that
            has not been split yet.
        spans: the entities, triggers or arguments.
        labelled: False for text that nobody annotated, which is left out of training and scoring.
        doc_id: its document. Records of one document stay in one split.
        sentence_starts: the first token of each sentence, where there are several.
        pos: each token's part of speech.
        entity_tags: each token's entity type according to the parser. It is a feature, never the gold.
        heads: each token's head, as a token position. A root points at itself, and -1 means none.
        deprels: each token's dependency label.
        parser: where the tree came from.
        extra: any other keys that its file gave it.
        relations: the relations between its spans.

    Example:
        >>> record = Record("1", "Ada left.", spans=[Span(0, 3, None, None, "Ada", "PER")])
        >>> [(span.text, span.label) for span in record.spans]
        [('Ada', 'PER')]
    """

    id: str
    text: str
    tokens: Sequence[str] = ()
    spans: Sequence[Span] = ()
    labelled: bool = True
    doc_id: str | None = None
    sentence_starts: Sequence[int] | None = None
    pos: Sequence[str] | None = None
    entity_tags: Sequence[str] | None = None
    heads: Sequence[int] | None = None
    deprels: Sequence[str] | None = None
    parser: str | None = None
    extra: dict[str, Any] = field(default_factory=dict, hash=False)
    relations: Sequence[Relation] = ()

    def sentences(self) -> list[tuple[int, int]]:
        """Returns the token range of each sentence."""
        starts = list(self.sentence_starts or [0]) if self.tokens else []
        return list(zip(starts, [*starts[1:], len(self.tokens)], strict=False))

    def to_json(self) -> dict[str, Any]:
        value = _set_fields(self) | {"spans": [span.to_json() for span in self.spans]}
        if self.labelled:
            del value["labelled"]
        return value | {"relations": [relation.to_json() for relation in self.relations]} | self.extra


def is_generated(record: Record) -> bool:
    return "generator" in record.extra and "source" in record.extra


def without_syntax(record: Record, graph: bool = False) -> Record:
    """Returns the record without its tree and tags, and with `graph` also without its graph."""
    extra = {key: value for key, value in record.extra.items() if key != GRAPH} if graph else record.extra
    if (record.heads, record.deprels, record.pos, record.entity_tags, extra) == (None, None, None, None, record.extra):
        return record
    return replace(record, pos=None, entity_tags=None, heads=None, deprels=None, extra=extra)


def _set_fields(item: Span | Relation | Record) -> dict[str, Any]:
    names, values = _fields_but_extra(type(item))  # type: ignore[arg-type]
    pairs = zip(names, values(item), strict=False)
    return {name: list(value) if type(value) is tuple else value for name, value in pairs if value is not None}


@functools.cache
def _fields_but_extra(kind: type) -> tuple[list[str], attrgetter]:
    names = [each.name for each in fields(kind) if each.name != "extra"]
    return names, attrgetter(*names)


def token_offsets(text: str, tokens: Sequence[str]) -> list[tuple[int, int]] | None:
    """Returns where each token stands in the text, or None if the text is not these tokens and whitespace."""
    offsets, position = [], 0
    for token in tokens:
        while not text.startswith(token, position):
            if position >= len(text) or not (text[position].isspace() or ord(text[position]) in AS_SPACES):
                return None
            position += 1
        offsets.append((position, position + len(token)))
        position += len(token)
    return None if text[position:].translate(AS_SPACES).strip() else offsets


def fits_tokens(record: Record, span: Span) -> bool:
    """Returns whether the span is all of its tokens, and so one that a tagger can find."""
    words = "".join(record.tokens[slice(*span.token_range)])
    return len("".join(words.split())) <= len("".join(record.text[span.start : span.end].split()))


def spans_on_tokens(
    text: str, tokens: Sequence[str], found: Iterable[tuple[int, int, str, float | None]]
) -> list[Span]:
    """Returns spans in text order, from `(token_start, token_end, label, score)`."""
    ordered = sorted(found, key=lambda span: span[:3])
    offsets = token_offsets(text, tokens) if ordered else []
    if offsets is None:
        raise ValueError("the tokens do not spell the text")
    spans = []
    for first, last, label, score in ordered:
        start, end = offsets[first][0], offsets[last - 1][1]
        spans.append(Span(start, end, first, last, text[start:end], label, score))
    return spans


def from_tokens(
    id: str,
    tokens: Sequence[str],
    spans: Iterable[tuple[int, int, str]] = (),
    text: str | None = None,
    **others: Any,
) -> Record:
    """Returns a record made from tokens and `(token_start, token_end, label)`.

    Its text is the tokens joined by spaces, unless `text` is given and they spell it.
    """
    if text is None or token_offsets(text, tokens) is None:
        text = " ".join(tokens)
    found = spans_on_tokens(text, tokens, ((*span, None) for span in spans))
    return Record(id, text, list(map(sys.intern, tokens)), found, **others)  # A corpus holds each word once.


def from_relations(
    id: str,
    tokens: Sequence[str],
    relations: Iterable[tuple[Sequence[tuple[int, int, str]], str | None]],
    spans: Iterable[tuple[int, int, str]] = (),
    **others: Any,
) -> Record:
    """Returns a record made from `(arguments, label)`, with spans as `from_tokens` takes them. Repeats count once."""
    distinct = list(dict.fromkeys((tuple(arguments), label) for arguments, label in relations))
    ordered = sorted({*spans, *(argument for arguments, _ in distinct for argument in arguments)})
    index = {span: number for number, span in enumerate(ordered)}
    found = [Relation(tuple(index[each] for each in arguments), label) for arguments, label in distinct]
    others.setdefault("labelled", all(each.label for each in found))
    return from_tokens(id, tokens, ordered, relations=found, **others)


def finds_spans(task: str) -> bool:
    """Returns whether a model for the task finds spans in a text. One for `re` is given them."""
    return task != "re"


def finds_links(task: str) -> bool:
    """Returns whether a model for the task links spans: by a relation, or as an event's trigger and argument."""
    return task in ("re", "joint", "events")


def layers_of(task: str) -> list[str]:
    """Returns the fields of a Record whose labels a model for the task learns."""
    return ["spans"] * (task not in ("re", "parser")) + ["relations"] * finds_links(task)


def layer_name(layer: str, task: str) -> str:
    """Returns what messages call a task's `spans` or `relations`."""
    return "roles" if (layer, task) == ("relations", "events") else layer


def labels_in(record: Record, layer: str) -> list[str]:
    """Returns the labels of the record's `spans` or `relations`."""
    return [each.label for each in getattr(record, layer) if each.label]


def labels_of(record: Record, task: str) -> list[str]:
    """Returns the labels that a model for the task would learn from the record."""
    return [label for layer in layers_of(task) for label in labels_in(record, layer)]


def json_lines(records: Iterable[Record], for_terminal: bool = False) -> Iterator[bytes]:
    return (json_line(record.to_json(), for_terminal) for record in records)


def json_line(value: Any, for_terminal: bool = False, default: Callable[[Any], Any] | None = None) -> bytes:
    """Returns a line of UTF-8. Characters that some tools take for line ends or commands are escaped."""
    line = _encoder(default)(value)
    if for_terminal or not line.isascii():
        line = (CONTROLS if for_terminal else _LINE_ENDS).sub(lambda match: f"\\u{ord(match[0]):04x}", line)
    return line.encode() + b"\n"


@functools.cache
def _encoder(default: Callable[[Any], Any] | None) -> Callable[[Any], str]:
    return json.JSONEncoder(ensure_ascii=False, check_circular=False, default=default).encode


def write_records(path: PathLike, records: Iterable[Record]) -> None:
    with atomic_write(path) as stream:
        stream.writelines(json_lines(records))
