"""CoNLL-U, and the SDP columns of 2014 and 2015: words with their tree and their semantic graph."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from cfie_jax.corpus.readers.columns import Row, paragraphs
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Sentence
from cfie_jax.corpus.records import GRAPH

_FIRST_WORD = re.compile(r"1\t([^\t]*\t){5}(\d+|_)(\t[^\t]*){3}|1\t([^\t]*\t){3}[+-]\t[+-]")
_TAG = re.compile(r"(?:^|\|)(?:NER?|name|Tag)=([^|]+)", re.IGNORECASE)
_NO_WORD = re.compile(r"#|\d+[-.]\d+\t")
_COMMENT = re.compile(r"#\s*(sent_id|text|newdoc id|newdoc)\s*(?:=(.*))?")


def is_conllu(source: Source) -> bool:
    return bool(_FIRST_WORD.match(next((line for line in source.head if line.startswith("1\t")), "")))


def read(source: Source) -> Iterator[Sentence]:
    """Spans come from `NER=` in MISC, or from any column of tags. A file without them is unlabelled."""
    has_tags = source.survey(
        "NER", lambda files: any(_tag(row) for file in files for _, rows in _blocks(file) for _, row in rows)
    )
    document = None
    for number, (comments, rows) in enumerate(_blocks(source), 1):
        document = comments.get("newdoc id") or (f"{source.path.name}:{number}" if "newdoc" in comments else document)
        with source.skipping():
            fields = _syntax(source, rows) | {"text": comments.get("text"), "doc_id": document}
            table = [cells for _, cells in rows]
            if has_tags:
                columns = {"NER": [_tag(cells) or "O" for cells in table]}
            else:
                spare = (at for at in range(4, min(map(len, table))) if at not in (6, 7) and "heads" in fields)
                columns = {f"column {at + 1}": [cells[at] for cells in table] for at in spare}
            name = comments.get("sent_id") or str(number)
            yield Sentence(name, [cells[1] for cells in table], columns, [line for line, _ in rows], "NER", fields)


def _blocks(source: Source) -> Iterator[tuple[dict[str, str], list[Row]]]:
    """Yields each sentence's comments and rows. Ranges such as 1-2 and empty nodes such as 3.1 are left out."""
    comments: dict[str, str] = {}
    for lines in paragraphs(source.file.lines()):
        matches = {number: _COMMENT.fullmatch(line.strip()) for number, line in lines}
        comments |= {match[1]: (match[2] or "").strip() for match in matches.values() if match}
        words = [(number, line) for number, line in lines if not (matches[number] or _NO_WORD.match(line))]
        if words:
            yield comments, [(number, line.rstrip().split("\t")) for number, line in words]
            comments = {}


def _tag(cells: Sequence[str]) -> str | None:
    if len(cells) < 10 or cells[5] in ("+", "-"):
        return None
    match = _TAG.search(cells[9])
    return match[1] if match else cells[10] if len(cells) == 11 and cells[10] not in ("_", "*") else None


def _syntax(source: Source, numbered: Sequence[Row]) -> dict[str, Any]:
    """Returns a Record's parts of speech, tree and graph. A sentence whose sixth column is + or - is SDP."""
    rows, edges, heads = [cells for _, cells in numbered], set(), []
    is_sdp = rows[0][5:6] in (["+"], ["-"])
    predicates = [word for word, row in enumerate(rows) if row[5:6] == ["+"]]
    for word, (line, row) in enumerate(numbered):
        try:
            linked = _sdp_edges(row, predicates) if is_sdp else _enhanced_edges(row)
            if row[0] != str(word + 1) or not row[1] or not all(0 <= head < len(rows) for head in linked):
                raise ValueError
            if not is_sdp and row[6] != "_":
                heads.append(int(row[6]) - 1 if int(row[6]) else word)
        except ValueError:
            raise source.error(
                line,
                f"expected word {word + 1} of a sentence in CoNLL-U or in SDP columns, parted by tabs, with its heads "
                f"in that sentence, but found {str(row)[:80]}.",
            ) from None
        edges |= {(min(word, head), max(word, head)) for head in linked if head != word}
    fields: dict[str, Any] = {"extra": {GRAPH: [list(edge) for edge in sorted(edges)]} if edges else {}}
    pos = [row[3] if is_sdp or row[4] == "_" else row[4] for row in rows]
    fields["pos"] = pos if set(pos) != {"_"} else None
    if not is_sdp:
        parsed = len(heads) == len(rows)
        fields |= {"heads": heads if parsed else None, "deprels": [row[7] for row in rows] if parsed else None}
    return fields


def _enhanced_edges(row: Sequence[str]) -> list[int]:
    if len(row) < 10:
        raise ValueError
    heads = [edge.partition(":")[0] for edge in row[8].split("|")]
    return [int(head) - 1 for head in heads if head not in ("_", "0") and "." not in head]


def _sdp_edges(row: Sequence[str], predicates: Sequence[int]) -> list[int]:
    """Returns a word's heads. The last columns are one for each predicate, in their order."""
    if len(row) - len(predicates) not in (6, 7):
        raise ValueError
    return [head for head, role in zip(predicates, row[len(row) - len(predicates) :], strict=True) if role != "_"]
