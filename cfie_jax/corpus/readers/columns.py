"""What each column of a file holds: by its name where there is a header, and otherwise by its cells."""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cfie_jax.corpus.readers.tagged import count_cells
from cfie_jax.corpus.readers.tags import (
    NO_SPAN,
    OUTSIDE,
    are_integers,
    is_tag,
    is_typed_tag,
    look_like_tags,
    tag_columns,
)

Row = tuple[int, list[str]]
"""A row's line and its cells. A blank row has no cells."""

_NAMES = {
    "token": "token tokens word words form",
    "tag": "nertag nertags ner netag tag tags bio iob biotag iobtag label labels entities entitytype type entity "
    "biotags iobtags nerlabel nerlabels wordlabels spans annotations",
    "sentence_id": "sentenceid sentid sentencenumber sentenceno sentencenr sentenceidx sentenceindex sentnum sid",
    "document": "docid documentid doc document",
    "text": "sentence text sent",
    "head": "head subject subj e1 entity1 arg1 source headentity headtext",
    "tail": "tail object obj e2 entity2 arg2 target tailentity tailtext",
    "head_type": "headtype subjecttype subjtype e1type entity1type arg1type sourcetype",
    "tail_type": "tailtype objecttype objtype e2type entity2type arg2type targettype",
    "head_start": "headstart subjectstart subjstart e1start",
    "tail_start": "tailstart objectstart objstart e2start",
    "relation": "relation relationtype relationlabel rel predicate",
    "start": "start startoffset startchar begin",
    "end": "end endoffset endchar",
    "id": "id",
}
_NUMBERING = re.compile(r"\d+([-.:]\d+)*")
_LANGUAGE = re.compile(r"^(?:[a-z]{2,3}(?:-[a-z]+)*|simple):(?=.)")


def paragraphs(lines: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """Yields each run of numbered lines that are not blank."""
    return (list(run) for filled, run in itertools.groupby(lines, lambda line: bool(line[1].strip())) if filled)


def column_roles(header: Sequence[str]) -> dict[str, int]:
    """Returns the column of each role, whatever the case and punctuation. Of two names for a role, the earlier wins."""
    names = [re.sub(r"[\W_]", "", cell.lower().replace("#", "id")) for cell in header]
    found = {role: [names.index(name) for name in usual.split() if name in names] for role, usual in _NAMES.items()}
    return {role: columns[0] for role, columns in found.items() if columns}


class Shape:
    """The rows of one width in a file without a header, and which of their columns are the words and the tags."""

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, 0
        self.cells: list[Counter[str]] = [Counter() for _ in range(width)]
        self._repeats = [0] * width

    def add(self, rows: Sequence[Sequence[str]]) -> None:
        self.rows += len(rows)
        for at, column in enumerate(zip(*rows, strict=True)):
            count_cells(self.cells[at], column)
            self._repeats[at] += sum(map(operator.eq, column, column[1:]))

    @functools.cached_property
    def tags(self) -> list[int]:
        """The columns of tags. The first is one only if no other has entities. Failing all, the last is taken."""
        columns = {str(at): counts for at, counts in enumerate(self.cells)}
        later = [int(at) for at in tag_columns({at: counts for at, counts in columns.items() if at != "0"})]
        if later and self.cells[later[-1]].keys() - NO_SPAN and tag_columns(columns) == ["0"]:
            return [0]  # The later ones are chunks.
        if self.width == 1 or later:
            return later
        return [0] if look_like_tags(self.cells[0]) and not are_integers(self.cells[-1]) else [self.width - 1]

    @functools.cached_property
    def word(self) -> int:
        """The first column that holds neither tags, nor numbering, nor the name of a sentence or a document."""
        others = [at for at in range(self.width) if at not in self.tags]
        words = (at for at in others if not self._is_numbering(at) and 2 * self._repeats[at] <= self.rows)
        return next(words, others[len(others) > 1 and self._is_numbering(others[0])])

    def _is_numbering(self, column: int) -> bool:
        return self.rows > 1 and all(map(_NUMBERING.fullmatch, self.cells[column]))

    @functools.cached_property
    def has_languages(self) -> bool:
        """Whether every word opens with its language, as WikiANN's en:Oslo does."""
        return self.rows > 1 and all(map(_LANGUAGE.match, self.cells[self.word]))

    def words_of(self, rows: Sequence[Sequence[str]]) -> list[str]:
        """Returns the rows' words. A spreadsheet that parts cells by tabs still quotes a quotation mark."""
        words = [_LANGUAGE.sub("", cells[self.word]) if self.has_languages else cells[self.word] for cells in rows]
        return words if '"' in self.cells[self.word] else ['"' if word == '""""' else word for word in words]

    def opens_sentence(self, before: Sequence[str], cells: Sequence[str]) -> bool:
        """Returns whether a first column of sentence names changes here, or one of word numbers starts again."""
        if 0 in self.tags or self.is_word_range(cells):
            return False
        if before[0].isdecimal() and self._repeats[0] * 4 < self.rows and (self.rows > 50 or not self._repeats[0]):
            return cells[0] == next(iter(self.cells[0]))
        return bool(self._repeats[0]) and cells[0] not in ("", before[0])

    def is_word_range(self, cells: Sequence[str]) -> bool:
        """Returns whether the row is one of CoNLL-U's, such as 3-4, that repeats the words below it."""
        return self.word == 1 and "1" in self.cells[0] and bool(re.fullmatch(r"\d+[-.]\d+", cells[0]))

    def is_tagged(self) -> bool:
        """Returns whether the rows are words with tags. Prose can end in e-mail, O or 1998, but seldom often."""
        if not self.tags:
            return False
        tags = self.cells[self.tags[-1]]
        phrases = sum(count for cell, count in self.cells[self.word].items() if " " in cell.strip())
        if 2 * phrases > self.rows and not any(map(is_tag, tags)):
            return False
        has_prefix = any(is_typed_tag(tag) and not tag.islower() and not tag[-1].isdigit() for tag in tags)
        if self.tags == [0]:
            return self.rows > 1 and (has_prefix or (self.width == 2 and len(tags) > 1))
        repeats, has_outside = 2 * max(len(tags), 2) <= self.rows, not OUTSIDE.isdisjoint(tags) and self.rows > 1
        if not (look_like_tags(tags) or are_integers(tags) or tags.keys() <= {"o", "b", "i", "B", "I"}):
            return "O" in tags and repeats
        if self.width == 2:
            return has_prefix or has_outside or repeats or "O" in tags
        return (has_prefix and self.rows > 1) or (has_outside and (repeats or all(map(str.isupper, tags))))


def shapes_of(rows: Iterable[list[str]]) -> dict[int, Shape]:
    """Counts the cells of the rows, apart for each width."""
    shapes: dict[int, Shape] = {}
    rows = iter(rows)
    while batch := list(itertools.islice(rows, 5000)):
        for width, alike in itertools.groupby(sorted(batch, key=len), len):
            shapes.setdefault(width, Shape(width)).add(list(alike))
    return shapes


def commonest_shape(shapes: Mapping[int, Shape]) -> Shape:
    """Returns the shape of most rows. Those with an O count first, since a label with a space widens its row."""
    return max(shapes.values(), key=lambda each: (sum(cells["O"] for cells in each.cells[1:]), each.rows, -each.width))
