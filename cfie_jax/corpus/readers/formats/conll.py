"""CoNLL columns: a word on each row, and a blank line between sentences. The content says which column is which."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.columns import Row, Shape, column_roles, commonest_shape, shapes_of
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Pair, Sentence, tagged_records, without_empty_words
from cfie_jax.corpus.readers.tags import Dialect, is_tag, is_typed_tag
from cfie_jax.corpus.records import Record

_DOCSTART = re.compile("-DOCSTART-", re.IGNORECASE)
_DOCUMENT_MARK = re.compile(r"[\ufeff ]*-DOCSTART-", re.IGNORECASE)
_RELATIONS = re.compile(r"#\s*relations\s*=(.*)")
_MAX_TITLE_ROWS = 3
_SUFFIXES = (".iob", ".iob2", ".bio", ".bmes", ".bioes")


def is_conll(source: Source) -> bool:
    is_named = ("conll" in source.name.suffix and source.name.suffix != ".conllu") or source.name.suffix in _SUFFIXES
    return is_named or has_tags((number, cells_of(line)) for number, line in enumerate(source.head, 1))


def has_tags(rows: Iterable[Row]) -> bool:
    """Returns whether most rows have one shape, with a column of tags in it."""
    shapes = shapes_of(_word_rows(rows))
    if not shapes or not (usual := commonest_shape(shapes)).is_tagged():
        return False
    wider = (shape for shape in shapes.values() if shape.width > usual.width)  # A label with spaces widens its row.
    alike = usual.rows + sum(shape.rows for shape in wider if all(map(is_typed_tag, shape.cells[usual.width - 1])))
    return 2 * alike > sum(shape.rows for shape in shapes.values())


def cells_of(line: str) -> list[str]:
    """Returns a row's cells: parted by tabs if it has any between them, and otherwise by spaces."""
    line = line.rstrip(" \t")
    if "\t" in line and not line.startswith("\t "):
        return [cell.strip(" ") or cell for cell in line.split("\t")] if " " in line else line.split("\t")
    cells = line.split(" ")
    return list(filter(None, cells)) if "" in cells else cells


def read(source: Source) -> Iterator[Record]:
    has_tabs = ["\t" in line.strip() for line in source.head if line.strip() and line[0] != "#"]
    return read_rows(source, _rows, by_spaces=2 * sum(has_tabs) < len(has_tabs))


def _rows(source: Source) -> Iterator[Row]:
    """Yields each line's cells. In a file parted by tabs, a title above the first tab stays one cell."""
    with_tabs = [number for number, line in enumerate(source.head, 1) if "\t" in line.strip()]
    first = with_tabs[0] if with_tabs and not any(map(is_tag, " ".join(source.head[: with_tabs[0] - 1]).split())) else 0
    for number, line in source.file.lines():
        yield number, [line.strip()] if number < first <= 9 and line.strip() and line[0] != "#" else cells_of(line)


def read_rows(source: Source, rows_of: Callable[[Source], Iterable[Row]], by_spaces: bool = False) -> Iterator[Record]:
    """Yields a record for each sentence of rows without a header. Rows of one cell are unlabelled."""

    def measure(files: Sequence[Source]) -> dict[int, Shape]:
        return shapes_of(row for file in files for row in _word_rows(_without_title(file, rows_of(file))))

    pooled = source.survey("shapes", measure)
    shapes = measure([source.quietly()]) if len(source.peers) > 1 else pooled
    if not shapes:
        return
    shape = pooled[commonest_shape(shapes).width]
    if shape.has_languages:
        source.note("the language before each word, such as en:, was left out", f"column {shape.word + 1}")
    sentences = _sentences(source, _without_title(source, rows_of(source)), shape, by_spaces)
    yield from tagged_records(source, sentences, {f"column {at + 1}": shape.cells[at] for at in shape.tags})


def _holds(source: Source, pattern: re.Pattern[str]) -> bool:
    with source.file.open_text(newline=None) as stream:
        return any(map(pattern.search, iter(lambda: stream.read(1 << 20) + stream.readline(limits.MAX_RECORD), "")))


def _word_rows(rows: Iterable[Row]) -> Iterator[list[str]]:
    """Yields the cells of the rows that can only be words. One that opens with a lone # may be a comment."""
    for _, cells in rows:
        if cells and (cells[0][:1] not in "#-\ufeff " or not _is_remark(cells)):
            yield cells


def _is_remark(cells: Sequence[str]) -> bool:
    is_comment = cells[0].partition(" ")[0] in ("#", "##") and not (len(cells) > 1 and is_tag(cells[-1]))
    return is_comment or bool(_DOCUMENT_MARK.match(cells[0]))


def _without_title(source: Source, rows: Iterable[Row]) -> Iterator[Row]:
    """Drops a title: rows that end with the columns' names, or a first paragraph without tags above rows with them."""
    rows = iter(rows)
    first = list(itertools.islice(rows, 200))
    filled = [at for at, (_, cells) in enumerate(first) if any(cells) and not _is_remark(cells)]
    table = [list(filter(None, first[at][1])) for at in filled]
    tagged = [is_tag(cells[-1]) or "O" in cells or any(map(is_typed_tag, cells)) for cells in table]
    for count, at in enumerate(filled[: _MAX_TITLE_ROWS + 1], 1):
        line, cells, below = first[at][0], table[count - 1], table[count:]
        if tagged[count - 1]:
            break
        roles, has_prefixes = column_roles(cells).keys(), any(is_typed_tag(cell) for row in below for cell in row[1:])
        is_paragraph = below and (not first[at + 1][1] or cells[0].startswith("sep="))
        is_unlike = has_prefixes or all(len(row) != len(cells) for row in below)
        is_narrow = len(cells) == 1 and all(len(row) > 1 for row in below)
        is_header = "token" in roles and ("tag" in roles or (has_prefixes and all(tagged[count:])))
        if is_header or (is_paragraph and (is_narrow or (all(tagged[count:]) and is_unlike))):
            source.note("a title above the first word was skipped", f"line {line}")
            return itertools.chain(first[at + 1 :], rows)
    return itertools.chain(first, rows)


