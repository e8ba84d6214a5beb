"""Predictions as a CSV table, with a row for each span, relation and event argument."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from cfie_jax.corpus.records import Record, Span
from cfie_jax.evaluation.relation_scores import directed
from cfie_jax.tasks.protocol import Task

_ROLES = ("subject", "object", "third")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

Cell = str | float | None


def csv_lines(records: Iterable[Record], task: Task) -> Iterator[bytes]:
    """Yields the table in UTF-8, after the mark by which spreadsheets know that encoding.

    A span is its row's subject. An argument's subject is the trigger. Offsets count characters in the record's text.
    """
    pairing = task.vocabulary.pairing
    roles = _ROLES[: pairing.arity if pairing else 2 if task.vocabulary.links else 1]
    header = [
        "id",
        "kind",
        "label",
        "score",
        *(role + end for role in roles for end in ("", "_type", "_start", "_end")),
    ]
    yield codecs.BOM_UTF8 + _encoded([header], len(header))
    for record in records:
        yield _encoded(_rows(record, task), len(header))


def _rows(record: Record, task: Task) -> Iterator[list[Cell]]:
    of_events = task.config.task == "events"
    triggers = set(task.vocabulary.of_spans().labels)
    for span in record.spans:
        if not of_events or span.label in triggers:
            yield [record.id, "trigger" if of_events else "span", span.label, span.score, *_cells(span)]
    for relation in record.relations:
        if relation.label and relation.label != task.negative_label:
            label, args = directed(relation.label, relation.args)
            cells = [cell for index in args for cell in _cells(record.spans[index])]
            yield [record.id, "argument" if of_events else "relation", label, relation.score, *cells]


def _cells(span: Span) -> list[Cell]:
    return [span.text, span.label, span.start, span.end]


def _encoded(rows: Iterable[Sequence[Cell]], columns: int) -> bytes:
    stream = io.StringIO()
    padded = ([*map(_as_text, row), *[None] * (columns - len(row))] for row in rows)
    csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC).writerows(padded)
    return stream.getvalue().encode(errors="replace")


def _as_text(cell: Cell) -> Cell:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
