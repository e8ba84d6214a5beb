"""Edits that replace tokens of an example. Applying them moves the spans and repairs the tree."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cfie_jax.augmentation.examples import Example
from cfie_jax.corpus.records import GRAPH, Record, Relation, token_offsets
from cfie_jax.syntax.trees import OUTSIDE, repair_record


class Word(NamedTuple):
    """A word to insert. `head` is an index into the same edit's words, or None if its head is not among them."""

    text: str
    pos: str
    deprel: str = "dep"
    head: int | None = None


class Edit(NamedTuple):
    """Replaces tokens [start, end) of one sentence by `words`. With no words it is a deletion."""

    start: int
    end: int
    words: tuple[Word, ...]


class Candidate(NamedTuple):
    """A proposed counterfactual. `source` and `donor` are examples' numbers; `edits` are sorted and disjoint."""

    source: int
    donor: int | None
    label: str
    edits: tuple[Edit, ...]
    columns: dict[str, list[str]] | None = None
    """Columns that replace the edited record's."""
    record: Record | None = None
    """The finished record, if the generator builds it. The edits then only describe it, and may be insertions."""
    copy: int = 0
    """Which of its source's records this is a candidate for."""


def is_name(tag: str) -> bool:
    """Returns whether the POS tag is a proper noun's, in the Penn, universal, German or Chinese tag set."""
    return tag.startswith(("NNP", "PROPN")) or tag in ("NE", "NR")


def in_mid_sentence(word: str, tag: str, in_use: Collection[str]) -> str:
    """Returns a sentence's first word in lower case, if that form is `in_use` and the word is not tagged as a name."""
    return word.lower() if word.istitle() and word != "I" and word.lower() in in_use and not is_name(tag) else word


def transplant(source: Example, start: int, end: int, donor: Example, first: int, last: int) -> Edit:
    """Returns the edit that puts the donor's tokens [first, last) in place of [start, end), with fitting capitals."""
    words = []
    for at, head in enumerate(donor.heads[first:last], first):
        inner_head = head - first if first <= head < last and head != at else None
        words.append(Word(donor.record.tokens[at], donor.pos[at], donor.deprels[at], inner_head))
    text = words[0].text
    if first == donor.sentence_of(first)[0]:
        text = in_mid_sentence(text, words[0].pos, donor.lowered)
    if start == source.sentence_of(start)[0] and source.record.tokens[start][:1].isupper():
        text = text[:1].upper() + text[1:]
    return Edit(start, end, (words[0]._replace(text=text), *words[1:]))


def apply(example: Example, edits: Sequence[Edit], label: str | None) -> Record:
    """Returns the edited record, with the example's pair as its one relation. A span that is edited is dropped."""
    record, args = example.record, example.args
    for edit in reversed(edits):
        if not example.fixed.isdisjoint(range(edit.start, edit.end)):
            raise ValueError("an edit touches an argument")
        record, kept = _edited(record, edit)
        args = tuple(kept.index(index) for index in args)
    return with_pair(record, example, args, label)


def with_pair(record: Record, source: Example, args: Sequence[int], label: str | None) -> Record:
    """Returns a record that was made from `source`, with that one's id and document, and with one relation."""
    return dataclasses.replace(
        record,
        id=source.record.id,
        doc_id=source.record.doc_id,
        relations=[Relation(tuple(args), label)],
        labelled=label is not None,
        extra={key: value for key, value in source.record.extra.items() if key != GRAPH},
    )


def _edited(record: Record, edit: Edit) -> tuple[Record, list[int]]:
    """Returns the record after one edit, and the old indices of the spans that it keeps."""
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
    """Returns the edited text with its spacing kept."""
    offsets = token_offsets(record.text, record.tokens)
    assert offsets is not None
    text, after = record.text[: offsets[edit.start][0]], record.text[offsets[edit.end - 1][1] :]
    if not edit.words and not text[-1:].strip() and edit.end < len(offsets):
        after = record.text[offsets[edit.end][0] :]
    return joined(text, " ".join(word.text for word in edit.words), after)


def joined(text: str, *parts: str) -> str:
    """Joins texts, and adds a space only where two words would run together."""
    for part in parts:
        text += f" {part}" if text[-1:].isalnum() and part[:1].isalnum() else part
    return text


def _grafted(record: Record, edit: Edit) -> tuple[list[int], list[str]]:
    """Returns all the heads after an edit, and the new words' deprels.

    The first new word without a head takes the place in the tree of the replaced word that was nearest the root.
    """
    assert record.heads is not None
    old, (start, end, words) = record.heads, edit

    def depth(word: int) -> int:
        steps = 0
        while old[word] not in (word, OUTSIDE):
            word, steps = old[word], steps + 1
        return len(old) if old[word] == OUTSIDE else steps

    def shifted(head: int) -> int:
        return head + len(words) - (end - start) if head >= end else head

    highest = min(range(start, end), key=depth)
    top = start + next((at for at, word in enumerate(words) if word.head is None), 0)
    top_head = top if old[highest] == highest else shifted(old[highest])
    new_head = top if words else top_head
    new = [
        top_head if at == top or top_head == OUTSIDE else top if word.head is None else start + word.head
        for at, word in enumerate(words, start)
    ]
    before, after = (
        [new_head if start <= head < end else shifted(head) for head in part] for part in (old[:start], old[end:])
    )
    inherited = record.deprels[highest] if record.deprels else "dep"
    return [*before, *new, *after], [inherited if at == top else word.deprel for at, word in enumerate(words, start)]
