"""The input of `predict`, row by row. A table is the user's own data, and anything else is read as a corpus."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

from cfie_jax.applying.detecting import first_objects, header_of, is_corpus
from cfie_jax.corpus import limits
from cfie_jax.corpus.readers import archives, folders, objects, stream
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats import docbin
from cfie_jax.corpus.readers.sheets import SEPARATORS, Sheet, rows_of
from cfie_jax.corpus.readers.source import ReadOptions, Source
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.text import TextFile, existing
from cfie_jax.inference.frames import ANSWERS, no_such_column, record_of, text_column_among
from cfie_jax.support.files import file_stamp
from cfie_jax.support.messages import CfieError, inform, some, warn

_TABLE_NAME = re.compile(r"[^_].*\.(parquet|csv|tsv|jsonl|ndjson|json)(\.gz)?", re.IGNORECASE)


class InBatch(NamedTuple):
    """A row of a Parquet file, whose cells stay in Arrow's own types."""

    batch: Any
    row: int


Cells = dict[str, Any] | InBatch


class Row(NamedTuple):
    record: Record
    cells: Cells


@dataclass(frozen=True)
class Columns:
    """The columns that the user has named."""

    text: str | None = None
    id: str | None = None


class _Table(NamedTuple):
    source: Source
    text: str
    id: str
    """The columns of the texts and of the ids."""
    read: Callable[[], Iterator[tuple[str, dict[str, Any], Cells]]]
    """Yields each row's place, the cells that are read, and all its cells."""


class Input(Protocol):
    path: Path
    is_table: bool
    """Whether its rows are a table's. Otherwise they are a corpus's records."""

    def stamps(self) -> list[Any] | None:
        """Returns what changes when the input does. A pipe has nothing of the kind."""
        return None

    def stored_layout(self) -> tuple[int, Any] | None:
        """Returns the number of rows and their schema, if the input is Parquet with one schema."""
        return None

    def rows(self) -> Iterator[Row]: ...


@dataclass
class OneText(Input):
    text: str
    path: Path = Path("--text")
    is_table: bool = False

    def rows(self) -> Iterator[Row]:
        yield Row(Record("1", self.text, labelled=False), {"id": "1", "text": self.text})


