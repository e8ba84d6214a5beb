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
_OPENS_ITEM = re.compile(r"(?:[-*•◦▪·]|#+|\d{1,2}[.)])\s|\||[A-Z][\w-]*(?: [\w-]+)?:\s")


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
    lines = list(_LINE.finditer(text, start, end))
    width = max((len(line[0].rstrip()) for line in lines), default=0)
    for line, following in itertools.pairwise(lines):
        if not _goes_on(line[0].rstrip(), following[0], width):
            yield following.start()


def _goes_on(line: str, following: str, width: int) -> bool:
    """After a comma or a colon it may: the mark parts the spans, and the words before it tell what follows."""
    if line.endswith((",", ":", ";")):
        return True
    if _OPENS_ITEM.match(following):
        return False
    words, next_words = line.split(), following.split()
    if words[-1].islower() and next_words[0].islower() and (len(words) >= 4 or not line.islower()):
        return True
    if len(line) + 1 + len(next_words[0]) < FULL * width:
        return False
    is_long = len(words) >= 7 or len(line) >= 20 * len(words)  # The second holds for scripts without spaces.
    lower, count = sum(map(str.islower, words + next_words)), len(words + next_words)
    ends_sentence = lower > 0 and following.rstrip().endswith((".", "?", "!"))
    return is_long or ends_sentence or (count >= 6 and (3 if len(words) >= 4 else 2) * lower >= count)