def _sentences(source: Source, rows: Iterable[Row], shape: Shape, by_spaces: bool) -> Iterator[Sentence]:
    has_documents, has_pairs = _holds(source, _DOCSTART), source.reads_links and _holds(source, _RELATIONS)
    names = {at: f"column {at + 1}" for at in shape.tags}
    for number, (document, comments, block) in enumerate(_blocks(rows, shape), 1):
        with source.skipping():
            lines, table = [line for line, _ in block], [cells for _, cells in block]
            if any(len(cells) != shape.width for cells in table):
                table = [_mended(source, row, shape, by_spaces) for row in block]
            columns = {name: [cells[at].strip() for cells in table] for at, name in names.items()}
            fields = {"doc_id": f"{source.path.name}:{document}" if has_documents else None}
            sentence = Sentence(str(number), shape.words_of(table), columns, lines, fields=fields)
            if (sentence := without_empty_words(source, sentence, columns)).words:
                yield sentence._replace(pairs=list(_pairs(source, comments, sentence))) if has_pairs else sentence


def _blocks(rows: Iterable[Row], shape: Shape) -> Iterator[tuple[int, list[Row], list[Row]]]:
    """Yields each sentence's document number, comments and rows. A first column of numbers can end a sentence too."""
    dialects = {at: Dialect(shape.cells[at]) for at in shape.tags}
    comments: list[Row] = []
    block: list[Row] = []
    document = 0
    for row in rows:
        cells = row[1]
        is_mark = bool(cells and cells[0][:1] in "-\ufeff " and _DOCUMENT_MARK.match(cells[0]))
        if cells and cells[0][:1] == "#" and _is_comment(cells, shape, dialects, inside=bool(block)):
            comments.append(row)
            continue
        if block and (not cells or is_mark or (shape.word and shape.opens_sentence(block[-1][1], cells))):
            yield document, comments, block
            comments, block = [], []
        document += is_mark
        if cells and not is_mark and len(block) <= limits.MAX_GIVEN_SENTENCE and not shape.is_word_range(cells):
            block.append(row)
    if block:
        yield document, comments, block


def _is_comment(cells: Sequence[str], shape: Shape, dialects: dict[int, Dialect], inside: bool) -> bool:
    """A row that opens with # is a word if it has the shape of the others. Inside a sentence, most are words."""
    if len(cells) < shape.width or (len(cells) > shape.width and not any(map(is_tag, cells[shape.width - 1 :][:1]))):
        return not inside or cells[0] == "#"
    fits = all(
        is_tag(cells[at]) or (cells[at] in dialect.counts and not (dialect.is_typed and dialect.is_plain(cells[at])))
        for at, dialect in dialects.items()
    )
    return (not fits and not inside) or (cells[0] == "#" and cells[2:3] == ["="])


def _mended(source: Source, row: Row, shape: Shape, by_spaces: bool) -> list[str]:
    """Returns a row's cells in the file's shape, if it has a label with spaces, more cells, stray tabs or no word."""
    line, cells = row
    last, spaced = shape.width - 1, [word for cell in cells for word in cell.split(" ") if word]
    if len(cells) == shape.width:
        return cells
    if len(cells) > last > 0 and last in shape.tags and cells[last][1:] and not any(map(is_tag, cells[last + 1 :])):
        dialect = Dialect(shape.cells[last])
        if dialect.is_typed and not dialect.is_plain(cells[last]):
            if not by_spaces:
                source.note("cells after the tag, which the other rows lack, were left out", f"line {line}")
            return [*cells[:last], " ".join(cells[last:]) if by_spaces else cells[last]]
    if len(spaced) == shape.width:
        return spaced
    if len(cells) == last and cells[-1] == "O" and shape.tags == [1] == [last]:
        return ["", "O"]
    raise source.error(line, f"the other rows have {shape.width} column(s), and this has {str(cells)[:80]}.")


def _pairs(source: Source, comments: Sequence[Row], sentence: Sentence) -> Iterator[Pair]:
    """Yields the relations of Flair's comment `# relations = 1;2;4;4;label|...`, which counts words from 1."""
    for line, cells in comments:
        listed = _RELATIONS.fullmatch(" ".join(cells))
        for given in filter(str.strip, listed[1].split("|")) if listed else ():
            match = re.fullmatch(r"(\d{1,9});(\d{1,9});(\d{1,9});(\d{1,9});(.+)", given.strip())
            ranges = [(int(match[at]) - 1, int(match[at + 1])) for at in (1, 3)] if match else []
            if not match or not all(0 <= start < end <= len(sentence.words) for start, end in ranges):
                raise source.error(line, f"a relation is four of the sentence's words and a label, not {given[:60]!r}.")
            yield ranges, match[5]
