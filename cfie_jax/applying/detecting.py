"""Finding a table's header, and telling a user's own table from a corpus that is written as one."""

import contextlib
import csv
import itertools
from dataclasses import replace

from cfie_jax.corpus.readers import format_table, objects
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.sheets import SEPARATORS, Sheet, find_sheet
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tags import is_typed_tag
from cfie_jax.inference.frames import text_column_among

_SAMPLED_ROWS, _TITLE_ROWS = 200, 20


def first_objects(source: Source) -> list[Fields]:
    return list(itertools.islice(source.quietly().objects(), _SAMPLED_ROWS))


def header_of(source: Source, text_column: str | None) -> Sheet | None:
    """Returns how a file is CSV or TSV. The header is its first line, unless one below titles has the texts' column."""
    is_named = source.name.suffix in (".csv", ".tsv") or source.options.format or text_column
    if not is_named and format_table.recognised(source) != "table":
        return None
    sheets, separators = [], ("\t" if source.name.suffix == ".tsv" else ",", *SEPARATORS)
    for above, separator in itertools.product(range(min(_TITLE_ROWS, len(source.head))), separators):
        reader = csv.reader((f"{line}\n" for line in source.head[above:]), delimiter=separator)
        with contextlib.suppress(csv.Error):
            if source.head[above].strip():
                names = next(reader)
                sheets.append((above, Sheet(separator, above + reader.line_num, names, is_plain=True)))
    with_texts = [
        (above, sheet)
        for above, sheet in sheets
        if text_column_among(sheet.names, text_column)
        and all(_is_title(each, sheet) for at, each in sheets if at < above and each.separator == sheet.separator)
    ]
    _, best = min(with_texts or sheets, key=lambda pair: (pair[0], -len(pair[1].names)), default=(0, None))
    return replace(best, separator="\t") if best and len(best.names) == 1 else best  # Commas are then text.


def _is_title(line: Sheet, header: Sheet) -> bool:
    filled = sum(map(bool, line.names))
    return not filled or (bool(line.names[0]) and filled < sum(map(bool, header.names)))


def is_corpus(source: Source, column: str | None) -> bool:
    """Returns whether the file gives tokens or records, or for `re` pairs. `column` is the one that has texts."""
    if not source.syntax:
        return _has_words_or_pairs(source, column)
    first = first_objects(source)
    if column is None or any(item.key_of([column], list) or item.key_of([column], dict) for item in first[:1]):
        return any(map(_has_tokens, first)) or format_table.recognised(source) is not None
    if source.syntax is objects.parquet_values:
        return source.task == "re" and format_table.recognised(source) not in (None, "records")
    if any(map(_has_tokens, first)):
        return True
    if source.task == "re":
        return format_table.recognised(source) is not None
    return any(item.has("spans") for item in first) and format_table.recognised(source) == "records"


def _has_tokens(item: Fields) -> bool:
    match item.values:
        case {"tokens": [str(), *_]} | {"sentence_starts": list()}:
            return True
    return False


def _has_words_or_pairs(source: Source, column: str | None) -> bool:
    """Returns whether a row is a word or a list of them, or for `re` quotes two arguments from its text."""
    if column is None and format_table.recognised(source) not in (None, "table"):
        return True
    if (sheet := find_sheet(source, certain=True)) is None or not sheet.names:
        return sheet is not None
    rows = list[list[str]]()
    with contextlib.suppress(csv.Error):
        lines = source.head[sheet.header_line : sheet.header_line + _SAMPLED_ROWS]
        rows = [row for row in csv.reader(lines, delimiter=sheet.separator) if len(row) == len(sheet.names)]
    cells = {role: [row[at] for row in rows] for role, at in sheet.roles.items()}
    if source.task == "re" and {"text", "head", "tail"} <= cells.keys():
        quoting = zip(*(map(str.lower, cells[role]) for role in ("text", "head", "tail")), strict=True)
        return 2 * sum(head in text and tail in text for text, head, tail in quoting) > len(rows)
    words = cells.get("token", cells.get("text", []))
    if all(map(str.isdecimal, words)):
        return False
    if column is None:
        prose = (cell for row in rows for at, cell in enumerate(row) if at not in sheet.roles.values() and " " in cell)
        return "token" in cells and ("tag" in cells or sum(1 for _ in prose) <= len(rows) / 2)
    tags, texts = cells.get("tag", []), cells.get("text", words)
    numbers_sentences = "token" in cells and column.lower().startswith("sent") and len(set(texts)) < len(rows)
    has_tags = "O" in tags and (any(map(is_typed_tag, tags)) or 2 * tags.count("O") > len(tags))
    return (has_tags or numbers_sentences) and 10 * sum(" " in each.strip() for each in words) < len(words)
