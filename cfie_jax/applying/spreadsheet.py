"""Predictions as the cells of a CSV or TSV table, with a row for each span, relation and event argument."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from cfie_jax.corpus.records import Record, Span, finds_spans
from cfie_jax.evaluation.relation_scores import directed
from cfie_jax.tasks.protocol import Task

_ROLES = ("subject", "object", "third")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NUMBER = re.compile(r"-\d+([.,]\d+)?([eE][-+]?\d+)?")

Cell = str | float | None


def header(task: Task) -> list[str]:
    """A span is its row's subject. An argument's subject is the trigger. Offsets count characters in the text."""
    roles = _ROLES[: task.arity]
    return ["kind", "label", "score", *(role + end for role in roles for end in ("", "_type", "_start", "_end"))]


def rows(record: Record, task: Task) -> Iterator[list[Cell]]:
    """A relation model's rows also list the spans that it was given."""
    given = [] if finds_spans(task.config.task) else record.spans
    yield from (["span", span.label, span.score, *_cells(span)] for span in given)
    for kind, label, score, spans in task.annotations(record):
        if label != task.negative_label:
            stem, order = directed(label, range(len(spans))) if len(spans) > 1 else (label, [0])
            yield [kind, stem, score, *(cell for at in order for cell in _cells(spans[at]))]


def _cells(span: Span) -> list[Cell]:
    return [span.text, span.label, span.start, span.end]


def encoded(table: Iterable[Sequence[Cell]], separator: str) -> bytes:
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in table)
    return stream.getvalue().encode(errors="replace")


def _as_text(cell: Cell) -> Cell:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
