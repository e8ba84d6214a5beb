"""PubTator: a title, an abstract, and a line for each mention and each relation between concepts."""

import itertools
import re
from collections.abc import Iterator

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats.json_layouts import marked_text
from cfie_jax.corpus.readers.formats.json_rewrites import by_concept, entity, nearest_mentions, usual
from cfie_jax.corpus.readers.marks import Marked
from cfie_jax.corpus.readers.source import Source

_PASSAGE = re.compile(r"[^\s|]+\|[ta]\|(.*)")


def is_pubtator(source: Source) -> bool:
    return re.match(r"([^\s|]+)\|t\|.*\n\1(\|a\||\t)", "\n".join(source.head[:20]).lstrip()) is not None


def read(source: Source) -> Iterator[Marked]:
    filled = (line for line in source.file.lines() if line[1].strip())
    documents = itertools.groupby(filled, lambda line: re.split(r"[|\t]", line[1], maxsplit=1)[0])
    return source.each(_document, ((name, list(lines)) for name, lines in documents))


def _document(source: Source, document: tuple[str, list[tuple[int, str]]]) -> Iterator[Marked]:
    """Offsets count over the title, one separator and the abstract."""
    (name, lines), passages, mentions, facts = document, [], [], []
    for number, line in lines:
        match _PASSAGE.fullmatch(line), line.split("\t"):
            case re.Match() as passage, _:
                passages.append(passage[1])
            case _, [_, start, end, words, label, *concepts] if re.fullmatch(r"\d{1,9} \d{1,9}", f"{start} {end}"):
                mentions.append((entity(number, int(start), int(end), label, words), "".join(concepts[:1])))
            case _, [_, label, first, second, *_] if not label.isdecimal():
                facts.append((first, second, label))
            case _:
                raise source.error(number, f"expected a mention or a relation, parted by tabs, not {line[:60]!r}.")
    item = Fields({}, f"{source.path}, line {lines[0][0]}")
    linked = nearest_mentions(source, f"record {name}", facts, by_concept(mentions))
    rewritten = usual(item, (each for each, _ in mentions), linked, id=name, text="\n".join(passages))
    return marked_text(source, rewritten, ["entities"])
