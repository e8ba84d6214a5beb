"""Which columns of a file hold tags, how the file spells them, and the spans that they mark.

Columns, tables and JSON all count their tags first, so that each choice here is made from the whole file.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cfie_jax.config.schema import TagMode
from cfie_jax.corpus.text import read_text
from cfie_jax.support.files import input_path

TokenSpan = tuple[int, int, str]
"""A span's first token, the token after its last, and its label."""

UNKNOWN = "-"
"""spaCy's tag for a word that nobody has judged."""
OUTSIDE = frozenset(("O", "o", "0"))
NO_SPAN = OUTSIDE | {UNKNOWN, "_", "*", ""}

_POSITIONS = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S", "W": "S"}
_PREFIXED = re.compile(r"(?P<position>[BIMELSUW])[-_:.](?P<label>.+)", re.IGNORECASE | re.DOTALL | re.ASCII)
_SUFFIXED = re.compile(r"(?P<label>.+)[-_](?P<position>[BIMELSU])", re.IGNORECASE | re.ASCII)
_UNTYPED = re.compile(r"(?P<position>[BIMELSU])(?P<label>)", re.IGNORECASE | re.ASCII)
_TAG = re.compile(r"[OoBbIi]|[BIELSUbielsu]-.+|[BIMELSUW][-_:].+|[bimelsu]_[A-Z].*|\w{2,}[-_][BIMELSU]")
_OUTSIDE_NAME = re.compile(r"OUT|OUTSIDE|OTHER|NONE|NULL|NO?[-_]?(TAG|LABEL|ENT(ITY)?)", re.IGNORECASE)
_LAYER_NAME = re.compile(r"nest|inner|outer|level|layer|embed|(tag|ner|label)s?[\W_]*\d$", re.IGNORECASE)


@dataclass(frozen=True)
class TagOptions:
    """How the user wants tags to be read.

    Attributes:
        mode: whether a malformed run, such as one that opens with I- in a BIO file, is a span (`lenient`) or not.
        labels: the names of integer tags, as a list, joined by commas, or in a file with one on each line.
    """

    mode: TagMode = "lenient"
    labels: str | Sequence[str] | None = None

    def names(self) -> Sequence[str]:
        """Returns each integer's name, from 0. With names given as `4=PER`, the other integers have empty ones."""
        names = self.labels or ()
        if isinstance(names, str):
            is_list = "," in names or re.match(r"\d+=", names)
            listed = names.split(",") if is_list else read_text(input_path(names)).splitlines()
            names = [name.strip() for name in listed if name.strip()]
        numbered = {int(match[1]): match[2] for name in names if (match := re.fullmatch(r"(\d{1,6})=(.+)", name))}
        return [numbered.get(number, "") for number in range(max(numbered) + 1)] if numbered else names


def is_tag(cell: str) -> bool:
    """Returns whether a cell, seen alone, is O or a label with its position, such as B-PER."""
    return bool(_TAG.fullmatch(cell))


def is_typed_tag(cell: str) -> bool:
    """Returns whether a cell has both a position and a label."""
    return len(cell) > 1 and is_tag(cell)


def are_integers(counts: Counter[str]) -> bool:
    return bool(counts) and all(cell.isdecimal() and len(cell) < 10 for cell in counts)


def other_outside(counts: Counter[str]) -> str | None:
    """Returns the tag that stands for O in a column without O: the commonest, if it alone is bare or says so."""
    [(commonest, _)] = counts.most_common(1) or [("", 0)]
    if not OUTSIDE.isdisjoint(counts) or commonest in NO_SPAN or is_tag(commonest):
        return None
    others = [tag for tag in counts if tag != commonest and tag not in NO_SPAN]
    is_only_bare = bool(others) and all(map(is_typed_tag, others))
    return commonest if is_only_bare or _OUTSIDE_NAME.fullmatch(commonest) else None


def look_like_tags(counts: Counter[str]) -> bool:
    """Returns whether a column's cells are nearly all tags, or are plain labels beside a good share of O."""
    if other_outside(counts) and 2 * max(counts.values()) >= counts.total() > len(counts):
        return True
    tags = sum(count for cell, count in counts.items() if is_tag(cell) or cell in NO_SPAN)
    has_sure_tag = any(cell == "O" or is_typed_tag(cell) for cell in counts)
    outside = counts["O"] + counts["0"] * any(cell[:1].isalpha() for cell in counts)
    return (has_sure_tag and tags > 0.8 * counts.total()) or outside >= 0.1 * counts.total() > 0


