"""Spreadsheets. The header says what a row is: a word, a sentence with its labels, a span, a pair or raw text."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats import conll, json_layouts, label_studio, tag_lists
from cfie_jax.corpus.readers.formats.raw import annotation_in
from cfie_jax.corpus.readers.marks import Link, Mark, Marked, metadata
from cfie_jax.corpus.readers.objects import literal
from cfie_jax.corpus.readers.sheets import SEPARATORS, Sheet, find_sheet, rows_of
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Sentence, without_empty_words
from cfie_jax.corpus.readers.tags import are_integers, is_tag, look_like_tags
from cfie_jax.corpus.records import UNTYPED, Record
from cfie_jax.support.messages import CfieError

_SAMPLED_ROWS = 1000
_USUAL_NAMES = (
    "Call them word and tag; or text, start, end and label; or text, and label for a list of spans; "
    "or sentence, head, tail and relation; or text alone."
)
_QUOTED_LIST = re.compile(r"""\[\s*['"].*['"]\s*\]$""", re.DOTALL)
_NEW_DOCUMENT = re.compile(r"-DOCSTART-|# ?newdoc$|#+ ?\S*doc(ument)?[_ ]id = (?P<id>.*)", re.IGNORECASE)
_TAGS = 'the column "tag"'
_FAULT = "\0fault"


def read(source: Source) -> Iterator[Record | Marked | Sentence]:
    sheet = _sheet(source)
    if not sheet.names:
        return conll.read_rows(source, lambda file: rows_of(file, sheet))
    roles = sheet.roles.keys()
    word = "token" if "token" in roles else "text"
    filled = (row for row in _filled_rows(source.quietly()) if row.values.get("tag", "?").strip() not in ("", "[]"))
    sample = list(itertools.islice(filled, _SAMPLED_ROWS))
    cells = [row.values["tag"].strip() for row in sample if "tag" in roles]
    are_numbers = word == "text" and len(sample) > 1 and all(row.values.get(word, "").isdecimal() for row in sample)
    if word not in roles or are_numbers:
        raise source.error(sheet.header_line, f"none of the columns {sheet.names[:12]} holds words. {_USUAL_NAMES}")
    rows = _filled_rows(source)
    if {"text", "head", "tail"} <= roles:
        if not source.reads_links:
            raise CfieError(f"{source.path} is a table of relations. Use the task re or joint.")
        return source.each(_pair, rows)
    if {"text", "start", "end", "tag"} <= roles and not ("O" in cells and look_like_tags(Counter(cells))):
        return _spans(source, rows)
    if word == "text" and any(cell.startswith(("[[", "[{", "[(", "{")) for cell in cells):
        if any(label_studio.holds_spans(row.values["label"]) for row in source.quietly().each(_span_list, sample)):
            return label_studio.read_min(source, source.each(_span_list, rows))
        return source.each(json_layouts.marked_text, source.each(_span_list, rows), keys=["label"])
    if any(_is_sentence(row, word) for row in sample):
        return source.each(tag_lists.sentence_of, (_token_list(row, word) for row in rows), named="tag")
    if word == "token" or any(cell and is_tag(cell.split()[0]) for cell in cells):
        return _sentences(source, word)
    _check_unannotated(source, sheet, sample)
    return (Record(row.id, row.values["text"], labelled=False, extra=metadata(row.values, ())) for row in rows)


def _sheet(source: Source) -> Sheet:
    if sheet := source.once("sheet", lambda: find_sheet(source, certain=True)):
        return sheet
    first = next((line for line in source.head if line.strip()), "")
    raise source.error(1, f"no header names the columns, and none holds tags: {first[:80]!r}. {_USUAL_NAMES}")


def _rows(source: Source) -> Iterator[Fields]:
    """Yields each row's cells, under their roles or else their names, with its line as its number.

    A blank row has no cells. One of the wrong width has its error under `_FAULT`. Among words, comments and
    -DOCSTART- are left out, and the rows after the latter get a new document.
    """
    sheet = _sheet(source)
    names, roles = list(sheet.names), sheet.roles
    for role, column in roles.items():
        names = [role if at == column else f"{name} " if name == role else name for at, name in enumerate(names)]
    document: dict[str, str] = {}
    for line, cells in rows_of(source, sheet):
        values: dict[str, Any] = {} if cells == sheet.names else dict(zip(names, cells, strict=False))
        if values and "token" in roles:
            if mark := _NEW_DOCUMENT.match(cells[0]) or _NEW_DOCUMENT.match(values.get("token", "")):
                document = {"document": mark["id"] or f"{source.path.name}:{line}"}
            if mark or _is_comment(cells, len(names)):
                continue
            values = dict.fromkeys(names, "") | document | values
        row = Fields(values, f"{source.path}, line {line}", line)
        if cells and (len(cells) <= max(roles.values()) or any(cells[len(names) :])):
            row.values[_FAULT] = row.error(
                f"{len(cells)} cells, where the header has {len(names)}. Cells are parted by "
                f"{SEPARATORS[sheet.separator]}, and one that holds such a character needs quotation marks."
            )
        yield row


def _is_comment(cells: Sequence[str], width: int) -> bool:
    """Returns whether a row is `# name = value`, or is short and opens with a # that is no hashtag's."""
    is_short = len(cells) < width and not any(map(is_tag, cells[1:]))
    return bool(re.match(r"#+$|#.*[ =]" if is_short else r"#+ ?\S+ = ", cells[0]))


def _filled_rows(source: Source) -> Iterator[Fields]:
    for row in _rows(source):
        if _FAULT in row.values:
            source.skip(row.values[_FAULT])
        elif row.values:
            yield row


def _object(row: Fields, values: dict[str, Any]) -> Fields:
    """Returns the values as the object that JSON would have in the row's place, with its id and its document."""
    ids = {"id": row.values.get("id") or None, "doc_id": row.values.get("document") or None}
    return Fields(values | ids, row.where, row.number)


def _is_sentence(row: Fields, word: str) -> bool:
    """Returns whether the row has several words, and in some cell a list of their tags."""
    text = row.values[word].strip()
    if "tag" in row.values and any(_QUOTED_LIST.match(row.values[key]) for key in (word, "tag")):
        return word == "token" or text.startswith("[") or any(map(is_tag, re.findall(r"[\w-]+", row.values["tag"])))
    words = text.split()
    if word == "token" and len(words) < 2:
        return False
    cells = [cell for name, cell in row.values.items() if name != word and "\\" not in cell]
    lists = ([str(tag) for tag in tag_lists.items_of(cell, row.where, of_tags=True)] for cell in cells)
    return any(len(tags) > 1 and _are_tags(tags, len(words) if words[1:] else len(text)) for tags in lists)


def _are_tags(cells: Sequence[str], words: int) -> bool:
    counts = Counter(cells)
    return all(map(is_tag, counts)) or (len(cells) == words and (look_like_tags(counts) or are_integers(counts)))


def _token_list(row: Fields, word: str) -> Fields:
    lists = {name: cell for name, cell in row.values.items() if name not in ("token", "text", "document")}
    return _object(row, lists | {"tokens": row.values[word]})


def _sentences(source: Source, word: str) -> Iterator[Sentence]:
    """Yields the sentences of a table with a word on each row."""
    groups = itertools.groupby(_with_sentence_keys(source, word), key=lambda keyed: keyed[0])
    for number, ((_, _, document), group) in enumerate(groups, 1):
        rows = [
            row for _, row in itertools.islice(group, limits.MAX_GIVEN_SENTENCE + 1)
        ]  # Enough to see it is too long.
        if faults := [row.values[_FAULT] for row in rows if _FAULT in row.values]:
            source.skip(faults[0])
            continue
        names = [name for name in rows[0].values if name not in (word, "text", "sentence_id", "document", "id")]
        columns = {f'the column "{name}"': [row.values.get(name, "").strip() for row in rows] for name in names}
        words = [row.values[word].strip(" ") or row.values[word] for row in rows]
        sentence = Sentence(str(number), words, columns, [row.number for row in rows], _TAGS, {"doc_id": document})
        if len(rows) > 500 and number == 1:
            source.note(
                "over 500 words became one sentence. Mark its end with a blank row or a sentence column", "line 1"
            )
        with source.skipping():
            if (sentence := without_empty_words(source, sentence, [_TAGS])).words:
                yield sentence


def _with_sentence_keys(source: Source, word: str) -> Iterator[tuple[tuple[int, str, str | None], Fields]]:
    """Yields each row with a key that changes where a sentence ends: with its id, or without one, at a blank row.

    An empty cell for the sentence or the document continues the one above.
    """
    column, counter, one = _sentence_columns(source, word)
    gaps, sentence, document = 0, "", None
    for row in _rows(source):
        if not row.values:
            is_id = column == "sentence_id" or (column == "text" and re.fullmatch(r"\D{0,12}\d+", sentence))
            gaps += not (sentence and is_id)
            continue
        sentence = row.values.get(column, "").strip() or sentence if column else ""
        document = row.values.get("document", "").strip() or document
        gaps += bool(counter) and row.values.get(counter) == one
        yield (gaps, sentence, document), row
        gaps += "EndOfSentence" in row.values.get("MISC", "")


def _sentence_columns(source: Source, word: str) -> tuple[str, str, str]:
    """Returns the column that names each sentence, or else one that counts its words and the number it starts with.

    In a table without blank rows, any column before the words may be either, if its cells behave so.
    """
    rows = [row.values for row in itertools.islice(_rows(source.quietly()), _SAMPLED_ROWS) if _FAULT not in row.values]
    columns = {name: [row.get(name, "") for row in rows if row] for name in next(filter(None, rows), {})}
    column = next((key for key in ("sentence_id", "text") if key in columns and key != word), "")
    has_gaps = any(row and not below and after for row, below, after in zip(rows, rows[1:], rows[2:], strict=False))
    for name in reversed(list(itertools.takewhile(word.__ne__, columns))) if not (column or has_gaps) else ():
        cells, runs = columns[name], [cell for cell, _ in itertools.groupby(filter(None, columns[name]))]
        if name in ("tag", "document") or not all(re.search(r"\d", cell) for cell in runs):
            continue
        if 2 * len(runs) <= len(cells):
            column = name if not column and 1 < len(runs) == len(set(runs)) else column
        elif cells[0] in {"0", "1"} & {*cells[1:]} and all(
            b in (cells[0], str(int(a) + 1)) for a, b in itertools.pairwise(cells)
        ):
            return "", name, cells[0]
    ids_repeat = any(a == b for a, b in itertools.pairwise(columns.get("id", ())))
    return column or ("id" if ids_repeat else ""), "", ""


def _span_list(source: Source, row: Fields) -> Iterator[Fields]:
    """Yields the row as an object with a list of spans under "label"."""
    values = {key: value for key, value in row.values.items() if value != "" and key not in ("tag", "document")}
    spans = literal(row.values["tag"].strip() or "[]", row.where)
    values["label"] = spans.get("entities", [spans]) if isinstance(spans, dict) else spans
    yield _object(row, {"text": ""} | values)


def _spans(source: Source, rows: Iterable[Fields]) -> Iterator[Marked]:
    """Yields a text for all the rows that have it. A row without offsets gives a text without spans."""
    texts: dict[tuple[str, str], Marked] = {}
    unusable = set()
    for row in rows:
        item, key = _object(row, {}), (row.values.get("document", ""), row.values["text"])
        text = texts.setdefault(key, Marked(item, item.id, key[1], labelled=not source.reads_links, unsure=True))
        try:
            if any(row.values[edge].strip() for edge in ("start", "end")):
                text.marks.append(Mark([(row.get("start", int), row.get("end", int))], row.label("tag"), item=row))
        except CfieError as fault:
            source.skip(fault)
            unusable.add(key)
    return (text for key, text in texts.items() if key not in unusable)


def _pair(source: Source, row: Fields) -> Iterator[Marked]:
    """Yields the row's text with its two arguments. Of several mentions of them, the nearest two are taken."""
    item, text = _object(row, {}), row.values["text"]
    pairs = list(itertools.product(_mentions(row, "head"), _mentions(row, "tail")))
    apart = [(gap, pair) for pair in pairs if (gap := max(pair)[0] - min(pair)[1]) >= 0]
    if len(apart) > 1:
        source.note("an argument occurs more than once, so the nearest mentions were taken", row.place)
    marks = [
        Mark([place], row.values.get(f"{role}_type", "").strip() or UNTYPED, text[slice(*place)], role)
        for role, place in zip(("head", "tail"), min(apart)[1] if apart else pairs[0], strict=True)
    ]
    label = row.values.get(row.first("relation", "tag"), "").strip() or None
    yield Marked(item, item.id, text, marks, [Link("head", "tail", label)], bool(label), is_one_sentence=True)


def _mentions(row: Fields, role: str) -> list[tuple[int, int]]:
    """Returns where an argument stands. Whole words come before parts of words, and the same case before another."""
    text, sought = row.values["text"], r"\s+".join(map(re.escape, row.label(role).split()))
    start = row.get(f"{role}_start", int) if row.values.get(f"{role}_start", "").strip() else None
    for pattern, flags in itertools.product((rf"(?<!\w){sought}(?!\w)", sought), (0, re.IGNORECASE)):
        places = [match.span() for match in re.finditer(pattern, text, flags) if start in (None, match.start())]
        if places:
            return places[:100]
    place = "in the sentence" if start is None else f"at character {start}"
    raise row.error(f"the {role} {row.values[role][:60]!r} is not {place}. Give it as the sentence has it.")


def _check_unannotated(source: Source, sheet: Sheet, sample: Sequence[Fields]) -> None:
    """Refuses a table of texts whose other columns, or marks in the texts, are annotations that cannot be placed."""
    names = [name for name in sheet.names if re.match(r"entit|(relation|ner|span|annotation)s?$", name, re.IGNORECASE)]
    for name in sample[0].values if "tag" in sheet.roles and sample else ():
        cells = [(row.values["text"], row.values.get(name, "").strip()) for row in sample]
        places = [text.find(cell) for text, cell in cells if cell[1:] and not cell.isdecimal()]
        if 2 * places.count(-1) < len(places) and max(places) > 0:  # It quotes the texts, and not just as titles do.
            names.append(name)
    marked = annotation_in([" ".join(row.values.values()) for row in sample])
    if (names or marked) and not source.options.predicting:
        seen = f"the column {names[0]!r}" if names or not marked else repr(marked[1])
        raise CfieError(f"{source.path} has texts and {seen}, but no columns that place spans in them. {_USUAL_NAMES}")
