"""new_names: keeps an example's context and label, and swaps its arguments' names for others of their type.

A model that has seen only one label with a name can learn the name in place of the relation. Common nouns are left
alone, since their meaning often decides the label.
"""

import dataclasses
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from cfie_jax.augmentation.edits import Candidate, is_name, with_pair
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.augmentation.recombine.grafting import Stretch, as_edit, graft
from cfie_jax.augmentation.recombine.quotas import draws
from cfie_jax.corpus.records import UNTYPED, Record

TRIES = 8
WITH_A_NAME = "with a name"


def type_of(record: Record, index: int) -> str | None:
    """Returns the type of a span that is a name or a number: its label, or else the parser's entity type.

    It is None for any other span, and for one that overlaps another, leaves its sentence or shares its words with a
    span of another type.
    """
    span = record.spans[index]
    name = Stretch(record, *span.token_range)
    is_apart = sum(map(name.touches, record.spans)) == 1
    if not is_apart or any(name.start < start < name.end for start, _ in record.sentences()):
        return None
    if any(other.text == span.text and other.label != span.label for other in record.spans):
        return None
    tag = record.pos[name.top] if record.pos else ""
    kind = record.entity_tags[name.top] if span.label == UNTYPED and record.entity_tags else span.label
    return kind if (is_name(tag) or tag in ("CD", "NUM", "CARD")) and kind not in (UNTYPED, "O") else None


def names_by_type(pairs: Iterable[tuple[Record, Sequence[int]]]) -> dict[str, list[Stretch]]:
    """Returns one mention of each name in these pairs, under its commonest type, for the types with several names."""
    mentions: dict[tuple[str, ...], list[tuple[str, Stretch]]] = defaultdict(list)
    for record, pair in pairs:
        for index in pair:
            if kind := type_of(record, index):
                name = Stretch(record, *record.spans[index].token_range)
                mentions[tuple(name.tokens)].append((kind, name))
    pool = defaultdict(list)
    for typed in mentions.values():
        kind = statistics.mode(kind for kind, _ in typed)
        pool[kind].append(dict(typed)[kind])
    return {kind: names for kind, names in pool.items() if len(names) > 1}


def renamed(record: Record, names: Mapping[int, Stretch]) -> Record:
    """Returns the record with other names for some spans, given by index. All its spans and relations stay."""
    for place, name in reversed(_mentions(record, names)):
        new, kept, _ = graft(place._replace(record=record), name)
        spans = [
            new.spans[kept[index]]
            if index in kept
            else dataclasses.replace(new.spans[-1], label=old.label, extra=old.extra)
            for index, old in enumerate(record.spans)
        ]
        record = dataclasses.replace(new, spans=spans, relations=record.relations)
    return record


def _mentions(record: Record, names: Mapping[int, Stretch]) -> list[tuple[Stretch, Stretch]]:
    """Returns, in the text's order, each place that has one of these spans' words, with its new name."""
    new = {tuple(record.tokens[slice(*record.spans[index].token_range)]): name for index, name in names.items()}
    mentions: list[tuple[Stretch, Stretch]] = []
    for start, end in record.sentences():
        for at, words in itertools.product(range(start, end), sorted(new, key=len, reverse=True)):
            place = Stretch(record, at, min(at + len(words), end))
            if tuple(place.tokens) == words and (not mentions or mentions[-1][0].end <= at):
                touched = [span.token_range for span in record.spans if place.touches(span)]
                mentions += [(place, new[words])] if touched in ([], [(place.start, place.end)]) else []
    return mentions


def other_names(
    record: Record, spans: Iterable[int], pool: Mapping[str, Sequence[Stretch]], rng: np.random.Generator
) -> dict[int, Stretch]:
    """Draws a name of the same type for each of these spans that has one. No name comes twice into a record."""
    taken, names = {tuple(record.tokens[slice(*span.token_range)]) for span in record.spans}, {}
    for index in spans:
        alike = pool.get(type_of(record, index) or "", ())
        drawn = (alike[at] for at in rng.integers(len(alike), size=TRIES)) if alike else ()
        if name := next((name for name in drawn if tuple(name.tokens) not in taken), None):
            names[index] = name
            taken.add(tuple(name.tokens))
    return names


def _new_names(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    rng = np.random.default_rng([tools.seed, 7])
    pool = names_by_type((example.record, example.args) for example in tools.examples)
    sources = [source for source, _ in jobs if any(type_of(source.record, index) in pool for index in source.args)]
    counts[WITH_A_NAME] += len(sources)
    for source, copy in draws(sources, tools, rng):
        if names := other_names(source.record, source.args, pool, rng):
            edits = tuple(as_edit(old.start, old.end, new.tokens) for old, new in _mentions(source.record, names))
            record = with_pair(renamed(source.record, names), source, source.args, source.label)
            yield Candidate(source.number, None, source.label, edits, record=record, copy=copy)


NEW_NAMES = Generator(_new_names, (WITH_A_NAME,), takes_donors=False, checked=False)
