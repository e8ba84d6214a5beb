"""Spans and links as rows of integers, which is how the span model is trained, decoded and scored.

A span is `start, end, label`. A link is `start, end, label, type, start, end, type`, where the ranges and types are its
two spans', and its label is numbered after all span labels. Beside links, a span's row is filled with zeros.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Int

from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.structure import links_of
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import Record
from cfie_jax.syntax.tokens import record_starts

START, END, LABEL, TYPE, SECOND_START, SECOND_END, SECOND_TYPE = range(7)
COLUMNS = 7
BOUNDS = [START, END, SECOND_START, SECOND_END]

Rows = Int[np.ndarray, "rows columns"]


def is_link(rows: Rows) -> Bool[np.ndarray, " rows"]:
    return rows[:, SECOND_END] > 0 if rows.shape[1] == COLUMNS else np.zeros(len(rows), bool)


def shifted(rows: Rows, by: int | np.ndarray) -> Rows:
    """Returns the rows with all their positions moved: by one number, or by one for each row."""
    moved, distance = rows.copy(), np.broadcast_to(by, len(rows))[:, None]
    moved[:, :LABEL] += distance
    moved[:, SECOND_START:SECOND_TYPE] += distance * is_link(rows)[:, None]
    return moved


def rows_of(records: Sequence[Record], vocabulary: Vocabulary) -> Rows:
    """Returns the records' distinct spans and links, sorted. A label that the vocabulary lacks is -1."""
    types = {label: number for number, label in enumerate(vocabulary.labels)}
    links = vocabulary.links
    labels = {label: number for number, label in enumerate(links.labels if links else (), len(types))}

    def of_record(offset: int, record: Record) -> Iterator[tuple[int, ...]]:
        spans = [(*(offset + at for at in span.token_range), types.get(span.label, -1)) for span in record.spans]
        yield from ((*span, 0, 0, 0, 0) for span in spans)
        for link in links_of(record, links.negative) if links else ():
            first, second = (spans[index] for index in link.args)
            yield (*first[:2], labels.get(str(link.label), -1), first[2], *second)

    rows = {row for place in zip(record_starts(records).tolist(), records, strict=False) for row in of_record(*place)}
    return np.array(sorted(rows), np.int64).reshape(-1, COLUMNS)


def beyond_bounds(rows: Rows, sentence_starts: np.ndarray, width: int) -> dict[str, Bool[np.ndarray, " rows"]]:
    """Marks the rows that the span model can never predict, by the reason."""
    bounds = np.where(is_link(rows)[:, None], rows[:, BOUNDS], rows[:, [START, END, START, END]])
    sentences = np.searchsorted(sentence_starts, bounds - [0, 1, 0, 1], side="right")
    across = sentences.min(1) < sentences.max(1)
    return {"across_sentences": across, "too_wide": ~across & (bounds[:, 1::2] - bounds[:, ::2] > width).any(1)}


def by_sentence(rows: Rows, corpus: Sentences) -> Int[np.ndarray, "sentences rows columns"]:
    """Deals sorted rows to their sentences, with positions that count from the sentence's start. Padding is zeros."""
    sentence = np.searchsorted(corpus.starts, rows[:, START], side="right") - 1
    slot = np.arange(len(rows)) - np.searchsorted(sentence, sentence)
    table = np.zeros((len(corpus.starts), 1 + slot.max(initial=0), COLUMNS), np.int32)
    table[sentence, slot] = shifted(rows, -corpus.starts[sentence])
    return table
