"""Putting a stretch of one parsed record into another, with its spacing, tags, spans and tree."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from cfie_jax.augmentation.edits import Edit, Word, in_mid_sentence, joined
from cfie_jax.corpus.records import COLUMNS, Record, Span, token_offsets
from cfie_jax.syntax.trees import OUTSIDE, repair_record


class Stretch(NamedTuple):
    """Tokens [start, end) of a parsed record: at least one, all in one sentence."""

    record: Record
    start: int
    end: int

    @property
    def tokens(self) -> Sequence[str]:
        return self.record.tokens[self.start : self.end]

    @property
    def top(self) -> int:
        """The word that links the stretch to the rest of the tree: the last whose head is not another of its words."""
        heads, words = self.record.heads or (), range(self.start, self.end)
        tops = [word for word in words if heads[word] == word or heads[word] not in words]
        return max(tops, key=lambda word: (heads[word] == word, heads[word] != OUTSIDE, word))

    def holds(self, span: Span) -> bool:
        return self.start <= span.token_range[0] and span.token_range[1] <= self.end

    def touches(self, span: Span) -> bool:
        return span.token_range[0] < self.end and self.start < span.token_range[1]


class Graft(NamedTuple):
    """The new record, which has no relations, and the index in it of each span that was kept."""

    record: Record
    host_spans: dict[int, int]
    guest_spans: dict[int, int]


def graft(host: Stretch, guest: Stretch, in_use: Collection[str] = ()) -> Graft:
    """Returns the host's record with the guest in place of the host's stretch, and of any span that touches it.

    A word that began a sentence loses its capital only if it is `in_use` without one, and is not tagged as a name.
    """
    old, count = host.record, guest.end - guest.start
    shift, words = count - (host.end - host.start), _with_fitting_capital(host, guest, in_use)
    text, tokens = _text(host, guest, words[0]), [*old.tokens[: host.start], *words, *old.tokens[host.end :]]
    offsets = token_offsets(text, tokens)
    assert offsets is not None

    def moved(span: Span, by: int) -> Span:
        first, last = (at + by for at in span.token_range)
        start, end = offsets[first][0], offsets[last - 1][1]
        return dataclasses.replace(span, start=start, end=end, token_start=first, token_end=last, text=text[start:end])

    kept = [index for index, span in enumerate(old.spans) if not host.touches(span)]
    brought = [index for index, span in enumerate(guest.record.spans) if guest.holds(span)]
    spans = [moved(old.spans[index], shift * (old.spans[index].token_range[0] >= host.end)) for index in kept]
    spans += [moved(guest.record.spans[index], host.start - guest.start) for index in brought]
    columns: dict[str, Any] = {}
    for name in COLUMNS:
        ours, theirs = getattr(old, name), getattr(guest.record, name)
        columns[name] = ours and theirs and [*ours[: host.start], *theirs[guest.start : guest.end], *ours[host.end :]]
    if columns["deprels"] and old.deprels:
        columns["deprels"][guest.top - guest.start + host.start] = old.deprels[host.top]
    columns["heads"] = _heads(host, guest)
    record = dataclasses.replace(
        old,
        text=text,
        tokens=tokens,
        spans=spans,
        relations=(),
        sentence_starts=old.sentence_starts and [at + shift * (at >= host.end) for at in old.sentence_starts],
        **columns,
    )
    host_spans, guest_spans = ({old: new for new, old in enumerate(*each)} for each in ((kept,), (brought, len(kept))))
    return Graft(repair_record(record), host_spans, guest_spans)


def as_edit(start: int, end: int, tokens: Sequence[str]) -> Edit:
    """Returns the edit that shows a reviewer what a graft did to its source."""
    return Edit(start, end, tuple(Word(token, "") for token in tokens))


def _with_fitting_capital(host: Stretch, guest: Stretch, in_use: Collection[str]) -> list[str]:
    """Returns the guest's words. A common word gains a capital at a sentence's start, and loses it elsewhere."""
    (first, *others), tag = guest.tokens, (guest.record.pos or {guest.start: ""})[guest.start]
    if _begins_sentence(guest):
        first = in_mid_sentence(first, tag, in_use)
    if _begins_sentence(host) and host.tokens[0][:1].isupper() and first.islower():
        first = first[:1].upper() + first[1:]
    return [first, *others]


def _begins_sentence(stretch: Stretch) -> bool:
    return stretch.start in (stretch.record.sentence_starts or [0])


def _text(host: Stretch, guest: Stretch, first_word: str) -> str:
    ours, theirs = (token_offsets(each.record.text, each.record.tokens) for each in (host, guest))
    assert ours is not None and theirs is not None
    middle = first_word + guest.record.text[theirs[guest.start][1] : theirs[guest.end - 1][1]]
    return joined(host.record.text[: ours[host.start][0]], middle, host.record.text[ours[host.end - 1][1] :])


def _heads(host: Stretch, guest: Stretch) -> list[int]:
    """The guest's top takes the place of the host's. A word that loses another head gets the nearest with its tag."""
    old, theirs, tags, their_tags = host.record.heads, guest.record.heads, host.record.pos, guest.record.pos
    assert old is not None and theirs is not None
    words, offset, old_top, top = range(guest.start, guest.end), host.start - guest.start, host.top, guest.top

    def new_head(word: int) -> int:
        head = old[word]
        if not host.start <= head < host.end:
            return head + (len(words) - (host.end - host.start)) * (head >= host.end)
        nearest_first = words if word < host.start else reversed(words)
        alike = (at for at in nearest_first if tags and their_tags and their_tags[at][:2] == tags[head][:2])
        return offset + (top if head == old_top else next(alike, top))

    inner = [new_head(old_top) if at == top else offset + (theirs[at] if theirs[at] in words else top) for at in words]
    return [*map(new_head, range(host.start)), *inner, *map(new_head, range(host.end, len(old)))]
