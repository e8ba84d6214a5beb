"""Putting predicted spans back into their records."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cfie_jax.batching.encoding import record_starts
from cfie_jax.corpus.records import Record, spans_on_tokens
from cfie_jax.evaluation.decoding import Spans


def with_predictions(
    records: Sequence[Record], spans: Spans, labels: Sequence[str], scores: Sequence[float] | None = None
) -> list[Record]:
    """Returns the records with the predicted `spans`, which count tokens through the corpus, in place of their own.

    Relations are dropped, since their arguments index the spans that were replaced.
    """
    starts = record_starts(records)
    owners = np.searchsorted(starts, spans[:, 0], side="right") - 1
    by_record: list[list[tuple[int, int, str, float | None]]] = [[] for _ in records]
    for index, (owner, (start, end, label)) in enumerate(zip(owners.tolist(), spans.tolist(), strict=True)):
        score = None if scores is None else scores[index]
        by_record[owner].append((start - int(starts[owner]), end - int(starts[owner]), labels[label], score))
    return [
        dataclasses.replace(
            record,
            spans=spans_on_tokens(record.text, record.tokens, predicted),
            labelled=True,
            relations=(),
            extra={key: value for key, value in record.extra.items() if key != "relations"},
        )
        for record, predicted in zip(records, by_record, strict=True)
    ]
