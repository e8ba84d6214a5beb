"""Putting predicted spans and links back into their records."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from cfie_jax.batching.rows import Rows, Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import Record, Relation, Span, token_offsets
from cfie_jax.syntax.tokens import Tokens, record_starts


def with_predictions(
    records: Sequence[Record],
    spans: Spans,
    labels: Sequence[str],
    scores: Sequence[float] | None = None,
    tokens: Tokens | None = None,
) -> list[Record]:
    """Returns the records with the predicted `spans`, which count tokens through the corpus, in place of their own.

    Relations are dropped, since their arguments index the spans that were replaced. Records that have no tokens get
    those in `tokens`.
    """
    starts = record_starts(records) if tokens is None else tokens.text_starts
    order = np.lexsort((np.argsort(np.argsort(labels))[spans[:, 2]], spans[:, 1], spans[:, 0]))
    first, end, label = spans[order, :3].T
    owners: np.ndarray = np.searchsorted(starts, spans[order, 0], side="right") - 1
    offsets = _offsets(records, starts, owners) if tokens is None or tokens.offsets is None else tokens.offsets
    places = (owners, offsets[first, 0], offsets[end - 1, 1], first - starts[owners], end - starts[owners], label)
    chances = [None] * len(order) if scores is None else np.array(scores)[order].tolist()
    made = [
        Span(start, stop, one, last, records[owner].text[start:stop], labels[kind], chance)
        for owner, start, stop, one, last, kind, chance in zip(*np.stack(places).tolist(), chances, strict=True)
    ]
    ranges = itertools.pairwise(np.searchsorted(owners, np.arange(len(records) + 1)).tolist())
    words = ((each.tokens, each.sentence_starts) for each in records) if tokens is None else tokens.by_text()
    return [
        _answered(record, *(own if own[0] else (record.tokens, record.sentence_starts)), made[start:stop])
        for record, own, (start, stop) in zip(records, words, ranges, strict=True)
    ]


def _offsets(records: Sequence[Record], starts: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Returns where each token stands in its text, for the records among `owners`."""
    offsets = np.zeros((starts[-1], 2), np.int32)
    for owner in np.unique(owners).tolist():
        if (own := token_offsets(records[owner].text, records[owner].tokens)) is None:
            raise ValueError("the tokens do not spell the text")
        offsets[starts[owner] : starts[owner + 1]] = own
    return offsets


def _answered(given: Record, tokens: Sequence[str], starts: Sequence[int] | None, spans: list[Span]) -> Record:
    """As `dataclasses.replace`, which takes three times as long."""
    syntax = (given.pos, given.entity_tags, given.heads, given.deprels, given.parser)
    extra = {key: value for key, value in given.extra.items() if key != "relations"} if given.extra else {}
    return Record(given.id, given.text, tokens, spans, True, given.doc_id, starts, *syntax, extra)


def with_links(
    records: Sequence[Record], rows: Rows, vocabulary: Vocabulary, scores: Sequence[float], tokens: Tokens | None = None
) -> list[Record]:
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
    predicted = with_predictions(records, spans, names, [*span_scores.values()], tokens)
    places = {
        (offset + span.token_range[0], offset + span.token_range[1], span.label): (owner, index)
        for owner, (offset, record) in enumerate(zip(record_starts(predicted).tolist(), predicted, strict=False))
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
