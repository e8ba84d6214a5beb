"""Spans and links as rows of integers, which is how the span model is trained, decoded and scored.

A span is `start, end, label`. A link is `start, end, label, type, start, end, type`, where the ranges and types are its
two spans', and its label is numbered after all span labels. Beside links, a span's row is filled with zeros.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Int

from cfie_jax.batching.batches import concatenate_ranges
from cfie_jax.batching.encoding import Windows
from cfie_jax.batching.structure import links_of
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import Record
from cfie_jax.syntax.tokens import record_starts

Spans = Int[np.ndarray, "spans 3"]
"""Rows of start, exclusive end and label number."""
NO_SPANS = np.zeros((0, 3), np.int64)


START, END, LABEL, TYPE, SECOND_START, SECOND_END, SECOND_TYPE = range(7)
COLUMNS = 7
BOUNDS = [START, END, SECOND_START, SECOND_END]
LINKED_SPANS = ([START, END, TYPE], [SECOND_START, SECOND_END, SECOND_TYPE])
"""The columns of a link's two spans."""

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


def _ends(rows: Rows) -> Int[np.ndarray, "rows 4"]:
    """Returns the bounds of a link's two spans, or a span's own twice."""
    return np.where(is_link(rows)[:, None], rows[:, BOUNDS], rows[:, [START, END, START, END]])


def later_start(rows: Rows) -> Int[np.ndarray, " rows"]:
    """Returns the position that decides which window answers for each row."""
    return _ends(rows)[:, ::2].max(1)


def beyond_bounds(rows: Rows, windows: Windows, width: int) -> dict[str, Bool[np.ndarray, " rows"]]:
    """Marks the rows that the span model can never predict, by the reason."""
    bounds, own = _ends(rows), np.searchsorted(windows.own_starts, later_start(rows), side="right") - 1
    across = (bounds.min(1) < windows.starts[own]) | (bounds.max(1) > windows.ends[own])
    return {"across_sentences": across, "too_wide": ~across & (bounds[:, 1::2] - bounds[:, ::2] > width).any(1)}


def by_window(rows: Rows, windows: Windows) -> Int[np.ndarray, "windows rows columns"]:
    """Deals sorted rows to every window that holds them, with positions that count from its start. Padding is zeros."""
    first, last = np.searchsorted(rows[:, START], [windows.starts, windows.ends])
    window, chosen = concatenate_ranges(first, last - first)
    bounds = _ends(rows[chosen])
    inside = (bounds.min(1) >= windows.starts[window]) & (bounds.max(1) <= windows.ends[window])
    window, chosen = window[inside], chosen[inside]
    slot = np.arange(len(window)) - np.searchsorted(window, window)
    table = np.zeros((len(windows.starts), 1 + slot.max(initial=0), COLUMNS), np.int32)
    table[window, slot] = shifted(rows[chosen], -windows.starts[window])
    return table
