"""Where a text's layout parts it: at blank lines, between the lines of a list or a form, and between a table's cells.

The line breaks of wrapped prose part nothing.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from cfie_jax.corpus.records import Record

FULL = 0.7
"""A wrapped line, with the word that did not fit, has at least this share of the width of its paragraph."""
CROSSING = 0.01
"""If more of a corpus's spans run over several lines or cells, as addresses do, its layout parts nothing."""
_PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n|\r\r|\u2029")
_LINE = re.compile(r"\S[^\n\r\v\f\x85\u2028]*")
_NEXT_CELL = re.compile(r"(?<=[^\s:])(?: *\t| {4})\s*(?=\S)")
_BULLET = re.compile(r"(?:[-*•◦▪·]|#+|\d{1,2}[.)])\s|\|")
_FIELD = re.compile(r"[A-Z][\w-]*(?: [\w-]+){0,4}:\s")
_ENDS_SENTENCE = re.compile(r"[.?!。][^\w\s]*$")


def breaks_in(text: str, by_lines: bool) -> list[int]:
    """Returns the offsets at which a paragraph begins, and `by_lines` also an item or a cell. 0 is not among them."""
    if text.isprintable() and "    " not in text:
        return []
    breaks = [match.end() for match in _PARAGRAPH_BREAK.finditer(text)]
    if not by_lines:
        return breaks
    items = (at for start, end in itertools.pairwise([0, *breaks, len(text)]) for at in _items(text, start, end))
    return sorted({*breaks, *items, *(match.end() for match in _NEXT_CELL.finditer(text))})


def spans_cross_lines(records: Sequence[Record]) -> bool:
    """Returns whether so many spans of these raw texts cross the start of an item or a cell that none may part them."""
    crossing = spans = 0
    for record in (each for each in records if each.spans and not each.tokens):
        by_lines = set(breaks_in(record.text, True)).difference(breaks_in(record.text, False))
        crossing += sum(not by_lines.isdisjoint(range(span.start + 1, span.end)) for span in record.spans)
        spans += len(record.spans)
    return crossing > max(1, CROSSING * spans)


def _items(text: str, start: int, end: int) -> Iterator[int]:
    found = list(_LINE.finditer(text, start, end))
    if len(lines := [each[0].rstrip() for each in found]) > 1:
        width = max([len(line) for line in lines if " " in line] or map(len, lines)) if _may_be_prose(lines) else None
        for (line, following), place in zip(itertools.pairwise(lines), found[1:], strict=True):
            if not _goes_on(line, following, width):
                yield place.start()


def _may_be_prose(lines: Sequence[str]) -> bool:
    """A list of names has few words in lower case, and those are short, as `of` is."""
    text = " ".join(lines)
    words, is_closed = text.split(), _ENDS_SENTENCE.search(text[-9:]) is not None
    if text == text.upper():  # Or a script without case, which may have no spaces either.
        is_long = max(map(len, lines)) >= 20 and not text.isascii()
        return is_long or (is_closed and len(words) >= 6) or len(words) >= 5 * len(lines)
    lower = [word for word in words if word.islower()]
    return bool(is_closed and lower) or (len(words) >= 3 * len(lines) and any(len(word) > 3 for word in lower))


def _goes_on(line: str, following: str, width: int | None) -> bool:
    """After a comma or a colon it may: the mark parts the spans, and the words before it tell what follows."""
    if line.endswith((",", ":", ";")):
        return True
    if _BULLET.match(following) or (_FIELD.match(line) and _FIELD.match(following)):
        return False
    words, next_word = line.split(), following.split(maxsplit=1)[0]
    if words[-1].islower() and next_word.islower() and (len(words) >= 4 or not line.islower()):
        return True
    return width is not None and len(line) + 1 + len(next_word) >= FULL * width
