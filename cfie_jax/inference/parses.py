"""A parser's output on the host: joining its batches, and putting it into records."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cfie_jax.batching.batches import token_positions
from cfie_jax.batching.encoding import Sentences
from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.inference.decoding.trees import Parsed
from cfie_jax.model.trained import Model
from cfie_jax.syntax.tokens import record_starts


class Parses(NamedTuple):
    """A corpus's parses. Positions count through the corpus."""

    columns: np.ndarray
    """[tokens, 4], as in `Parsed`."""
    edges: np.ndarray | None
    """[edges, 2], in order."""

    @classmethod
    def of(cls, corpus: Sentences, batches: Iterable[tuple[np.ndarray, Parsed]]) -> "Parses":
        """Joins batches, each of which comes with its sentences' indices."""
        columns, edges = np.zeros((len(corpus.words), 4), np.int32), []
        for rows, parsed in batches:
            positions, real = token_positions(corpus, rows, parsed.columns.shape[1])
            columns[positions[real]] = parsed.columns[real]
            if parsed.edges is not None:
                row, *ends = np.nonzero(parsed.edges)
                edges.append(np.stack(ends, axis=1) + corpus.starts[rows[row], None])
        columns[:, 3] += np.repeat(corpus.starts, corpus.lengths)
        return cls(columns, np.unique(np.concatenate(edges), axis=0) if edges else None)


def with_parses(records: Sequence[Record], parses: Parses, parser: Model, name: str) -> list[Record]:
    """Returns records that have their tokens, with what the parser of that name was taught to find."""
    vocabulary, starts = parser.vocabulary, record_starts(records)
    firsts = np.repeat(starts[:-1], np.diff(starts))
    values = {
        column: np.array(["", *getattr(vocabulary, column)], object)[parses.columns[:, at]]
        for at, column in enumerate(("pos", "entity_tags", "deprels"))
    } | {"heads": parses.columns[:, 3] - firsts}
    columns = [
        _by_record(values[column], starts) if column in vocabulary.parses else itertools.repeat(None)
        for column in ("pos", "entity_tags", "heads", "deprels")
    ]
    extras: Iterable[dict] = (record.extra for record in records)
    if (edges := parses.edges) is not None:
        graphs = _by_record(edges - firsts[edges[:, :1]], np.searchsorted(edges[:, 0], starts))
        extras = (record.extra | {GRAPH: graph} for record, graph in zip(records, graphs, strict=True))
    return [  # `dataclasses.replace` takes three times as long.
        Record(
            *(each.id, each.text, each.tokens, each.spans, each.labelled, each.doc_id, each.sentence_starts),
            *(pos, tags, heads, deprels, name, extra, each.relations),
        )
        if each.tokens
        else each
        for each, pos, tags, heads, deprels, extra in zip(records, *columns, extras, strict=False)
    ]


def _by_record(values: np.ndarray, starts: np.ndarray) -> Iterable[list]:
    listed = values.tolist()
    return (listed[start:end] for start, end in itertools.pairwise(starts.tolist()))
