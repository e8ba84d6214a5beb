"""Corpora in XML: BioC, the DDI corpus, i2b2 and INCEpTION's XMI."""

import itertools
import re
from collections.abc import Callable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats.json_layouts import marked_text
from cfie_jax.corpus.readers.formats.json_rewrites import bioc
from cfie_jax.corpus.readers.marks import UNLABELLED_RELATION, Link, Mark, Marked
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED
from cfie_jax.support.messages import CfieError, some

_XMI_ID = "{http://www.omg.org/XMI}id"
_NO_LABEL = (_XMI_ID, "sofa", "begin", "end", "Governor", "Dependent", "identifier")


def opens_with(pattern: str) -> Callable[[Source], bool]:
    """Returns a test of whether a file is XML, with this near its start."""

    def recognises(source: Source) -> bool:
        head = "\n".join(source.head).lstrip()
        return head.startswith("<") and re.search(pattern, head) is not None

    return recognises


def _elements(source: Source, tag: str | None) -> Iterator[Element]:
    """Yields each whole element of this name, or else the root. Nothing outside the file is fetched."""
    with source.file.open_text() as stream:
        try:
            for _, element in ElementTree.iterparse(stream):
                if element.tag == tag:
                    yield element
                    element.clear()
        except ElementTree.ParseError as error:
            raise source.error(error.position[0], f"not valid XML ({error}). Is it cut short?") from error
    yield from [] if tag else [element]


def _attributes(source: Source, element: Element) -> Fields:
    return Fields(
        dict(element.attrib), f"{source.path}, record {element.get('id') or element.get(_XMI_ID) or element.tag}"
    )


def read_bioc(source: Source) -> Iterator[Marked]:
    def as_json(element: Element) -> dict:
        value: dict = {"infons": {}, **element.attrib}
        for child in element:
            if child.tag == "infon":
                value["infons"][child.get("key")] = child.text
            elif child.tag in ("id", "offset", "text"):
                value[child.tag] = child.text
            else:
                value.setdefault(f"{child.tag}s", []).append(as_json(child))
        return value

    def document(source: Source, element: Element) -> Iterator[Marked]:
        [rewritten] = bioc(source, Fields(as_json(element), f"{source.path}, record {element.findtext('id')}"))
        return marked_text(source, rewritten, ["entities"])

    return source.each(document, _elements(source, "document"))


def _ranges(item: Fields, key: str, beyond_end: int = 0) -> list[tuple[int, int]]:
    """Returns the pieces of an attribute such as `3-8;12-15` or `3~8,12~15`."""
    if not re.fullmatch(r"(\d{1,9}[-~]\d{1,9}[;,]? ?)+", given := item.label(key)):
        raise item.error(f'"{key}" must be like 3-8, not {given[:40]!r}.')
    return [(int(start), int(end) + beyond_end) for start, end in re.findall(r"(\d+)[-~](\d+)", given)]


def read_ddi(source: Source) -> Iterator[Marked]:
    """Offsets count within a sentence, with inclusive ends. A pair that does not interact is a negative one."""

    def sentence(source: Source, element: Element) -> Iterator[Marked]:
        item = _attributes(source, element)
        item.values["doc_id"] = item.id.rpartition(".")[0] or source.document
        entities, pairs = ([_attributes(source, each) for each in element.iter(tag)] for tag in ("entity", "pair"))
        marks = [
            Mark(_ranges(each, "charOffset", 1), each.label("type"), each.name("text"), each.id, each)
            for each in entities
        ]
        links = [Link(each.name("e1"), each.name("e2"), label_of(each), each) for each in pairs]
        yield Marked(item, item.id, item.get("text", str), marks, links, is_one_sentence=True)

    def label_of(pair: Fields) -> str:
        holds = pair.label(pair.first("ddi", "interaction")).lower() == "true"
        return pair.label("type", "interaction") if holds else "no_relation"

    return source.each(sentence, _elements(source, "sentence"))


def read_i2b2(source: Source) -> Iterator[Marked]:
    """Offsets count from the start of TEXT. The label is a tag's TYPE, or else its name."""

    def document(source: Source, root: Element) -> Iterator[Marked]:
        marks, links = [], []
        for element in root.iterfind("TAGS//*"):
            tag = _attributes(source, element)
            label = tag.name("TYPE") or tag.name("type") or element.tag
            if tag.has("fromID"):
                links.append(Link(tag.name("fromID"), tag.name("toID"), label, tag))
            elif tag.has("start") or tag.has("spans"):
                parts = _ranges(tag, "spans") if tag.has("spans") else [(tag.get("start", int), tag.get("end", int))]
                marks.append(Mark(parts, label, tag.name("text") if len(parts) == 1 else None, tag.id, tag))
        item = Fields({}, str(source.path))
        yield Marked(item, source.document, root.findtext("TEXT") or "", marks, links, root.find("TAGS") is not None)

    return source.each(document, _elements(source, None))


def read_xmi(source: Source) -> Iterator[Marked]:
    """Reads the named entities and the project's own layers. Offsets count UTF-16 units."""
    return source.each(_cas, _elements(source, None))


def _cas(source: Source, root: Element) -> Iterator[Marked]:
    if (sofa := next((each for each in root if "sofaString" in each.attrib), None)) is None:
        raise CfieError(f"{source.path} is XMI without a text, which would be a Sofa's sofaString.")
    text, marks, links = sofa.attrib["sofaString"], [], []
    places = {
        unit: at for at, unit in enumerate(itertools.accumulate((1 + (char > "\uffff") for char in text), initial=0))
    }
    annotations = [each for each in root if each.get("sofa") == sofa.get(_XMI_ID) and "end" in each.attrib]
    for element in (each for each in annotations if re.search(r"/custom\.ecore}|/ner/type\.ecore}", each.tag)):
        item = _attributes(source, element)
        features = (
            value for key, value in element.attrib.items() if key not in _NO_LABEL and value not in ("true", "false")
        )
        label = element.get("value") or element.get("label") or next(features, None)
        if item.has("Governor"):
            links.append(Link(item.name("Governor"), item.name("Dependent"), label or UNLABELLED_RELATION, item))
        else:
            start, end = (places.get(item.optional(key, int) or 0, -1) for key in ("begin", "end"))
            layer = element.tag.rpartition("}")[2].replace("NamedEntity", UNTYPED)
            marks.append(Mark([(start, end)], label or layer, text[start:end], element.get(_XMI_ID), item))
    if not marks and (
        others := sorted(
            {each.tag.rpartition("}")[2] for each in annotations if "dkpro" not in each.tag} - {"DocumentAnnotation"}
        )
    ):
        raise CfieError(
            f"{source.path} has the types {some(others)}. Only INCEpTION's entity and custom layers are read."
        )
    yield Marked(Fields({}, str(source.path)), source.document, text, marks, links, unsure=True)
