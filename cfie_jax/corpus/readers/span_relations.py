"""Typed spans and the relations among them: CrossRE, SpERT's SciERC, and DyGIE++ documents such as ACE 2005's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cfie_jax.corpus.readers.fields import Fields, numbered_objects
from cfie_jax.corpus.records import UNTYPED, Record, from_relations
from cfie_jax.corpus.tags import TagOptions


def read_spert(text: str, path: Path, options: TagOptions) -> list[Record]:
    """Ends are exclusive, and `head` and `tail` index `entities`."""
    records = []
    for number, item in numbered_objects(text, path):
        tokens = item.items("tokens", str)
        spans = [
            (each.get("start", int), each.get("end", int), each.label("type")) for each in item.objects("entities")
        ]
        for start, end, _ in spans:
            item.check_range(start, end, len(tokens), "tokens")
        relations = []
        for each in item.objects("relations") if item.has("relations") else ():
            places = item.check_arguments([each.get("head", int), each.get("tail", int)], len(spans))
            relations.append(([spans[place] for place in places], each.label("type")))
        name, document = item.name("id") or str(number), item.name("orig_id")
        records.append(from_relations(name, tokens, relations, spans, doc_id=document, labelled=item.has("relations")))
    return records


def read_crossre(text: str, path: Path, options: TagOptions) -> list[Record]:
    """A sentence to an object. Ends are inclusive."""
    return [
        _sentence(
            item,
            item.name("doc_key") or str(number),
            item.items("sentence", str),
            item.items("ner", list),
            item.optional("relations", list),
        )
        for number, item in numbered_objects(text, path)
    ]


def read_dygiepp(text: str, path: Path, options: TagOptions) -> list[Record]:
    """As CrossRE, with a document to an object, and positions that count from the document's start."""
    records = []
    for number, item in numbered_objects(text, path):
        name, sentences, before = item.name("doc_key") or str(number), item.items("sentences", list), 0
        entities, relations = item.items("ner", list, len(sentences)), item.column("relations", list, len(sentences))
        for index, sentence in enumerate(sentences):
            words = Fields({"sentences": sentence}, item.where).items("sentences", str)
            own = relations[index] if relations else None
            records.append(_sentence(item, f"{name}:{index}", words, entities[index], own, before, name))
            before += len(words)
    return records


def _sentence(
    item: Fields,
    name: str,
    tokens: Sequence[str],
    entities: Sequence[Any],
    listed: Sequence[Any] | None,
    before: int = 0,
    document: str | None = None,
) -> Record:
    def place(first: int, last: int) -> tuple[int, int]:
        return item.inclusive_range(first - before, last - before, len(tokens))

    spans, relations = [], []
    for entity in entities:
        match entity:
            case [int(first), int(last), str(label), *_] if label.strip():
                spans.append((*place(first, last), label.strip()))
            case _:
                raise item.error(f"an entity must be [first, last, type], not {str(entity)[:60]}.")
    types = {(start, end): label for start, end, label in reversed(spans)}
    for relation in listed or ():
        match relation:
            case [int(first), int(last), int(other_first), int(other_last), str(label), *_] if label.strip():
                ranges = (place(first, last), place(other_first, other_last))
                relations.append(([(*each, types.get(each, UNTYPED)) for each in ranges], label.strip()))
            case _:
                raise item.error(f"a relation must be [first, last, first, last, label], not {str(relation)[:60]}.")
    return from_relations(name, tokens, relations, spans, doc_id=document, labelled=listed is not None)
