"""The table of formats: how each is recognised and read. A file has the first format that recognises it."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats import (
    brat,
    conll,
    conllu,
    docbin,
    jsonl,
    label_studio,
    maven,
    ontonotes,
    pairs,
    prodigy,
    pubtator,
    raw,
    semeval,
    sentence_lines,
    tables,
    tag_lists,
    triples,
    webanno,
    xml_layouts,
)
from cfie_jax.corpus.readers.formats.json_layouts import LAYOUTS, read_layout
from cfie_jax.corpus.readers.marks import Marked
from cfie_jax.corpus.readers.offsets import located
from cfie_jax.corpus.readers.sheets import find_sheet
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Sentence, tag_layers, tagged_records
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

Draft = Record | Marked | Sentence
"""What a reader yields: a record, a text whose offsets are yet to be understood, or words whose tags are."""


class Format(NamedTuple):
    read: Callable[[Source], Iterable[Draft]]
    recognises: Callable[[Source], object]
    only_relations: bool = False
    """Whether it is of use only to the tasks that read relations."""


def _each(read_object: Callable[[Source, Fields], Iterable[Draft]]) -> Callable[[Source], Iterable[Draft]]:
    return lambda source: source.each(read_object)


def _with_keys(*keys: str) -> Callable[[Source], bool]:
    return lambda source: source.has(*keys)


def _of_text(recognises: Callable[[Source], object]) -> Callable[[Source], object]:
    return lambda source: not source.syntax and recognises(source)


def _is_tacred(source: Source) -> bool:
    return source.has("subj_start") and (source.reads_links or not source.has("stanford_ner"))


_LAYOUTS = {name: Format(functools.partial(read_layout, layout), layout.matches) for name, layout in LAYOUTS.items()}
FORMATS: dict[str, Format] = {
    "brat": Format(brat.read, lambda source: source.name.suffix in brat.SUFFIXES),
    "docbin": Format(docbin.read, docbin.is_docbin),
    "atis_seq": Format(sentence_lines.read_seq, lambda source: source.name.name == "seq.in"),
    "ptrnet": Format(triples.read_ptrnet, triples.is_ptrnet, only_relations=True),
    # XML
    "bioc_xml": Format(xml_layouts.read_bioc, xml_layouts.opens_with(r"<collection\b[\s\S]*<passage>")),
    "ddi": Format(xml_layouts.read_ddi, xml_layouts.opens_with(r"<document\b[^>]*>\s*<sentence\s[^>]*\btext=")),
    "i2b2": Format(xml_layouts.read_i2b2, xml_layouts.opens_with(r">\s*<TEXT>\s*<!\[CDATA\[")),
    "xmi": Format(xml_layouts.read_xmi, xml_layouts.opens_with(r"<xmi:XMI\b")),
    # Objects, from JSON or Parquet
    "label_studio": Format(_each(label_studio.read_json), label_studio.is_json),
    "label_studio_min": Format(label_studio.read_min, label_studio.is_min),
    "prodigy": Format(_each(prodigy.read), prodigy.is_prodigy),
    "records": Format(_each(jsonl.read), jsonl.has_spans),
    "casrel": Format(_each(triples.read_casrel), _with_keys("triple_list"), only_relations=True),
    "copyre": Format(_each(triples.read_copyre), _with_keys("relationMentions"), only_relations=True),
    "pubmed": Format(_each(pairs.read_pubmed), _with_keys("first_start"), only_relations=True),
    "opennre": Format(_each(pairs.read_opennre), _with_keys("h", "t"), only_relations=True),
    "tacred": Format(_each(pairs.read_tacred), _is_tacred, only_relations=True),
    "maven": Format(_each(maven.read), lambda source: source.first_items("content")),
    **{name: format for name, format in _LAYOUTS.items() if LAYOUTS[name].known_by},
    "atis_authors": Format(_each(pairs.read_atis), _with_keys("stanford_ner")),
    "huggingface": Format(tag_lists.read, tag_lists.has_tags),
    **{name: format for name, format in _LAYOUTS.items() if not LAYOUTS[name].known_by},
    # Lines of text
    "pubtator": Format(pubtator.read, _of_text(pubtator.is_pubtator)),
    "semeval": Format(semeval.read, _of_text(semeval.is_semeval), only_relations=True),
    "webanno": Format(webanno.read, webanno.is_webanno),
    "conll2012": Format(ontonotes.read, ontonotes.is_conll2012),
    "conllu": Format(conllu.read, _of_text(conllu.is_conllu)),
    "inline_tags": Format(sentence_lines.read_inline, _of_text(sentence_lines.joiner_of)),
    "table": Format(tables.read, _of_text(lambda source: find_sheet(source, certain=source.name.suffix == ".csv"))),
    "conll": Format(conll.read, _of_text(conll.is_conll)),
    "lines": Format(raw.read_by_line, lambda _: False),
    "text": Format(raw.read_whole, lambda _: False),
}
_XML = ("bioc_xml", "ddi", "i2b2", "xmi")
_BY_SUFFIX = {".csv": "table", ".tsv": "table", ".conllu": "conllu", ".sdp": "conllu"}
_COMPANIONS = {".pointer": "the .sent file", ".tup": "the .sent file", "seq.out": "seq.in"}


def recognised(source: Source) -> str | None:
    """Returns the format that the file's content shows, if any does."""
    if main := _COMPANIONS.get(source.name.suffix) or _COMPANIONS.get(source.name.name):
        raise CfieError(f"{source.path} holds no text. Name {main} beside it.")
    if not (docbin.is_docbin(source) or any(FORMATS[name].recognises(source) for name in _XML)):
        raw.check_not_markup(source)
    return next((name for name, format in FORMATS.items() if format.recognises(source)), None)


def fallback(source: Source) -> str:
    """Returns the format of a file that none recognises. One that holds annotations all the same is refused."""
    if source.syntax:
        jsonl.check_unannotated(source)
        return "records"
    if source.name.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[source.name.suffix]
    raw.check_unannotated(source)
    return "text" if source.options.predicting else "lines"


def read_as(name: str, source: Source) -> Iterator[Record]:
    """Turns a reader's drafts into records. To see how the input spells tags or counts offsets, it reads it again."""
    format = FORMATS[name]
    if format.only_relations and not source.reads_links:
        raise CfieError(f"{source.path} has the format {name}, which holds relations. Use the task re or joint.")
    if (
        name in ("records", "huggingface", *(name for name, each in LAYOUTS.items() if not each.shown_by))
        and not source.options.format
    ):
        jsonl.check_relations_are_read(source)

    def every(kind: type, files: list[Source]) -> Iterator[Any]:
        return (draft for file in files for draft in format.read(file) if isinstance(draft, kind))

    rest: Iterator[Any] = iter(format.read(source))
    first = next(rest, None)
    drafts = itertools.chain([first] if first else [], rest)
    if isinstance(first, Sentence):  # Then so are all the others.
        layers = source.survey(("tags", first.named), lambda files: tag_layers(every(Sentence, files), first.named))
        yield from tagged_records(source, drafts, layers)
        return
    for draft in drafts:
        with source.skipping():
            yield located(source, draft, functools.partial(every, Marked)) if isinstance(draft, Marked) else draft
