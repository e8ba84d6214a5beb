"""spaCy's DocBin. The spans are the entities, or in a file without any, those of its span groups.

Relations are read from `doc._.rel`, as spaCy's tutorial on them stores it: from the first tokens of two spans to each
label's 0 or 1.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.marks import Link, Mark, Marked, as_record
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED, Record, from_tokens
from cfie_jax.support.messages import CfieError

_RELATIONS = ("._.", "rel", None, None)
"""Where a Doc's user data holds the extension `rel`."""


def is_docbin(source: Source) -> bool:
    try:
        return source.name.suffix == ".spacy" or b"version" in zlib.decompressobj().decompress(source.magic, 16)
    except zlib.error:
        return False


def read(source: Source) -> Iterator[Record]:
    """A document with sentence boundaries keeps its tokens, tags and tree. Any other is split like raw text."""
    docs = _docs(source.file.content(), source.path)
    has_entities = any(doc.ents for doc in docs)
    is_for_task = not source.reads_links or any(_RELATIONS in doc.user_data for doc in docs)
    for number, doc in enumerate(docs, 1):
        spans = doc.ents if has_entities else [span for group in doc.spans.values() for span in group if len(span)]
        labelled, place = doc.has_annotation("ENT_IOB") or bool(doc.spans), f"record {number}"
        if has_entities and labelled and not doc.has_annotation("ENT_IOB", require_complete=True):
            source.note("words whose entity tag is missing count as no span", place)
        if has_entities and any(doc.spans.values()):
            source.note("span groups beside the entities were not read", place)
        marks = [Mark([(span.start_char, span.end_char)], span.label_ or UNTYPED, key=span.start) for span in spans]
        item = Fields({}, f"{source.path}, {place}")
        with source.skipping():
            links = _links(doc, item) if source.reads_links else []
            marked = Marked(item, str(number), doc.text, links=links, labelled=labelled and is_for_task)
            yield _with_tokens(as_record(source, marked, marks), doc)


def _links(doc: Any, item: Fields) -> list[Link]:
    stored = doc.user_data.get(_RELATIONS) or {}
    try:
        pairs = [(first, second, labels.items()) for (first, second), labels in stored.items()]
        return [Link(first, second, label) for first, second, labels in pairs for label, value in labels if value > 0.5]
    except (AttributeError, TypeError, ValueError):
        raise item.error(f"doc._.rel must be like {{(0, 3): {{'works_for': 1.0}}}}, not {str(stored)[:60]}.") from None


def _docs(content: bytes, path: Path) -> list[Any]:
    from spacy.tokens import DocBin
    from spacy.vocab import Vocab

    try:
        unpacker, size, rest = zlib.decompressobj(), 0, content
        while rest and not unpacker.eof and size <= limits.MAX_FILE:
            size, rest = size + len(unpacker.decompress(rest, 1 << 24)), unpacker.unconsumed_tail
        if size <= limits.MAX_FILE:
            return list(DocBin().from_bytes(content).get_docs(Vocab()))
    except Exception as error:  # A damaged file can make spaCy raise anything.
        raise CfieError(
            f"{path} is not a DocBin that spaCy can open ({type(error).__name__}). Save it again."
        ) from error
    raise limits.too_large(path)


def _with_tokens(record: Record, doc: Any) -> Record:
    words = [token for token in doc if not token.text.isspace()]
    if not words or not doc.has_annotation("SENT_START") or any(each.text != each.text.strip() for each in words):
        return record
    places = {token.i: place for place, token in enumerate(words)}
    starts = {token.idx: place for place, token in enumerate(words)}
    ends = {token.idx + len(token): place + 1 for place, token in enumerate(words)}
    sentences = [[places[token.i] for token in sentence if token.i in places] for sentence in doc.sents]
    columns: dict[str, Any] = {"sentence_starts": [sentence[0] for sentence in sentences if sentence]}
    if doc.has_annotation("DEP"):
        columns["heads"] = [places.get(token.head.i, place) for place, token in enumerate(words)]
        columns["deprels"] = [token.dep_ for token in words]
    if doc.has_annotation("TAG"):
        columns["pos"] = [token.tag_ for token in words]
    spans = [(starts[span.start], ends[span.end], span.label) for span in record.spans]
    tokens = [each.text for each in words]
    return from_tokens(
        record.id, tokens, spans, record.text, labelled=record.labelled, relations=record.relations, **columns
    )
