"""Tables in memory: finding their texts, and adding the predictions as columns. The user's own are never changed."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats.jsonl import with_arguments
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError, some, suggest

if TYPE_CHECKING:
    import pyarrow

ANSWERS = ("spans", "relations")
_USUAL_NAMES = ("sentence", "sent", "content", "body", "raw_text", "full_text", "source_text", "originaltext")
_SPAN_FIELDS = ("start", "end", "text", "label", "score")


def text_column_among(columns: Collection[Any], named: str | None) -> str | None:
    """Returns the column that is `named`, or else `text`, or else the only one with another usual name."""
    if named is not None:
        return named if named in columns else None
    if "text" in columns:
        return "text"
    for names in (["text"], _USUAL_NAMES):
        if found := [each for each in columns if str(each).strip().lower() in names]:
            return found[0] if len(found) == 1 else None
    return None


def no_such_column(where: object, columns: Collection[Any], named: str | None, flag: str) -> CfieError:
    names = list(map(str, columns))
    if named is None:
        return CfieError(f"{where} has the columns {some(names, 20)}. Name the one that holds the texts with {flag}.")
    return CfieError(f"{where} has no column {named!r}, which {flag} names. {suggest(str(named), names[:20])}")


def beside(taken: Collection[Any], names: Iterable[str]) -> list[str]:
    """Returns our columns' names. One that the user has too gets `predicted_` in front."""
    return [beside(taken, [f"predicted_{name}"])[0] if name in taken else name for name in names]


def record_of(row: Mapping[str, Any], column: str, id: str, task: str, where: str) -> Record:
    """Returns what a model is given of a row. A missing text is empty. Only a model for `re` reads its spans."""
    text = row.get(column)
    if isinstance(text, bytes | Collection) and not isinstance(text, str):
        raise CfieError(f"{where}: the column {column!r} holds {type(text).__name__}, and not text.")
    text = "" if text is None or str(text == text) != "True" else str(text)  # NaN and NA do not equal themselves.
    given = {name: list(row[name]) for name in ANSWERS if task == "re" and _is_list(row.get(name))}
    if "spans" not in given:
        return Record(id, text, labelled=False)
    given["relations"] = [_with_listed_args(each) for each in given.get("relations", ())]
    return dataclasses.replace(with_arguments(Fields({"text": text, **given}, where)), id=id)


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | Mapping)


def _with_listed_args(relation: Any) -> Any:
    """pandas holds a nested list as a NumPy array."""
    is_array = isinstance(relation, dict) and hasattr(relation.get("args"), "tolist")
    return relation | {"args": relation["args"].tolist()} if is_array else relation


class _Column(list):
    """One of our columns. It tells Arrow its type, which a batch without predictions would not show."""

    def __init__(self, name: str, cells: Iterable[list[dict[str, Any]]]) -> None:
        super().__init__(cells)
        self.name = name

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa

        return pa.array(list(self), type or _type_of(self.name))


def _type_of(name: str) -> Any:
    import pyarrow as pa

    span = zip(_SPAN_FIELDS, (pa.int64(), pa.int64(), pa.string(), pa.string(), pa.float64()), strict=True)
    relation = {"args": pa.list_(pa.int64()), "label": pa.string(), "score": pa.float64()}
    return pa.list_(pa.struct(span if name == "spans" else relation))


def _answers(records: Sequence[Record]) -> list[_Column]:
    spans = ([{name: getattr(span, name) for name in _SPAN_FIELDS} for span in each.spans] for each in records)
    links = ([{"args": list(r.args), "label": r.label, "score": r.score} for r in each.relations] for each in records)
    return list(map(_Column, ANSWERS, (spans, links)))


def answer_schema(schema: "pyarrow.Schema") -> "pyarrow.Schema":
    """Returns the schema of a table with our columns."""
    return with_answers(schema.empty_table(), []).schema


def with_answers(table: Any, records: Sequence[Record]) -> Any:
    """Returns an Arrow table or batch with our columns."""
    for name, column in zip(beside(table.column_names, ANSWERS), _answers(records), strict=True):
        table = table.append_column(name, column.__arrow_array__())
    return table


def is_frame(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "column_names")


def predict_frame(frame: Any, named: str | None, task: str, predict: Callable[[list[Record]], list[Record]]) -> Any:
    """Returns a copy of a pandas DataFrame, an Arrow table or batch, or a mapping of columns, with our columns."""
    is_pandas, is_arrow = _is_a(frame, "pandas", "DataFrame"), _is_a(frame, "pyarrow", "Table", "RecordBatch")
    if not (is_pandas or is_arrow or isinstance(frame, Mapping)):
        raise CfieError(
            f"A {type(frame).__name__} is not taken. Give a pandas DataFrame or an Arrow table, or for a Hugging Face "
            "dataset call dataset.map(extractor, batched=True)."
        )
    names = list(frame.column_names if is_arrow else frame.keys())
    if (column := text_column_among(names, named)) is None:
        raise no_such_column("The table", names, named, "text_column=")
    if names.count(column) > 1:
        raise CfieError(f"The table has several columns called {column!r}. Keep one.")
    if isinstance(frame[column], str | None):
        raise CfieError(f"{column!r} is one text, and not a column of them. With datasets, pass batched=True to map.")

    def cells(name: str) -> list[Any]:
        if is_pandas:
            return frame[name].astype(object).where(frame[name].notna(), None).tolist()
        return frame[name].to_pylist() if is_arrow else list(frame[name])

    read = [column, *(name for name in ANSWERS if task == "re" and name in names)]
    rows = (dict(zip(read, values, strict=True)) for values in zip(*map(cells, read), strict=True))
    records = predict([record_of(row, column, str(at), task, f"Row {at}") for at, row in enumerate(rows, 1)])
    if is_arrow:
        return with_answers(frame, records)
    added = dict(zip(beside(names, ANSWERS), _answers(records), strict=True))
    if is_pandas:
        return frame.assign(
            **{name: sys.modules["pandas"].Series(own, frame.index, object) for name, own in added.items()}
        )
    return {**frame, **added}


def _is_a(value: Any, module: str, *kinds: str) -> bool:
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], kind) for kind in kinds))
