"""The formats that `predict` writes. Each turns a part of the rows into bytes that are appended to those before."""

import codecs
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, ClassVar

from cfie_jax.applying import spreadsheet
from cfie_jax.applying.cells import as_arrow, as_dicts, as_text, spelt
from cfie_jax.applying.rows import Cells
from cfie_jax.corpus.records import Record, json_line
from cfie_jax.inference.frames import ANSWERS, answer_schema, beside, with_answers
from cfie_jax.support.messages import CfieError
from cfie_jax.tasks.protocol import Task

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".arrow", ".feather", ".orc", ".avro", ".conll", ".conllu", ".xml", ".html")
_NOT_WRITTEN_EITHER = (".spacy", ".pkl", ".zip", ".bz2", ".xz", ".zst", ".parquet.gz")
ROW_GROUP_BYTES = 1 << 26


@dataclass(frozen=True)
class Writer(ABC):
    task: Task
    of_table: bool
    """Whether the rows are a table's. Otherwise they are a corpus's records."""
    schema: Any
    """The input's columns, if the format `needs_columns`."""
    for_terminal: bool = False

    needs_columns: ClassVar[bool] = False
    is_converted: ClassVar[bool] = False
    """Whether the appended bytes are not yet the output, which `convert` makes of them."""

    def opening(self) -> bytes:
        return b""

    @abstractmethod
    def part(self, cells: Sequence[Cells], records: Sequence[Record], is_first: bool) -> bytes: ...

    def closing(self) -> bytes:
        return b""

    def convert(self, parts: IO[bytes], output: IO[bytes]) -> None:
        raise NotImplementedError


class JsonLines(Writer):
    def part(self, cells: Sequence[Cells], records: Sequence[Record], is_first: bool) -> bytes:
        return b"".join(self._lines(cells, records))

    def _lines(self, cells: Sequence[Cells], records: Sequence[Record]) -> list[bytes]:
        values = [record.to_json() for record in records]
        if self.of_table:
            values = list(map(_with_own_keys, as_dicts(cells), values))
        return [json_line(value, self.for_terminal, spelt) for value in values]


def _with_own_keys(row: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """The user's keys win, and the predictions then stand under other names."""
    answers = dict(zip(beside(row, ANSWERS), map(record.pop, ANSWERS), strict=True))
    return _without_nan(row) | {key: value for key, value in record.items() if key not in row} | answers


def _without_nan(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class JsonArray(JsonLines):
    def opening(self) -> bytes:
        return b"["

    def part(self, cells: Sequence[Cells], records: Sequence[Record], is_first: bool) -> bytes:
        return b"".join(b",\n" + line[:-1] for line in self._lines(cells, records))[is_first:]

    def closing(self) -> bytes:
        return b"\n]\n"


class Csv(Writer):
    """A row for each prediction, and then the input's columns. A table's row without any keeps one, with blanks."""

    needs_columns = True
    separator: ClassVar[str] = ","

    @property
    def _carried(self) -> list[str]:
        """A corpus's texts may be whole documents, which are not repeated in each row."""
        return [name for name in self.schema.names if name != "id" and (self.of_table or name != "text")]

    def opening(self) -> bytes:
        """It starts with the mark by which spreadsheets know UTF-8."""
        header = ["id", *beside(self._carried, spreadsheet.header(self.task)), *self._carried]
        return codecs.BOM_UTF8 + spreadsheet.encoded([header], self.separator)

    def part(self, cells: Sequence[Cells], records: Sequence[Record], is_first: bool) -> bytes:
        blank, carried, rows = [None] * len(spreadsheet.header(self.task)), self._carried, []
        for own, record in zip(as_dicts(cells), records, strict=True):
            id, others = own.get("id", record.id), [_cell(own.get(name)) for name in carried]
            found = list(spreadsheet.rows(record, self.task)) or [[]] * self.of_table
            rows += [[_cell(id), *each, *blank[len(each) :], *others] for each in found]
        return spreadsheet.encoded(rows, self.separator)


def _cell(value: Any) -> spreadsheet.Cell:
    return value if type(value) in (int, float) else as_text(value)


class Tsv(Csv):
    separator = "\t"


class Parquet(Writer):
    """A Parquet file cannot be continued, so the parts are kept as Arrow streams until the last is there."""

    needs_columns = is_converted = True

    def part(self, cells: Sequence[Cells], records: Sequence[Record], is_first: bool) -> bytes:
        import pyarrow as pa

        table, sink = with_answers(as_arrow(cells, self.schema), records), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
            stream.write_table(table)
        return sink.getvalue().to_pybytes()

    def convert(self, parts: IO[bytes], output: IO[bytes]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        with parquet.ParquetWriter(output, answer_schema(self.schema)) as writer:
            group, size = [], 0
            while parts.read(1):
                parts.seek(-1, 1)
                group.append(pa.ipc.open_stream(parts).read_all())
                if (size := size + group[-1].nbytes) >= ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.concat_tables(group))


WRITERS: dict[str, type[Writer]] = {
    ".jsonl": JsonLines,
    ".json": JsonArray,
    ".csv": Csv,
    ".tsv": Tsv,
    ".parquet": Parquet,
}


def suffix_of(name: str) -> str:
    """Returns the suffix that chooses an output's format, with any `.gz`, or nothing if it has none."""
    lower = name.lower().rstrip("/")
    if lower.endswith(_NOT_WRITTEN_EITHER) or lower.removesuffix(".gz").endswith(_NOT_WRITTEN):
        raise CfieError(f"--output {name} names a format that is not written. Choose from {', '.join(WRITERS)}.")
    return next((each + end for each in WRITERS for end in ("", ".gz") if lower.endswith(each + end)), "")


def writer_for(name: str) -> type[Writer]:
    return WRITERS.get(suffix_of(name).removesuffix(".gz"), JsonLines)
