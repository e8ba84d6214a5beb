"""WebAnno TSV 3, as INCEpTION exports it: the named entities and the project's own layers, with their relations."""

import itertools
import re
from collections.abc import Iterator, Sequence

from cfie_jax.corpus.readers.columns import Row, paragraphs
from cfie_jax.corpus.readers.marks import UNLABELLED_RELATION
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tags import TokenSpan
from cfie_jax.corpus.records import UNTYPED, Record, from_relations

_STACKED = re.compile(r"(?:\\.|[^|\\])+")
_NUMBERED = re.compile(r"(.*?)(?:(?<!\\)\[(\d+)\])?")
_ORIGIN = re.compile(r"([\d.-]+)(?:\[(\d+)_(\d+)\])?")


def is_webanno(source: Source) -> bool:
    return "".join(source.head[:3]).lstrip().startswith("#FORMAT=WebAnno TSV 3")


def read(source: Source) -> Iterator[Record]:
    """Yields a record for each sentence."""
    span_columns, relation_columns, width = _layers(source.head)
    blocks = (lines for lines in paragraphs(source.file.lines()) if any(text[0] != "#" for _, text in lines))
    for number, block in enumerate(blocks, 1):
        with source.skipping():
            table = ((line, text.rstrip("\t").split("\t")) for line, text in block if text[0] != "#")
            rows = [(line, [cell.strip(" ") or cell for cell in cells]) for line, cells in table]
            if odd := [line for line, cells in rows if len(cells) < width]:
                raise source.error(odd[0], f"the header names {width} columns, and this row has fewer.")
            words = [_unescaped(cells[2]) for _, cells in rows if "." not in cells[0]]
            spans = _spans(source, rows, span_columns)
            relations = _relations(source, rows, relation_columns, spans) if source.reads_links else ()
            text = "\n".join(_unescaped(text[6:]) for _, text in block if text.startswith("#Text="))
            labelled = bool(relation_columns if source.reads_links else span_columns)
            yield from_relations(str(number), words, relations, spans.values(), text=text, labelled=labelled)


def _layers(head: Sequence[str]) -> tuple[list[int], list[tuple[int, int]], int]:
    """Returns each span layer's label column, each relation layer's label and origin columns, and the width."""
    spans, relations, width = [], [], 3
    for line in (line.rstrip("\t") for line in head if line.startswith("#T_")):
        layer, *features = line[6:].split("|")
        plain = [at for at, name in enumerate(features) if name != "identifier" and not name.startswith("ROLE_")]
        label = width + (features.index("value") if "value" in features else (plain or [0])[0])
        width += max(1, len(features))
        if "dkpro" not in layer or layer.endswith("NamedEntity"):
            spans += [label] if line.startswith("#T_SP") else []
            relations += [(label, width - 1)] if line.startswith("#T_RL") else []
    return spans, relations, width


def _spans(source: Source, rows: Sequence[Row], columns: Sequence[int]) -> dict[tuple[int, str], TokenSpan]:
    """Returns the spans under their column and their number in brackets, or for one without that, its row's name."""
    spans: dict[tuple[int, str], TokenSpan] = {}
    word = -1
    for line, cells in rows:
        word += "." not in cells[0]
        for column, given in ((at, given) for at in columns for given in _STACKED.findall(cells[at]) if given != "_"):
            if word < 0:
                raise source.error(line, "a part of a word comes before its word.")
            if "." in cells[0]:
                source.note("a span that takes part of a word was given all of it", f"line {line}")
            label, number = _NUMBERED.fullmatch(given).groups()  # type: ignore[union-attr]
            key = (column, number or cells[0])
            spans[key] = (spans.get(key, (word,))[0], word + 1, UNTYPED if label in ("*", "") else _unescaped(label))
    return spans


def _relations(
    source: Source, rows: Sequence[Row], columns: Sequence[tuple[int, int]], spans: dict[tuple[int, str], TokenSpan]
) -> Iterator[tuple[list[TokenSpan], str]]:
    """A relation stands in the row of its second argument, and names the first."""
    named = {name: span for (_, name), span in spans.items()}
    for (line, cells), (label_column, origin_column) in itertools.product(rows, columns):
        origins = _ORIGIN.findall(cells[origin_column])
        labels = _STACKED.findall(cells[label_column]) if label_column != origin_column else ["*"] * len(origins)
        for label, (row, first, second) in zip(labels, origins, strict=False):
            ends = [named.get(first if first.strip("0") else row), named.get(second if second.strip("0") else cells[0])]
            if ends[0] and ends[1]:
                yield [ends[0], ends[1]], UNLABELLED_RELATION if label == "*" else _unescaped(label)
            else:
                source.note("a relation to a span of another sentence was left out", f"line {line}")


def _unescaped(cell: str) -> str:
    return re.sub(r"\\(.)", lambda match: {"t": "\t", "n": "\n", "r": "\r"}.get(match[1], match[1]), cell)
