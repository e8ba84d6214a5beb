"""Real semantic graphs, from CoNLL-U's enhanced dependencies or from SDP columns, and their way into records."""

import dataclasses
from collections.abc import Sequence

from cfie_jax.corpus.readers import read
from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.support.files import PathLike
from cfie_jax.support.messages import CfieError

Graphs = dict[tuple[str, ...], list[tuple[int, int]]]
"""Each sentence's undirected edges, under its tokens."""


def read_graphs(path: PathLike) -> Graphs:
    records = read(path, "ner", format="conllu")
    graphs = {tuple(each.tokens): [(a, b) for a, b in each.extra[GRAPH]] for each in records if GRAPH in each.extra}
    if not graphs:
        raise CfieError(f"{path} has no semantic edges. CoNLL-U must have them in its ninth column, DEPS.")
    return graphs


def with_graphs(records: Sequence[Record], graphs: Graphs) -> list[Record]:
    """Gives each record that has no edges those of its sentences, if all of them are known."""
    result = []
    for record in records:
        graphs_of_sentences = [
            (start, graphs.get(tuple(record.tokens[start:end]))) for start, end in record.sentences()
        ]
        if GRAPH in record.extra:
            _check_edges(record)
        elif graphs_of_sentences and all(edges for _, edges in graphs_of_sentences):
            found = [[start + a, start + b] for start, edges in graphs_of_sentences for a, b in edges or ()]
            record = dataclasses.replace(record, extra=record.extra | {GRAPH: found})
        result.append(record)
    return result


def edges_of(record: Record) -> set[tuple[int, int]]:
    """Returns the edges of a record's graph, if it has one, each with the earlier word first."""
    if GRAPH in record.extra:
        _check_edges(record)
    return {(min(edge), max(edge)) for edge in record.extra.get(GRAPH, ()) if edge[0] != edge[1]}


def _check_edges(record: Record) -> None:
    edges, count = record.extra[GRAPH], len(record.tokens)
    if not isinstance(edges, list) or not all(
        isinstance(edge, list) and len(edge) == 2 and all(type(word) is int and 0 <= word < count for word in edge)
        for edge in edges
    ):
        raise CfieError(f'In record {record.id}, "{GRAPH}" must be pairs of token positions, such as [[0, 2], [2, 3]].')