def tag_columns(columns: Mapping[str, Counter[str]], named: str | None = None) -> list[str]:
    """Returns the columns that hold layers of entities, given how often each cell occurs in each column.

    `named` is a column whose name says that it holds tags. Beside it, only one that is named as a layer counts.
    """
    likely = [name for name, counts in columns.items() if look_like_tags(counts)]
    entities = [name for name in likely if {"NP", "NC"}.isdisjoint(Dialect(columns[name]).labels())]  # Not chunks.
    if named and named in columns and (named in entities or not entities or are_integers(columns[named])):
        layers = [name for name in columns if name != named and _LAYER_NAME.search(name)]
        return [named, *(name for name in layers if name in entities or are_integers(columns[name]))]
    filled = [name for name in entities if columns[name].keys() - NO_SPAN]
    layers = [name for name in filled if "O" in columns[name] and Dialect(columns[name]).is_typed]
    last = (filled or entities or likely)[-1:]
    return [name for name in columns if name in layers or name in last]


class Dialect:
    """How one column spells its tags: B-PER, B_PER, PER-B or plain PER, in BIO, IOB1, BIOES, BILOU, BMES or IO."""

    def __init__(self, counts: Counter[str]) -> None:
        self.counts = counts
        inside = Counter({tag: count for tag, count in counts.items() if tag not in NO_SPAN})
        prefixed, suffixed = (
            sum(n for tag, n in inside.items() if form.fullmatch(tag)) for form in (_PREFIXED, _SUFFIXED)
        )
        self._form: re.Pattern[str] | None = None
        if suffixed > max(prefixed, 0.9 * inside.total()):
            self._form = _SUFFIXED
        elif "B" in inside and all(map(_UNTYPED.fullmatch, inside)):
            self._form = _UNTYPED
        elif 2 * prefixed > inside.total() or not inside or any(re.match("[BbIi]-.", tag) for tag in inside):
            self._form = _PREFIXED
        self.is_typed = self._form in (_PREFIXED, _SUFFIXED)
        """Whether a tag has both a position and a label."""
        self._parsed: dict[str, list[tuple[str, str]]] = {}
        self.marks_ends = any(position in "ES" for tag in inside for position, _ in self.parse(tag))

    def labels(self) -> set[str]:
        return {label for tag in self.counts for _, label in self.parse(tag)}

    def is_plain(self, tag: str) -> bool:
        """Returns whether a tag is a label without a position."""
        return self.parse(tag) == [("I", tag)]

    def parse(self, tag: str) -> list[tuple[str, str]]:
        """Returns the position (B, I, E or S) and the label of each span that a word with this tag is in."""
        if tag not in self._parsed:
            parts = re.split("[|+;,]", tag)
            if not all(part in NO_SPAN or (self._form and self._form.fullmatch(part)) for part in parts) or "" in parts:
                parts = [tag]
            parsed = [self._split(part) for part in parts if part not in NO_SPAN]
            self._parsed[tag] = [(position, label) for position, label in parsed if label != "O"]
        return self._parsed[tag]

    def _split(self, tag: str) -> tuple[str, str]:
        if self._form and (match := self._form.fullmatch(tag)):
            return _POSITIONS[match["position"].upper()], match["label"] or "ENTITY"
        return (tag.upper(), "ENTITY") if tag in ("B", "b", "I", "i") else ("I", tag)

    def runs(self, tags: Sequence[str]) -> list[tuple[TokenSpan, bool, bool]]:
        """Returns each run of one label in a sentence, whether it opens as it should, and whether it closes so."""
        runs: list[tuple[TokenSpan, bool, bool]] = []
        still_open: list[int] = []
        for word, tag in enumerate(tags):
            before, still_open = still_open, []
            for position, label in self.parse(tag) if tag != "O" else ():
                run = next((run for run in before if runs[run][0][2] == label), None) if position in "IE" else None
                closed = position in "ES" or not self.marks_ends
                if run is None:
                    run = len(runs)
                    runs.append(((word, word + 1, label), position in "BS", closed))
                else:
                    before.remove(run)
                    runs[run] = ((runs[run][0][0], word + 1, label), runs[run][1], closed)
                if position in "BI":
                    still_open.append(run)
        return runs
