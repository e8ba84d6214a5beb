"""What a file's offsets count: code points with exclusive ends, unless the spans' texts or the words show otherwise.

Of the units that give any stored span text, the one that best fits the words is taken. UTF-8 bytes, words, inclusive
ends and counting from 1 are taken if the stored texts show them, or if they put nearly all of a file's spans on word
bounds where most were not. Where two readings do that and differ, the file is refused.
"""

import contextlib
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from cfie_jax.corpus.readers.marks import Mark, Marked, as_record, stored_words
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

Places = Callable[[int, int], tuple[int, int]]
"""Turns a start and an end into code points. One that the text does not have becomes -1."""
Unit = Callable[[str], Places]


def _by_widths(widths: Iterable[int]) -> Places:
    at = {offset: place for place, offset in enumerate(itertools.accumulate(widths, initial=0))}
    return lambda start, end: (at.get(start, -1), at.get(end, -1))


def _by_words(text: str, word: str = r"\S+", inclusive: bool = False) -> Places:
    words = [match.span() for match in re.finditer(word, text)]

    def places(start: int, end: int) -> tuple[int, int]:
        last = end - 1 + inclusive
        return (words[start][0], words[last][1]) if 0 <= start <= last < len(words) else (-1, -1)

    return places


def _by_tokens(text: str, inclusive: bool = False) -> Places:
    """As `_by_words`, with punctuation apart, unless the text has already set it apart."""
    is_tokenized = re.search(r"\s[,.](\s|$)", text)
    return _by_words(text, r"\S+" if is_tokenized else r"\w(?:\S*\w)?|[^\w\s]+", inclusive)


def _utf16(text: str) -> list[int]:
    return [1 + (char > "\uffff") for char in text]


def _joined_line_ends(text: str, widths: list[int] | None = None) -> list[int]:
    widths = widths or [1] * len(text)
    for match in re.finditer("\r\n", text):
        widths[match.start() + 1] = 0
    return widths


def _graphemes(text: str) -> list[int]:
    import regex

    return [int(not at) for cluster in regex.findall(r"\X", text) for at in range(len(cluster))]


_CODE_POINTS, _BYTES = "code points", "UTF-8 bytes"
_WORDS, _WORDS_INCLUSIVE = "words", "words, up to a span's last"
_EDITORS_UNITS: dict[str, Unit] = {
    "UTF-16 units": lambda text: _by_widths(_utf16(text)),
    "CRLF as one character": lambda text: _by_widths(_joined_line_ends(text)),
    "UTF-16 units, with CRLF as one": lambda text: _by_widths(_joined_line_ends(text, _utf16(text))),
    "grapheme clusters": lambda text: _by_widths(_graphemes(text)),
}
"""One file may mix these with code points, where a script wrote some spans and a person added others."""
_SCRIPTS_UNITS: dict[str, Unit] = {
    _BYTES: lambda text: _by_widths(len(char.encode("utf-8", "surrogatepass")) for char in text),
    "a byte-order mark too": lambda _: lambda start, end: (start - 1, end - 1),
    "up to a span's last character": lambda _: lambda start, end: (start, end + 1),
    "from 1, up to a span's last character": lambda _: lambda start, end: (start - 1, end),
    _WORDS: _by_tokens,
    _WORDS_INCLUSIVE: lambda text: _by_tokens(text, inclusive=True),
}
"""One text could fit these by chance, so it takes the spans' stored texts, or the whole file, to show them."""
_BETWEEN_SPACES: dict[str, Unit] = {_WORDS: _by_words, _WORDS_INCLUSIVE: lambda text: _by_words(text, inclusive=True)}
_FEWEST_SPANS = {_BYTES: 1, _WORDS: 3, _WORDS_INCLUSIVE: 3}
"""How many spans it takes to show a unit, where that is not two. Any small numbers could count words."""
_SURVEYED_SPANS = 500


def located(source: Source, marked: Marked, all_texts: Callable[[list[Source]], Iterable[Marked]]) -> Record:
    """Returns the text as a record, with its offsets in code points.

    A unit must give the stored span texts. Of those that do, the one that fits the words best is taken. Where a
    record leaves that open, the whole input decides, and then code points.
    """
    units = []
    if _has_only_offsets(marked):
        units = source.survey("unit", lambda files: file_units(all_texts(files)))
        if not units and not marked.text.isascii():  # The first texts may all be ASCII, where bytes do not show.
            wide = lambda files: (each for each in all_texts(files) if not each.text.isascii())  # noqa: E731
            units = source.survey("bytes", lambda files: file_units(wide(files), [_BYTES]))
    if units:
        unit, marks = units[0], _in_file_unit(marked, units)
    else:
        readings = _readings(marked)
        misfits = _misfits(marked.text, readings)
        best = [unit for unit in readings if misfits[unit] == min(misfits.values())]
        usual = source.survey("units", lambda files: usual_units(all_texts(files))) if len(best) > 1 else set()
        unit = next((unit for unit in best if unit in usual), best[0])
        marks = readings[unit]
    if unit != _CODE_POINTS:
        source.note(f"offsets that count {unit} were converted", f"record {marked.id}")
    return as_record(source, marked, marks)


