"""A user's cells on their way to an output of another kind: from Python's values to Arrow's types, and back."""

import base64
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from cfie_jax.applying.rows import Cells, InBatch, Input
from cfie_jax.corpus.readers.objects import PARQUET_ROWS
from cfie_jax.support.messages import CfieError


class Layout(NamedTuple):
    rows: int
    schema: Any
    """Arrow's. A column whose values have no common type is text."""


def survey(given: Input, with_types: bool) -> Layout:
    """Goes through the input once, so that a fault in it shows before any work is done."""
    import pyarrow as pa

    if stored := given.stored_layout():
        return Layout(*stored)
    rows, count, types, inexact = given.rows(), 0, dict[str, Any](), set[str]()
    while part := as_dicts([row.cells for row in itertools.islice(rows, PARQUET_ROWS)]):
        count += len(part)
        for name in dict.fromkeys(itertools.chain.from_iterable(part)):
            earlier = types.setdefault(name, pa.null())
            if with_types and earlier != pa.string():
                types[name] = _common_type(earlier, values := [row.get(name) for row in part])
                inexact |= {name} if any(map(_is_no_float, values)) else set()
    return Layout(count, pa.schema(types | {name: pa.string() for name in inexact if "double" in str(types[name])}))


def _is_no_float(value: Any) -> bool:
    """Returns whether a value would be spoilt in a column of floats. An object's keys have a column each."""
    if isinstance(value, list):
        return any(map(_is_no_float, value))
    return isinstance(value, bool) or (isinstance(value, int) and abs(value) > 2**53)


def _common_type(earlier: Any, values: list[Any]) -> Any:
    import pyarrow as pa

    try:
        both = [pa.schema({"": each}) for each in (earlier, pa.array(values).type)]
        common = pa.unify_schemas(both, promote_options="permissive").field(0).type
        pa.array(values, common)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.string()
    return pa.string() if "struct<>" in str(common) else common  # Parquet has no empty object.


def as_arrow(cells: Sequence[Cells], schema: Any) -> Any:
    import pyarrow as pa

    if all(isinstance(each, InBatch) and each.batch.schema == schema for each in (cells[0], cells[-1])):
        table = pa.Table.from_batches(_slices(cells))
        if len(table) == len(cells) and table.schema == schema:
            return table
    rows = as_dicts(cells)
    columns = {field: [row.get(field.name) for row in rows] for field in schema}
    typed = [[as_text(cell) for cell in own] if field.type == pa.string() else own for field, own in columns.items()]
    try:
        return pa.table(typed, schema=schema)
    except pa.ArrowException as error:
        raise CfieError(f"The input's values fit no Parquet column ({error}). Write JSON Lines instead.") from error


def as_dicts(cells: Sequence[Cells]) -> list[dict[str, Any]]:
    stored = itertools.chain.from_iterable(batch.to_pylist() for batch in _slices(cells))
    try:
        return [each if isinstance(each, dict) else next(stored) for each in cells]
    except (OverflowError, ValueError) as error:
        raise CfieError(f"A cell of the input cannot be converted ({error}). Write Parquet instead.") from error


def _slices(cells: Iterable[Cells]) -> Iterator[Any]:
    for _, group in itertools.groupby(
        (each for each in cells if isinstance(each, InBatch)), lambda each: id(each.batch)
    ):
        first, *others = group
        yield first.batch.slice(first.row, 1 + len(others))


def as_text(cell: Any) -> str | None:
    """Lists and objects become JSON."""
    if cell is None or isinstance(cell, str):
        return cell and cell.encode(errors="replace").decode()
    return as_text(
        json.dumps(cell, ensure_ascii=False, default=spelt) if isinstance(cell, list | dict | bool) else spelt(cell)
    )


def spelt(value: Any) -> str:
    """Returns as text what JSON has no type for: a date as ISO 8601 has it, and bytes in Base64."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
