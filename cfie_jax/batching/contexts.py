"""A pair's context, which is what the model reads: the sentences that hold its arguments, joined under one tree."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cfie_jax.config.schema import Arguments
from cfie_jax.corpus.records import UNTYPED, Record
from cfie_jax.pretrained.encoders import START
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.annotate import MAX_SENTENCE
from cfie_jax.syntax.trees import OUTSIDE

ROLES = ("SUBJ", "OBJ", "THIRD")
MARKERS = ("$", "#", "@")

Range = tuple[int, int]


@dataclass(frozen=True)
class Contexts:
    """The contexts of some pairs. Pairs with the same words share one, so that a frozen encoder reads it once."""

    records: list[Record]
    owners: np.ndarray
    """[pairs]: the index of each pair's context in `records`."""
    arguments: np.ndarray
    """[pairs, arity, 2]: each argument's token range in its context."""


def contexts_of(pairs: Iterable[tuple[Record, Sequence[int]]], form: Arguments, arity: int) -> Contexts:
    """Returns each pair's context, with the arguments left as they are, `typed` or `marked`, as `form` says."""
    records: list[Record] = []
    owners, arguments, known = [], [], {}
    tags: dict[int, list[str]] = {}
    for record, pair in pairs:
        ranges = [record.spans[index].token_range for index in pair]
        start, end = _window(record, ranges)
        ranges = [(first - start, last - start) for first, last in ranges]
        if (key := (id(record), start, end)) not in known:
            if id(record) not in tags:
                tags[id(record)] = _entity_tags(record)
            excerpt = _excerpt(record, start, end, tags[id(record)])
            known[key] = (len(records), excerpt, record)  # The record is kept, so that its id is not reused.
        owner, context, _ = known[key]
        if form == "typed":
            owner, context = len(records), _typed(context, ranges, [record.spans[index].label for index in pair])
        elif form == "marked":
            owner, (context, ranges) = len(records), _marked(context, ranges)
        if owner == len(records):
            records.append(context)
        owners.append(owner)
        arguments.append(ranges)
    return Contexts(records, np.array(owners, np.int32), np.array(arguments, np.int32).reshape(-1, arity, 2))


def words_in(ranges: Iterable[Range]) -> set[int]:
    """Returns the positions of all words in some token ranges."""
    return {word for start, end in ranges for word in range(start, end)}


def excerpt_of(record: Record, ranges: Sequence[Range]) -> tuple[Record, list[Range]]:
    """Returns the sentences that hold some token ranges as one record, and the ranges relative to it."""
    start, end = _window(record, ranges)
    return _excerpt(record, start, end, _entity_tags(record)), [(first - start, last - start) for first, last in ranges]


def _window(record: Record, ranges: Sequence[Range]) -> Range:
    """Returns the token range of the sentences that hold these ranges, cut to MAX_SENTENCE tokens."""
    first, last = min(start for start, _ in ranges), max(end for _, end in ranges)
    if last - first > MAX_SENTENCE:
        raise CfieError(f"In record {record.id}, a relation's arguments are over {MAX_SENTENCE} tokens apart.")
    starts = record.sentence_starts or [0]
    start, after = max(starts[bisect_right(starts, first) - 1], last - MAX_SENTENCE), bisect_left(starts, last)
    return start, min(starts[after] if after < len(starts) else len(record.tokens), start + MAX_SENTENCE)


def _entity_tags(record: Record) -> list[str]:
    """Returns the parser's entity tags, with a span's label in their place where it has one."""
    tags = list(record.entity_tags or ["O"] * len(record.tokens))
    for span in sorted(record.spans, key=lambda span: span.start - span.end):
        if span.label != UNTYPED:
            tags[slice(*span.token_range)] = [span.label] * len(range(*span.token_range))
    return tags


def _excerpt(record: Record, start: int, end: int, tags: Sequence[str]) -> Record:
    """Cuts out one tree, in which later roots hang from the first. Without a tree, all words hang from the first."""
    given = [start] * (end - start) if record.heads is None else record.heads[start:end]
    heads = [head - start if start <= head < end else OUTSIDE for head in given]
    roots = [word for word, head in enumerate(heads) if head == word]
    for root in roots:
        heads[root] = roots[0]
    pos, deprels = (column and column[start:end] for column in (record.pos, record.deprels))
    return Record(
        record.id, "", record.tokens[start:end], pos=pos, entity_tags=tags[start:end], heads=heads, deprels=deprels
    )


def _typed(context: Record, ranges: Sequence[Range], labels: Sequence[str]) -> Record:
    """Replaces an argument's words with its role and type, such as SUBJ-PERSON. An untyped one takes the parser's."""
    tokens = list(context.tokens)
    for role, (start, end), label in zip(ROLES, ranges, labels, strict=False):
        kind = label if label != UNTYPED or not context.entity_tags else context.entity_tags[end - 1]
        tokens[start:end] = [f"{role}-{kind}"] * (end - start)
    return replace(context, tokens=tokens)


def _marked(context: Record, ranges: Sequence[Range]) -> tuple[Record, list[Range]]:
    """Adds START, and markers around each argument, which become part of it and hang from the word they touch."""
    assert context.heads is not None
    # Each entry is a sort key, the word that it copies its columns from, and its text.
    entries = [((word, 0), word, token) for word, token in enumerate(context.tokens)] + [((-1, 0), 0, START)]
    for number, (start, end) in enumerate(ranges, 1):
        entries += [((start, -number), start, MARKERS[number - 1]), ((end - 1, number), end - 1, MARKERS[number - 1])]
    entries.sort()
    index_of = {key: position for position, (key, _, _) in enumerate(entries)}
    parents = [word if key != (word, 0) else context.heads[word] for key, word, _ in entries]
    heads = [OUTSIDE if parent == OUTSIDE else index_of[parent, 0] for parent in parents]
    pos, tags, deprels = (
        column and [column[word] for _, word, _ in entries]
        for column in (context.pos, context.entity_tags, context.deprels)
    )
    marked = replace(
        context, tokens=[token for _, _, token in entries], pos=pos, entity_tags=tags, heads=heads, deprels=deprels
    )
    return marked, [(index_of[start, -n], index_of[end - 1, n] + 1) for n, (start, end) in enumerate(ranges, 1)]
