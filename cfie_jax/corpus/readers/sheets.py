"""CSV and TSV as cells: the separator, the quoting and the header. Every cell is text."""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.columns import Row, column_roles
from cfie_jax.corpus.readers.formats import conll
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tags import OUTSIDE, are_integers, is_tag, is_typed_tag, look_like_tags
from cfie_jax.support.messages import CfieError

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_TITLE_ROWS = 20
_SENTENCE = re.compile(r"""\[['"][\s\S]*\]|\S+( \S+)+""")
"""Several words in one cell. Their row is no word's, so its cells may run over several lines."""


@dataclass(frozen=True)
class Sheet:
    separator: str
    header_line: int = 0
    """The line of the columns' names, or 0 if there is none."""
    names: Sequence[str] = ()
    """The columns' names. There are none for rows of words and tags without a header."""
    is_plain: bool = False
    """Whether no column has a role, and a row of empty cells is a row too."""

    @property
    def roles(self) -> dict[str, int]:
        return {} if self.is_plain else column_roles(self.names)


def find_sheet(source: Source, certain: bool) -> Sheet | None:
    """Returns how the file is a table. Unless it is `certain` to be one, that takes two known columns or tags."""
    samples = {separator: _sample(source.head, separator) for separator in SEPARATORS}
    is_named = source.name.suffix in (".csv", ".tsv") or source.options.format
    headers = [
        Sheet(separator, line, cells)
        for separator, rows in samples.items()
        for line, cells in rows[:_TITLE_ROWS]
        if _may_be_header(cells, rows) and (is_named or not _is_prose(line, cells, rows))
    ]
    best = max(headers, key=lambda sheet: (len(sheet.roles), -sheet.header_line, sheet.separator), default=None)
    if best and (len(best.roles) > 1 or "tag" in best.roles or _is_above_tags(best.names, samples[best.separator])):
        return best
    with_tabs = [line for line in source.head[:200] if "\t" in line.strip()]
    is_quoted = bool(with_tabs) and all('\t"' in line for line in with_tabs)  # Unquoted, such rows are CoNLL.
    for separator, rows in samples.items():
        filled = [list(filter(None, cells)) for _, cells in rows if cells]
        lists = [cells for cells in filled if len(cells) == 2 and len(cells[0].split()) == len(cells[1].split()) > 1]
        if 2 * sum(all(map(is_tag, cells[1].split())) for cells in lists) > len(filled):
            return Sheet(separator, names=("text", "tag"))
        has_outside = any(not OUTSIDE.isdisjoint(cells[1:]) for cells in filled)
        if (is_quoted if separator == "\t" else not with_tabs) and conll.has_tags(rows) and (certain or has_outside):
            return Sheet(separator)
    if not (best and certain):
        return None
    widest = max((sheet for sheet in headers if sheet.header_line == best.header_line), key=lambda s: len(s.names))
    return widest if len(widest.names) > 1 else Sheet("\t", widest.header_line, widest.names)


def _is_above_tags(names: Sequence[str], rows: Sequence[Row]) -> bool:
    has_tags = any(is_typed_tag(cell) and cell[0] == "B" for _, row in rows for cell in row)
    return has_tags and len(names) > 1 and "O" not in names and not any(map(is_typed_tag, names))


def _is_prose(line: int, names: Sequence[str], rows: Sequence[Row]) -> bool:
    """Returns whether a line with the names of columns only happens to have them, as in "its size, form, type"."""
    is_spaced = any(name.startswith(" ") for name in names) and len(column_roles(names)) < len(names)
    filled = [cells for _, cells in rows if cells and not cells[0].startswith("#")]
    below = [cells for number, cells in rows if number > line and len(cells) == len(names)]
    columns = (Counter(map(str.strip, column)) for column in zip(*below, strict=True))
    if is_spaced and not any(look_like_tags(cells) or (are_integers(cells) and below[1:]) for cells in columns):
        return True
    return 2 * len(below) < len(filled) and (line > 1 or any(name.startswith(" ") for name in names))


def _may_be_header(cells: Sequence[str], rows: Sequence[Row]) -> bool:
    """Returns whether the row names the words or their tags, and is not a word whose label happens to be Type."""
    roles = column_roles(cells)
    if not roles or is_tag(cells[-1]):
        return False
    if "token" in roles or "text" in roles:
        return True
    if "tag" not in roles or len(cells) < 2 or re.match("#+ ", cells[0]):
        return False
    column = [row[roles["tag"]] for _, row in rows if len(row) == len(cells)]
    has_tags = any(map(is_typed_tag, column)) or (len(roles) > 1 and "O" in column)
    return has_tags and not is_tag(column[0]) and column.count(cells[roles["tag"]]) == 1


def _sample(lines: Sequence[str], separator: str) -> list[Row]:
    """Parses each line by itself, so that a stray quotation mark in a title cannot hide the header."""
    rows = (next(csv.reader([line], delimiter=separator), []) for line in lines[:200])
    return [(number, cells if any(map(str.strip, cells)) else []) for number, cells in enumerate(rows, 1)]


def rows_of(source: Source, sheet: Sheet) -> Iterator[Row]:
    """Yields the rows below the header."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD))
    if sheet.header_line > 1:
        source.note("the rows above the header were skipped", f"line {sheet.header_line}")
    return _rows(source, sheet, source.once("quoted", lambda: _is_quoted(source, sheet)))


def _is_quoted(source: Source, sheet: Sheet) -> bool:
    """Returns False if quoting fails or would swallow rows, as in a table that a script wrote."""
    of_words = not sheet.names or "token" in sheet.roles
    word = sheet.roles.get("token", 0)
    with contextlib.suppress(CfieError):
        rows = (row for _, row in _rows(source, sheet, quoted=True))
        cells = (cell for row in rows if not (row[word:] and _SENTENCE.fullmatch(row[word])) for cell in row)
        may_swallow = of_words or (sheet.is_plain and sheet.separator == "\t")
        if not any(may_swallow and sheet.separator in cell and ("\n" in cell or "\r" in cell) for cell in cells):
            return True
        if of_words:
            return False
    widths = {len(cells) for _, cells in _rows(source, sheet, quoted=False) if cells}
    return len(widths) > 1 or not (of_words or sheet.separator == "\t")


def _rows(source: Source, sheet: Sheet, quoted: bool) -> Iterator[Row]:
    lines = (line for _, line in itertools.islice(source.file.lines(keep_ends=True), sheet.header_line, None))
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    spaced = len(sheet.names) > 1 and all(name.startswith(" ") for name in sheet.names[1:])
    reader = csv.reader(lines, delimiter=sheet.separator, quoting=quoting, strict=True, skipinitialspace=spaced)  # type: ignore[arg-type]
    line = sheet.header_line + 1
    try:
        for cells in reader:
            yield line, cells if sheet.is_plain or any(cell.strip(" \t") for cell in cells) else []
            line = sheet.header_line + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.too_long(f"{source.path}, line {line}") from error
        raise source.error(
            line, f"the quotation marks do not pair up ({error}). Double those inside a quoted cell."
        ) from error
