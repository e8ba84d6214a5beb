"""OntoNotes 5 in the columns of CoNLL-2012, where the eleventh holds the entities in brackets."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from cfie_jax.corpus.readers.columns import paragraphs
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tags import TokenSpan
from cfie_jax.corpus.records import Record, from_tokens

_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "/.": ".", "/?": "?"}
_OTHER_LANGUAGES = {"arabic", "chinese"}
_ENTITY = re.compile(r"\((?P<label>[^()*]+)(\*?(?P<single>\))|\*)|\*(?P<closes>\))?")


def files_in(folder: Path) -> list[Path]:
    """Returns the gold files under a folder. The release has a file with automatic annotations beside each.

    It also has Arabic and Chinese folders beside the English one. Those are read only if they are named themselves.
    """
    found = (path for path in folder.rglob("*") if path.name.removesuffix(".gz").endswith("gold_conll"))
    return sorted(path for path in found if _OTHER_LANGUAGES.isdisjoint(path.relative_to(folder).parts))


def is_conll2012(source: Source) -> bool:
    return "".join(source.head[:20]).lstrip().startswith("#begin document") or source.name.name.endswith("gold_conll")


def read(source: Source) -> Iterator[Record]:
    """Yields a record for each sentence.

    Many documents, such as those of `pt/` and `wb/sel/`, have no entity layer. Their column is filled with `*` all
    the same, so a document without a single entity is unlabelled.
    """
    annotated = {record.doc_id for record in _sentences(source.quietly()) if record.spans and not source.reads_links}
    return (dataclasses.replace(record, labelled=record.doc_id in annotated) for record in _sentences(source))


def _sentences(source: Source) -> Iterator[Record]:
    marks = ("#begin document", "#end document")
    lines = ((number, "" if line.startswith(marks) else line) for number, line in source.file.lines())
    return source.each(_record, paragraphs(lines))


def _record(source: Source, lines: list[tuple[int, str]]) -> Iterator[Record]:
    rows = [(number, line.split()) for number, line in lines]
    spans: list[TokenSpan] = []
    opened: tuple[int, str] | None = None
    for index, (number, cells) in enumerate(rows):
        match = _ENTITY.fullmatch(cells[10]) if len(cells) > 10 else None
        if match is None:
            raise source.error(number, "expected at least 11 columns, with entity brackets in the 11th.")
        if cells[3] == "[WORD]":
            raise source.error(number, "this is a skeleton without words. Run skeleton2conll first.")
        if (match["label"] and opened) or (match["closes"] and not opened):
            raise source.error(number, "the entity brackets do not pair up.")
        opened = (index, match["label"]) if match["label"] else opened
        if opened and (match["single"] or match["closes"]):
            spans.append((opened[0], index + 1, opened[1]))
            opened = None
    if opened:
        raise source.error(rows[opened[0]][0], "this entity is never closed.")
    document, words = rows[0][1][0], [_ESCAPES.get(cells[3], cells[3]) for _, cells in rows]
    yield from_tokens(f"{document}:{rows[0][0]}", words, spans, doc_id=document)
