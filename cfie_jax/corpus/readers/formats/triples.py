"""Sentences with triples, as NYT24 and WebNLG come: the layouts of PtrNet, CasRel and CopyRE."""

import itertools
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED, Record, from_relations


def is_ptrnet(source: Source) -> bool:
    return source.name.suffix == ".sent" and source.reads_links


def read_ptrnet(source: Source) -> Iterator[Record]:
    """A sentence on each line of `X.sent`, and its triples on that line of `X.pointer`. Ends are inclusive."""
    name = Path(source.path.name.removesuffix(".gz")).with_suffix(".pointer").name
    pointers = source.beside(name, needed_for="the arguments' positions")
    lines = itertools.zip_longest(source.file.lines(), pointers.lines(), fillvalue=(0, ""))
    for (number, line), (listed_on, listed) in lines:
        place, tokens, relations = Fields({}, f"{pointers.path}, line {number or listed_on}"), line.split(), []
        with source.skipping():
            if tokens and not listed_on:
                raise place.error(f"the file ends before {source.path.name} does.")
            for fields in filter(None, map(str.split, listed.split("|"))):
                if len(fields) != 5 or not all(field.isdecimal() and len(field) < 10 for field in fields[:4]):
                    raise place.error(f"a triple is four positions and a label, not {' '.join(fields)[:60]!r}.")
                ends = (map(int, fields[:2]), map(int, fields[2:4]))
                relations.append(([(*place.inclusive_range(a, b, len(tokens)), UNTYPED) for a, b in ends], fields[4]))
            if tokens:
                yield from_relations(str(number), tokens, relations)


def read_casrel(source: Source, item: Fields) -> Iterator[Record]:
    text = item.get("text", str)
    rows = (Fields({"triple_list": triple}, item.where) for triple in item.items("triple_list", list))
    yield _record(source, item, text, [row.items("triple_list", str, 3) for row in rows])


def read_copyre(source: Source, item: Fields) -> Iterator[Record]:
    text = item.get("sentText", str)
    mentions = (Fields(mention, item.where) for mention in item.items("relationMentions", dict))
    triples = [[each.get("em1Text", str), each.label("label"), each.get("em2Text", str)] for each in mentions]
    yield _record(source, item, text, triples)


def _record(source: Source, item: Fields, text: str, triples: list[list[str]]) -> Record:
    """Finds the arguments by their words, accents and case aside. Of several mentions it takes the nearest two."""
    tokens, relations = text.split(), []
    folded = [_folded(token) for token in tokens]
    for first, label, second in triples:
        if not label.strip():
            raise item.error("a triple's label is empty.")
        if pairs := list(itertools.product(_mentions(first, tokens, folded), _mentions(second, tokens, folded))):
            relations.append(([(*words, UNTYPED) for words in min(pairs, key=_distance)], label.strip()))
        else:
            place = f"{item.place} ({first} / {second})"
            source.note("a triple with an argument that is not in the text was left out", place)
    return from_relations(item.id, tokens, relations)


def _mentions(name: str, tokens: list[str], folded: list[str]) -> list[tuple[int, int]]:
    for sought, among in ((name.split(), tokens), (_folded(name).split(), folded)):
        starts = [at for at in range(len(among)) if sought and among[at : at + len(sought)] == sought]
        if starts:
            return [(at, at + len(sought)) for at in starts]
    return []


def _distance(pair: tuple[tuple[int, int], ...]) -> tuple[bool, int]:
    """Mentions that overlap come last: "York" is not sought inside "New York" if it also stands alone."""
    gap = max(start for start, _ in pair) - min(end for _, end in pair)
    return gap < 0, gap


def _folded(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFD", text.lower()) if not unicodedata.combining(char))