class Files(Input):
    """A file, a folder or a pipe. `copy` holds what came through a pipe, since it is read more than once."""

    def __init__(self, path: Path, options: ReadOptions, columns: Columns, copy: Path | None = None) -> None:
        self.path, self._options, self._columns, self._copy = path, options, columns, copy
        self._tables = self._find_tables()
        self.is_table = bool(self._tables)
        if not self.is_table and (columns.text or columns.id):
            raise CfieError(f"{path} is not a table, so --text_column and --id_column do not apply.")

    def stamps(self) -> list[Any] | None:
        return None if self._copy else [file_stamp(file) for file in folders.files_read(self.path)]

    def stored_layout(self) -> tuple[int, Any] | None:
        if not (self._tables and all(each.source.syntax is objects.parquet_values for each in self._tables)):
            return None
        counts, schemas = zip(*(self._parquet_layout(each.source) for each in self._tables), strict=True)
        return (sum(counts), schemas[0]) if all(each.equals(schemas[0]) for each in schemas) else None

    def rows(self) -> Iterator[Row]:
        if not self._tables:
            for record in stream(self.path, self._options, self._copy):
                names = {"id": record.id} | ({"doc_id": record.doc_id} if record.doc_id else {}) | {"text": record.text}
                yield Row(record, names | {key: value for key, value in record.extra.items() if key not in ANSWERS})
        for source, column, id_column, read in self._tables:
            within = "" if source.path == self.path else f"{source.path.relative_to(self.path).as_posix()}:"
            partitions = self._partitions(source)
            for number, (place, values, cells) in enumerate(read(), 1):
                name = values.get(id_column)
                id = f"{within}{number}" if name in (None, "") else str(name)
                record = record_of(values, column, id, self._options.task, f"{source.path}, {place}")
                limits.check_length(record, source.path)
                yield Row(record, partitions | cells if partitions and isinstance(cells, dict) else cells)

    def _find_tables(self) -> list[_Table]:
        if self._options.format not in (None, "table"):
            return []
        if self._copy or not self.path.is_dir():
            copy, encoding = self._copy, self._options.encoding
            table = self._table(TextFile(self.path, encoding, (lambda: copy.open("rb")) if copy else None))
            return [table] if table else []
        visible = [file for file in folders.visible_files(self.path) if file.name != "_SUCCESS"]
        named = [each for each in visible if _TABLE_NAME.fullmatch(each.name)]
        documents = set(folders.document_files(self.path)).intersection(visible).difference(named)
        if len(named) < len(documents) or folders.corpus_files(self.path):
            return []
        files = [each for each in named if not Source(TextFile(each), self._options).is_empty]
        tables = [self._table(TextFile(file, self._options.encoding)) for file in files]
        if tables and all(tables) and (others := sorted(each.relative_to(self.path) for each in {*visible} - {*files})):
            warn(f"{self.path} is read as a table, without {len(others):,} empty or other file(s): {some(others)}.")
        return [table for table in tables if table] if all(tables) else []

    def _table(self, file: TextFile) -> _Table | None:
        """Returns None for a corpus: a file without rows, or with tokens, or for `re` with pairs."""
        source = Source(file, self._options)
        if not (self._copy or existing(file.path)) or source.is_empty or source.magic.startswith(archives.ZIP_MAGIC):
            return None
        if docbin.is_docbin(source):
            return None
        if source.syntax is objects.parquet_values:
            names, read = self._parquet_layout(source)[1].names, partial(self._parquet_rows, source)
        elif source.syntax:
            sample = [item.values for item in first_objects(source)]
            names, read = list(dict.fromkeys(itertools.chain(*sample))), partial(_object_rows, source)
        elif sheet := header_of(source, self._columns.text):
            names, read = list(sheet.names), partial(_sheet_rows, source, sheet)
        else:
            return None
        column = text_column_among(names, self._columns.text)
        if not (self._columns.text or self._columns.id) and (not names or is_corpus(source, column)):
            return None
        if column is None:
            raise no_such_column(file.path, names, self._columns.text, "--text_column")
        if self._columns.id not in (None, *names):
            raise no_such_column(file.path, names, self._columns.id, "--id_column")
        if repeated := [name for name in dict.fromkeys(names) if name and names.count(name) > 1]:
            raise CfieError(f"{file.path} has several columns called {repeated[0]!r}. Name them apart.")
        id_column = self._columns.id or min(
            (name for name in names if name.strip().lower() == "id"), key="id".__ne__, default="id"
        )
        return _Table(source, column, id_column, partial(read, (column, id_column)))

    def _partitions(self, source: Source) -> dict[str, str]:
        """Returns the columns that a table has in its folders' names, as in `year=2020`."""
        above = source.path.relative_to(self.path).parts[:-1] if source.path != self.path else ()
        return {key: unquote(value) for key, sign, value in (name.partition("=") for name in above) if sign}

    def _parquet_rows(self, source: Source, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, Any], Cells]]:
        with objects.open_parquet(source.file) as table:
            wanted = (*columns, *(ANSWERS if self._options.task == "re" else ()))
            read, numbers = [name for name in table.schema_arrow.names if name in wanted], itertools.count(1)
            for stored in table.iter_batches(objects.PARQUET_ROWS, use_threads=False):
                batch = self._with_partitions(stored, source)
                for at, values in enumerate(batch.select(read).to_pylist()):
                    yield f"row {next(numbers)}", values, InBatch(batch, at)

    def _parquet_layout(self, source: Source) -> tuple[int, Any]:
        with objects.open_parquet(source.file) as table:
            return table.metadata.num_rows, self._with_partitions(table.schema_arrow.empty_table(), source).schema

    def _with_partitions(self, table: Any, source: Source) -> Any:
        import pyarrow

        for key, value in self._partitions(source).items():
            table = table if key in table.column_names else table.append_column(key, pyarrow.repeat(value, len(table)))
        return table


def _object_rows(source: Source, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, Any], Cells]]:
    assert source.syntax is not None
    numbers = itertools.count(1)
    for line, value in source.syntax(source.file):
        if isinstance(value, CfieError):
            raise value
        for row in [value] if isinstance(value, dict) and columns[0] in value else objects.unwrapped(value):
            place = f"line {line}" if line else f"record {next(numbers)}"
            if not isinstance(row, dict):
                raise CfieError(f"{source.path}, {place}: {str(row)[:60]} is no JSON object.")
            if columns[0] not in row and (key := Fields(row, place).key_of(objects.TOKEN_KEYS, list)):
                raise CfieError(f"{source.path}, {place}: this row has {key!r} and no {columns[0]!r}. Add its text.")
            yield place, row, row


def _sheet_rows(source: Source, sheet: Sheet, _: Sequence[str]) -> Iterator[tuple[str, dict[str, Any], Cells]]:
    """A column without a name is called by its number, unless it is the first, as pandas writes an index."""
    names = [name if name or not at else f"column {at + 1}" for at, name in enumerate(sheet.names)]
    if sheet.header_line > 1:
        inform(f"{source.path}: the header is taken to be line {sheet.header_line}.")
    for line, cells in rows_of(source, sheet):
        if any(cells[len(names) :]):
            raise source.error(
                line,
                f"{len(cells)} cells, where the header has {len(names)}. Cells are parted by "
                f"{SEPARATORS[sheet.separator]}, and one that holds such a character needs quotation marks.",
            )
        if len(cells) > 1 or (cells and (len(names) == 1 or cells[0].strip())):
            row = dict(itertools.zip_longest(names, cells[: len(names)]))
            yield f"line {line}", row, row
