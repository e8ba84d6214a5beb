"""CoNLL columns: a token on each row with its tag last, and a blank line between sentences."""

import re
from collections import Counter
from pathlib import Path

from cfie_jax.corpus.records import Record, from_tokens
from cfie_jax.corpus.tags import TagOptions, read_tags
from cfie_jax.corpus.text import split_lines
from cfie_jax.messages import CfieError

_TAG_ROW = re.compile(r".+[ \t](O|[BIESLU]-\S+|\d+)[ \t]*", re.IGNORECASE)


def has_tags(text: str) -> bool:
    """Whether most rows end in something like a tag.

    Prose can end in "e-mail" or "1998", so rows of several words count only if one of them ends in O or 0.
    """
    rows = [line for line in split_lines(text[:100_000]) if line.strip()]
    tagged = [row.split() for row in rows if _TAG_ROW.fullmatch(row)]
    certain = any(cells[-1] in ("O", "o", "0") for cells in tagged) or all(len(cells) <= 2 for cells in tagged)
    return certain and 2 * len(tagged) > len(rows)


def read_columns(text: str, path: Path, options: TagOptions) -> list[Record]:
    """A record for each sentence. A file of one column is unlabelled."""
    sentences = _sentences(split_lines(text))
    lines = [line for _, rows in sentences for _, line in rows]
    if not lines:
        return []
    separator = "\t" if 2 * sum("\t" in line.strip(" \t") for line in lines) > len(lines) else " "
    width = Counter(len(_cells(line, separator)) for line in lines).most_common(1)[0][0]

    words: list[list[str]] = []
    tags: list[list[str]] = []
    for _, rows in sentences:
        table = [_cells(line, separator) for _, line in rows]
        for (number, _), cells in zip(rows, table, strict=True):
            if len(cells) != width or not cells[0]:
                raise CfieError(
                    f"{path}, line {number}: expected {width} column(s) parted by "
                    f"{'spaces' if separator == ' ' else 'tabs'}, the word first and the tag last, "
                    f"but found {str(cells)[:80]}."
                )
        words.append([cells[0] for cells in table])
        tags.append([cells[-1].strip() if width > 1 else "O" for cells in table])

    places = [[f"line {number}" for number, _ in rows] for _, rows in sentences]
    spans = read_tags(tags, places, path, options)
    documents = [f"{path.name}:{document}" if sentences[-1][0] else None for document, _ in sentences]
    return [
        from_tokens(str(index + 1), words[index], spans[index], doc_id=documents[index], labelled=width > 1)
        for index in range(len(sentences))
    ]


def _cells(line: str, separator: str) -> list[str]:
    line = line.rstrip(" \t")
    return line.split("\t") if separator == "\t" else [cell for cell in line.split(" ") if cell]


def _sentences(lines: list[str]) -> list[tuple[int, list[tuple[int, str]]]]:
    """Each sentence's document number and its numbered rows."""
    sentences: list[tuple[int, list[tuple[int, str]]]] = []
    document, inside = 0, False
    for number, line in enumerate(lines, 1):
        marker = line.lstrip("\ufeff ").upper().startswith("-DOCSTART-")
        document += marker
        if marker or not line.strip(" \t"):
            inside = False
            continue
        if not inside:
            sentences.append((document, []))
        sentences[-1][1].append((number, line))
        inside = True
    return sentences