def file_units(texts: Iterable[Marked], among: Iterable[str] = _SCRIPTS_UNITS) -> list[str]:
    """Returns the units that put nearly all spans on word bounds, of those that they move, where most were not."""
    moved, sound, sound_before, seen = Counter[str](), Counter[str](), Counter[str](), 0
    for marked in filter(_has_only_offsets, texts):
        text, before = marked.text, marked.marks
        with contextlib.suppress(CfieError):
            readings = _readings(marked)
            before = readings[min(readings, key=_misfits(text, readings).__getitem__)]
        for unit in among:
            for old, new in zip(before, _converted(marked, _SCRIPTS_UNITS[unit]), strict=True):
                moved[unit] += old != new
                sound[unit] += old != new and _is_sound(text, new)
                sound_before[unit] += old != new and _is_sound(text, old)
        if (seen := seen + len(before)) >= _SURVEYED_SPANS:
            break
    units = [
        unit
        for unit, count in moved.items()
        if count >= _FEWEST_SPANS.get(unit, 2) and sound[unit] >= 0.95 * count and 2 * sound_before[unit] <= count
    ]
    # Words always end on word bounds, so they are the reading only where no other is.
    return [unit for unit in units if unit not in _BETWEEN_SPACES] or units[:1]


def _in_file_unit(marked: Marked, units: Sequence[str]) -> list[Mark]:
    """Returns the marks in code points. The `units`, and both ways of finding words, must agree on them."""
    text, (marks, *others) = marked.text, (_converted(marked, _SCRIPTS_UNITS[unit]) for unit in units)
    if unfit := next((given for given, mark in zip(marked.marks, marks, strict=True) if not _fits(text, mark)), None):
        raise marked.item.error(f"the file's offsets count {units[0]}, and {list(unfit.parts[0])} is outside its text.")
    advice = 'Write them in characters, from 0 and with exclusive ends, or give each span its "text".'
    if units[0] in _BETWEEN_SPACES:
        others, advice = [_converted(marked, _BETWEEN_SPACES[units[0]])], 'Give each record its "tokens".'
    for one, other in (pair for reading in others for pair in zip(marks, reading, strict=True)):
        if re.findall(r"\w+", _stretch(text, one)) != re.findall(r"\w+", _stretch(text, other)):
            raise marked.item.error(
                f"the offsets seem to count {' or '.join(units)}, and a span could be {_stretch(text, one)[:60]!r} or "
                f"{_stretch(text, other)[:60]!r}. {advice}"
            )
    return marks


def usual_units(texts: Iterable[Marked]) -> set[str]:
    """Returns the editors' units that fit better than code points in more texts than they fit worse."""
    lead: Counter[str] = Counter()
    for marked in texts:
        with contextlib.suppress(CfieError):
            misfits = _misfits(marked.text, _readings(marked))
            plain = misfits.get(_CODE_POINTS, 1 << 30)
            lead.update({unit: (misfit < plain) - (misfit > plain) for unit, misfit in misfits.items()})
    return {unit for unit in lead if lead[unit] > 0}


def _misfits(text: str, readings: dict[str, list[Mark]]) -> dict[str, int]:
    return {unit: sum(edge_misfit(text, mark) for mark in marks) for unit, marks in readings.items()}


def _has_only_offsets(marked: Marked) -> bool:
    return bool(marked.marks) and all(mark.text is None for mark in marked.marks)


def _converted(marked: Marked, unit: Unit) -> list[Mark]:
    places = unit(marked.text)
    return [mark._replace(parts=list(itertools.starmap(places, mark.parts))) for mark in marked.marks]


def _readings(marked: Marked) -> dict[str, list[Mark]]:
    """Returns the marks in code points, under each unit that is possible and differs from those before it."""
    text, given = marked.text, marked.marks
    readings, stored = {_CODE_POINTS: given}, any(mark.text is not None for mark in given)
    unfit = next((mark for mark in given if not _fits(text, mark)), None)
    if not given or (stored and not unfit):
        return readings
    units = list(_EDITORS_UNITS.items()) if not text.isascii() or "\r\n" in text else []
    for name, unit in [*units, *_SCRIPTS_UNITS.items(), *_BETWEEN_SPACES.items()] if stored else units:
        if (marks := _converted(marked, unit)) not in readings.values() and all(_fits(text, mark) for mark in marks):
            readings[name] = marks
    if unfit and len(readings) == 1:
        item = unfit.item or marked.item
        for start, end in unfit.parts:
            item.exclusive_range(start, end, len(text), "characters")
        raise item.error(
            f"a span says {str(unfit.text)[:60]!r}, but its offsets give {_stretch(text, unfit)[:60]!r}. "
            "If the text was edited after it was labelled, label it again."
        )
    return {name: marks for name, marks in readings.items() if not unfit or name != _CODE_POINTS}


def _is_sound(text: str, mark: Mark) -> bool:
    return _fits(text, mark) and not edge_misfit(text, mark)


def _stretch(text: str, mark: Mark) -> str:
    return " ".join(text[start:end] for start, end in mark.parts)


def _fits(text: str, mark: Mark) -> bool:
    is_inside = all(0 <= start < end <= len(text) for start, end in mark.parts)
    return is_inside and (mark.text is None or stored_words(mark.text) == stored_words(_stretch(text, mark)))


def edge_misfit(text: str, mark: Mark) -> int:
    """Returns how badly a span's edges fit: 2 for one inside a word, and 1 for one that takes in a space."""

    def in_word(at: int) -> bool:
        return 0 <= at < len(text) and (text[at].isalnum() or unicodedata.category(text[at])[0] == "M")

    inside = sum(in_word(at - 1) and in_word(at) for part in mark.parts for at in part)
    return 2 * inside + sum(text[start].isspace() + text[end - 1].isspace() for start, end in mark.parts)
