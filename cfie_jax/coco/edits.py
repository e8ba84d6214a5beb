"""A candidate is a few edits of an example. Applying them moves the spans and mends the tree."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from cfie_jax.coco.examples import Example
from cfie_jax.corpus.records import GRAPH, Record, Relation, token_offsets
from cfie_jax.syntax.trees import OUTSIDE, repair_record


class Word(NamedTuple):
    """`head` counts among the words of the same edit, and is None for a word that hangs from none of them."""

    text: str
    pos: str
    deprel: str = "dep"
    head: int | None = None


class Edit(NamedTuple):
    """Tokens [start, end) of one sentence give way to `words`, which may be none."""

    start: int
    end: int
    words: tuple[Word, ...]


class Candidate(NamedTuple):
    """`source` and `donor` are examples' numbers. `edits` are in the text's order, and do not overlap."""

    source: int
    donor: int | None
    label: str
    edits: tuple[Edit, ...]
    columns: dict[str, list[str]] | None = None
    """Columns that replace the edited record's."""


def transplant(source: Example, start: int, end: int, donor: Example, first: int, last: int) -> Edit:
    """The donor's tokens [first, last) in the place of [start, end). A sentence's capital stays where it was."""
    words = [
        Word(donor.record.tokens[at], donor.pos[at], donor.deprels[at], head - first if inner else None)
        for at, head in enumerate(donor.heads[first:last], first)
        for inner in [first <= head < last and head != at]
    ]
    text = words[0].text
    if first == donor.sentence_of(first)[0] and text.istitle() and text != "I" and not _is_name(words[0].pos):
        text = text.lower()
    if start == source.sentence_of(start)[0] and source.record.tokens[start][:1].isupper():
        text = text[:1].upper() + text[1:]
    return Edit(start, end, (words[0]._replace(text=text), *words[1:]))


def _is_name(tag: str) -> bool:
    return tag.startswith(("NNP", "PROPN"))


def apply(example: Example, edits: Sequence[Edit], label: str | None) -> Record:
    """The edited sentences, with the example's pair as their one relation. A span that an edit touches is dropped."""
    record, args = example.record, example.args
    for edit in reversed(edits):
        if not example.fixed.isdisjoint(range(edit.start, edit.end)):
            raise ValueError("an edit touches an argument")
        record, kept = _edited(record, edit)
        args = tuple(kept.index(index) for index in args)
    extra = {key: value for key, value in record.extra.items() if key != GRAPH}
    return dataclasses.replace(record, relations=[Relation(args, label)], labelled=label is not None, extra=extra)


def _edited(record: Record, edit: Edit) -> tuple[Record, list[int]]:
    start, end, words = edit
    shift = len(words) - (end - start)

    def spliced(column: Sequence[str] | None, new: Sequence[str]) -> list[str] | None:
        return None if column is None else [*column[:start], *new, *column[end:]]

    tokens = [*record.tokens[:start], *(word.text for word in words), *record.tokens[end:]]
    text = _spliced_text(record, edit)
    offsets = token_offsets(text, tokens)
    assert offsets is not None
    kept, spans = [], []
    for index, span in enumerate(record.spans):
        first, last = span.token_range
        if last <= start or end <= first:
            first, last = (first, last) if last <= start else (first + shift, last + shift)
            kept.append(index)
            place = {"start": offsets[first][0], "end": offsets[last - 1][1], "token_start": first, "token_end": last}
            spans.append(dataclasses.replace(span, **place))  # type: ignore[arg-type]
    starts = record.sentence_starts and sorted(
        {moved for at in record.sentence_starts if (moved := at + shift * (at >= end)) < len(tokens)}
    )
    heads, deprels = _grafted(record, edit)
    edited = dataclasses.replace(
        record,
        text=text,
        tokens=tokens,
        spans=spans,
        sentence_starts=starts,
        pos=spliced(record.pos, [word.pos for word in words]),
        entity_tags=spliced(record.entity_tags, ["O"] * len(words)),
        heads=heads,
        deprels=spliced(record.deprels, deprels),
    )
    return edited if len(words) == end - start == 1 else repair_record(edited), kept


def _spliced_text(record: Record, edit: Edit) -> str:
    """The text keeps its spacing. A space is added only where two words would run together."""
    offsets = token_offsets(record.text, record.tokens)
    assert offsets is not None
    text, after = record.text[: offsets[edit.start][0]], record.text[offsets[edit.end - 1][1] :]
    if not edit.words and not text[-1:].strip() and edit.end < len(offsets):
        after = record.text[offsets[edit.end][0] :]
    for part in (" ".join(word.text for word in edit.words), after):
        text += " " * (text[-1:].isalnum() and part[:1].isalnum()) + part
    return text


def _grafted(record: Record, edit: Edit) -> tuple[list[int], list[str]]:
    """All the heads, and the new words' deprels. Their first loose word takes the highest old word's place."""
    assert record.heads is not None
    old, (start, end, words) = record.heads, edit

    def depth(word: int) -> int:
        steps = 0
        while old[word] not in (word, OUTSIDE):
            word, steps = old[word], steps + 1
        return len(old) if old[word] == OUTSIDE else steps

    def outer(head: int) -> int:
        return head + len(words) - (end - start) if head >= end else head

    highest = min(range(start, end), key=depth)
    top = start + next((at for at, word in enumerate(words) if word.head is None), 0)
    above = top if old[highest] == highest else outer(old[highest])
    heir = top if words else above
    new = [
        above if at == top or above == OUTSIDE else top if word.head is None else start + word.head
        for at, word in enumerate(words, start)
    ]
    before, after = (
        [heir if start <= head < end else outer(head) for head in part] for part in (old[:start], old[end:])
    )
    inherited = record.deprels[highest] if record.deprels else "dep"
    return [*before, *new, *after], [inherited if at == top else word.deprel for at, word in enumerate(words, start)]
