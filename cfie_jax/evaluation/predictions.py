"""Putting predicted spans and links back into their records."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from cfie_jax.batching.encoding import record_starts
from cfie_jax.batching.rows import Rows
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import Record, Relation, spans_on_tokens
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


def with_links(records: Sequence[Record], rows: Rows, vocabulary: Vocabulary, scores: Sequence[float]) -> list[Record]:
    """As `with_predictions`, with the links as relations. A mere argument gets its best link's score."""
    assert vocabulary.links is not None
    names, span_scores, links = [*vocabulary.labels, *vocabulary.links.labels], {}, []
    for (start, end, label, first_type, *second), score in zip(rows.tolist(), scores, strict=True):
        if label < len(vocabulary.labels):
            span_scores[start, end, label] = score
        else:
            links.append(((start, end, first_type), tuple(second), names[label], score))
    for first, second, _, score in sorted(links, key=lambda link: -link[3]):
        span_scores.setdefault(first, score)
        span_scores.setdefault(second, score)
    spans = np.array([*span_scores], np.int64).reshape(-1, 3)
    predicted = with_predictions(records, spans, names, [*span_scores.values()])
    places = {
        (offset + span.token_range[0], offset + span.token_range[1], span.label): (owner, index)
        for owner, (offset, record) in enumerate(zip(record_starts(records).tolist(), predicted, strict=False))
        for index, span in enumerate(record.spans)
    }
    relations: list[list[Relation]] = [[] for _ in records]
    for *ends, label, score in links:
        (owner, one), (_, other) = (places[start, end, names[kind]] for start, end, kind in ends)
        relations[owner].append(Relation((one, other), label, score))
    return [
        dataclasses.replace(record, relations=sorted(own, key=lambda link: (link.args, link.label)))
        for record, own in zip(predicted, relations, strict=True)
    ]
