"""The official text files of SemEval-2010 Task 8."""

import re
from collections.abc import Iterator
from itertools import accumulate

from cfie_jax.corpus.readers.marks import trimmed
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED, Record, Relation, Span

_SENTENCE = re.compile(r'\s*(\w+)\s+"(.*</?e[12]>.*)"\s*')
_TAG = re.compile("(</?e[12]>)")


def is_semeval(source: Source) -> bool:
    return bool(_SENTENCE.fullmatch(next((line[:5000] for line in source.head if line.strip()), "")))


def read(source: Source) -> Iterator[Record]:
    """A numbered sentence, then its label and a comment. The arguments are e1 and e2; the label has the direction."""
    return source.each(_record, _entries(source), has_labels=any(len(entry) > 1 for entry in _entries(source)))


def _entries(source: Source) -> Iterator[list[tuple[int, str]]]:
    """Yields each sentence's line, with the lines of any labels below it."""
    entry: list[tuple[int, str]] = []
    for number, line in source.file.lines():
        if line.strip() and not line.lstrip().lower().startswith("comment"):
            if entry and (re.match(r"\s*\d+\s", line) or _TAG.search(line)):
                yield entry
                entry = []
            entry.append((number, line))
    if entry:
        yield entry


def _record(source: Source, entry: list[tuple[int, str]], has_labels: bool) -> Iterator[Record]:
    (number, sentence), *labels = entry
    if not (match := _SENTENCE.fullmatch(sentence)):
        raise source.error(number, "expected a number and a quoted sentence with <e1> and <e2>.")
    if len(labels) != has_labels:
        raise source.error(number, f"{'several labels follow' if labels else 'no label follows'} this sentence.")
    parts = _TAG.split(match[2])
    text, places = "".join(parts[::2]), dict(zip(parts[1::2], accumulate(map(len, parts[::2])), strict=False))
    ends = [trimmed(text, places.get(f"<{tag}>", len(text)), places.get(f"</{tag}>", 0)) for tag in ("e1", "e2")]
    if len(parts) != 9 or None in ends:
        raise source.error(number, "the sentence needs one <e1>...</e1> and one <e2>...</e2>, each around some text.")
    spans = [Span(start, end, None, None, text[start:end], UNTYPED) for start, end in filter(None, ends)]
    relations = [Relation((0, 1), labels[0][1].strip() if labels else None)]
    yield Record(match[1], text, [], spans, labelled=has_labels, sentence_starts=[0], relations=relations)
