"""The parser's task. It encodes sentences as the tagger does, and finds no spans."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config
from cfie_jax.corpus.graphs import edges_of
from cfie_jax.corpus.records import COLUMNS, GRAPH, Record, without_syntax
from cfie_jax.support.messages import CfieError
from cfie_jax.tasks.tagger import TaggerTask


class ParserTask(TaggerTask):
    @staticmethod
    def learn_vocabulary(records: Sequence[Record], config: Config) -> Vocabulary:
        taught = [name for name in COLUMNS if any(getattr(record, name) for record in records)]
        taught += [GRAPH] * any(GRAPH in record.extra for record in records)
        plain = [dataclasses.replace(record, spans=()) for record in records]
        return dataclasses.replace(Vocabulary.build(plain, config.model), parses=tuple(taught))

    def require_labels(self, purpose: str) -> None:
        raise CfieError(f"{purpose} needs a model that finds spans or relations, and this one is a parser.")

    @property
    def labels_by_kind(self) -> dict[str, Vocabulary]:
        return {}

    def training_set(self, records: Sequence[Record]) -> tuple[Sentences, np.ndarray]:
        """The trees and tags are in the sentences' columns.

        A sentence's first gold row says whether it has a tree and a graph, and the others are the graph's edges.
        """
        tables = [
            [
                (record.heads is not None, GRAPH in record.extra),
                *((a - start, b - start) for a, b in edges if start <= a and b < end),
            ]
            for record in records
            for edges in [sorted(edges_of(record))]
            for start, end in record.sentences()
        ]
        gold = np.zeros((len(tables), 1 + max(map(len, tables)), 2), np.int32)
        for rows, table in zip(gold, tables, strict=True):
            rows[: len(table)] = table
        return self.encode(records), gold

    def unanswered(self, record: Record) -> Record:
        return super().unanswered(without_syntax(record, graph=True))
