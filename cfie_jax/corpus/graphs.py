"""Real semantic graphs, from CoNLL-U's enhanced dependencies or from SDP columns, and their way into records."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.corpus.text import read_text
from cfie_jax.files import PathLike
from cfie_jax.messages import CfieError

Graphs = dict[tuple[str, ...], list[tuple[int, int]]]
"""Each sentence's undirected edges, under its tokens."""

_Row = tuple[int, list[str]]


def read_graphs(path: PathLike) -> Graphs:
    """A file whose sixth column is + or - is SDP 2014 or 2015, and any other is CoNLL-U."""
    file, graphs = Path(path).expanduser(), {}
    for rows in _sentences(read_text(file)):
        read = _sdp_edges if rows[0][1][5:6] in (["+"], ["-"]) else _enhanced_edges
        edges = set()
        for word, (line, fields) in enumerate(rows):
            try:
                heads = read(fields, rows)
                if fields[0] != str(word + 1) or not all(0 <= head < len(rows) for head in heads):
                    raise ValueError
            except (ValueError, IndexError):
                raise CfieError(
                    f"{file}, line {line}: expected word {word + 1} of a sentence in CoNLL-U or in SDP columns, "
                    "parted by tabs, with its heads in that sentence."
                ) from None
            edges |= {(min(word, head), max(word, head)) for head in heads if head != word}
        if edges:
            graphs[tuple(fields[1] for _, fields in rows)] = sorted(edges)
    if not graphs:
        raise CfieError(f"{file} has no semantic edges. CoNLL-U must have them in its ninth column, DEPS.")
    return graphs


def _sentences(text: str) -> Iterator[list[_Row]]:
    """Comments, ranges such as 1-2 and empty nodes such as 3.1 are left out."""
    rows: list[_Row] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        fields = line.rstrip().split("\t")
        if not line.strip() and rows:
            yield rows
            rows = []
        elif line.strip() and not line.startswith("#") and not (len(fields) > 1 and set(fields[0]) & set("-.")):
            rows.append((number, fields))


def _enhanced_edges(fields: Sequence[str], rows: Sequence[_Row]) -> list[int]:
    heads = [each.partition(":")[0] for each in fields[8].split("|")]
    return [int(head) - 1 for head in heads if head not in ("_", "0") and "." not in head]


def _sdp_edges(fields: Sequence[str], rows: Sequence[_Row]) -> list[int]:
    """The last columns are one for each predicate, in their order."""
    predicates = [word for word, (_, own) in enumerate(rows) if own[5:6] == ["+"]]
    if len(fields) - len(predicates) not in (6, 7):
        raise ValueError
    return [head for head, role in zip(predicates, fields[len(fields) - len(predicates) :], strict=True) if role != "_"]


def with_graphs(records: Sequence[Record], graphs: Graphs) -> list[Record]:
    """A record without edges of its own gets those of its sentences, if all of them are known."""
    result = []
    for record in records:
        own = [(start, graphs.get(tuple(record.tokens[start:end]))) for start, end in record.sentences()]
        if GRAPH in record.extra:
            _check_edges(record)
        elif own and all(edges for _, edges in own):
            found = [[start + a, start + b] for start, edges in own for a, b in edges or ()]
            record = dataclasses.replace(record, extra=record.extra | {GRAPH: found})
        result.append(record)
    return result


def _check_edges(record: Record) -> None:
    edges, count = record.extra[GRAPH], len(record.tokens)
    if not isinstance(edges, list) or not all(
        isinstance(edge, list) and len(edge) == 2 and all(type(word) is int and 0 <= word < count for word in edge)
        for edge in edges
    ):
        raise CfieError(f'In record {record.id}, "{GRAPH}" must be pairs of token positions, such as [[0, 2], [2, 3]].')
