"""Layouts that nest or rename their parts. Each function rewrites an object as those of the usual layout.

That has `text` or `tokens`, `entities` of `id`, `start`, `end`, `label` and perhaps `text`, and `relations` of
`from_id`, `to_id` and `label`.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED

Entity = dict[str, Any]
Fact = tuple[str, str, str]
"""The ids of a relation's two ends, and its label."""
_LONGEST_GAP = 1000


def entity(id: object, start: int, end: int, label: str, text: str | None = None) -> Entity:
    return {"id": str(id), "start": start, "end": end, "label": label, "text": text}


def usual(item: Fields, entities: Iterable[Entity] | None, facts: Iterable[Fact] = (), **values: Any) -> Fields:
    """Without `entities` the object is unlabelled."""
    relations = [{"from_id": first, "to_id": second, "label": label} for first, second, label in facts]
    labels = {} if entities is None else {"entities": list(entities), "relations": relations}
    return Fields(values | labels, item.where, item.number)


def nearest_mentions(
    source: Source, place: str, facts: Iterable[Fact], mentions: Mapping[str, Sequence[Entity]]
) -> list[Fact]:
    """Turns relations between entities into relations between their nearest two mentions."""
    found = []
    for first, second, label in facts if source.reads_links else ():
        pairs = [(a, b) for a in mentions.get(first, ()) for b in mentions.get(second, ()) if a["start"] != b["start"]]
        if len(pairs) != 1:
            fate = "was given to the nearest two of their mentions" if pairs else "without mentions was left out"
            source.note(f"a relation between entities {fate}", place)
        if pairs:
            one, other = min(pairs, key=lambda pair: abs(pair[0]["start"] - pair[1]["start"]))
            found.append((one["id"], other["id"], label))
    return found


def by_concept(mentions: Iterable[tuple[Entity, str]]) -> dict[str, list[Entity]]:
    """Groups mentions by their identifiers, of which one may have several."""
    groups = defaultdict(list)
    for mention, identifiers in mentions:
        for name in filter(None, re.split("[,;|]", identifiers)):
            groups[name].append(mention)
    return groups


def _fact(relation: Fields, first: str, second: str, label: str) -> Fact:
    if not (relation.has(first) and relation.has(second)):
        raise relation.error(f'a relation needs "{first}" and "{second}".')
    return str(relation.values[first]), str(relation.values[second]), relation.label(label)


def _inner(item: Fields, key: str) -> Fields:
    return Fields(item.optional(key, dict) or {}, item.where)


def bioc(source: Source, document: Fields) -> Iterator[Fields]:
    """A location counts from the document's start. A relation names annotations as nodes, or concepts as infons."""
    text, mentions, relations = "", list[tuple[Entity, str]](), list(document.objects("relations"))
    for passage in document.objects("passages"):
        for part in (passage, *passage.objects("sentences")):
            offset, own = part.get("offset", int), part.optional("text", str) or ""
            gap = offset - len(text)
            text += "\n" * (gap if bool(text) <= gap <= _LONGEST_GAP else 2) * bool(own)
            shift = len(text) - offset if own else 0
            text, relations = text + own, [*relations, *part.objects("relations")]
            mentions += [each for note in part.objects("annotations") for each in _bioc_mention(source, note, shift)]
    linked, facts = [], []
    for relation in relations if source.reads_links else ():
        infons, nodes = _inner(relation, "infons"), [node.label("refid") for node in relation.objects("nodes")]
        label = infons.label(infons.first("type", "relation", "relation type"))
        concepts = [str(value) for key, value in infons.values.items() if key not in ("type", "relation", "novel")]
        if len(nodes) == 2 and {each["id"] for each, _ in mentions}.issuperset(nodes):
            linked.append((nodes[0], nodes[1], label))
        elif len(concepts) == 2:
            facts.append((concepts[0], concepts[1], label))
        else:
            source.note("a relation that is not between two spans was left out", document.place)
    linked += nearest_mentions(source, document.place, facts, by_concept(mentions))
    yield usual(document, (each for each, _ in mentions), linked, id=document.name("id"), text=text)


def _bioc_mention(source: Source, annotation: Fields, shift: int) -> Iterator[tuple[Entity, str]]:
    infons, places = _inner(annotation, "infons"), list(annotation.objects("locations"))
    if len(places) != 1:
        source.note(
            "a span in several pieces became one that covers them"
            if places
            else "an annotation without a place was left out",
            annotation.place,
        )
    if places:
        start = shift + min(each.get("offset", int) for each in places)
        end = shift + max(each.get("offset", int) + each.get("length", int) for each in places)
        words = annotation.optional("text", str) if len(places) == 1 else None
        mention = entity(annotation.name("id") or f"{start}:{end}", start, end, infons.label("type"), words)
        yield mention, infons.name(infons.first("identifier", "MESH", "Identifier")) or ""


def pubannotation(source: Source, item: Fields) -> Iterator[Fields]:
    def denoted(each: Fields) -> Entity:
        pieces = [_inner(each, "span")] if each.key_of(["span"], dict) else list(each.objects("span")) or [each]
        start, end = min(piece.get("begin", int) for piece in pieces), max(piece.get("end", int) for piece in pieces)
        return entity(each.name("id"), start, end, each.label("obj"))

    facts = (_fact(each, "subj", "obj", "pred") for each in item.objects("relations"))
    name = item.name("sourceid")
    yield usual(
        item, map(denoted, item.objects("denotations")), facts, id=name, doc_id=name, text=item.get("text", str)
    )


def argilla(source: Source, item: Fields) -> Iterator[Fields]:
    """Suggestions are a model's, and never gold. Of several people's responses, the first is taken."""
    fields, responses, found = _inner(item, "fields"), _inner(item, "responses"), None
    texts = ["text"] if fields.has("text") else [key for key in fields.values if fields.key_of([key], str)]
    if len(texts) != 1:
        raise item.error(f'its fields are {texts}. Call the one that the spans lie in "text".')
    for question in responses.values:
        given = (each for each in responses.objects(question) if each.values.get("status") in (None, "submitted"))
        answers = [
            each
            for each in given
            if each.key_of(["value"], list)
            and all(isinstance(span, dict) and "start" in span for span in each.values["value"])
        ]
        if len({str(each.values["value"]) for each in answers}) > 1:
            source.note("of several responses, the first was taken", item.place)
        found = [*(found or ()), *answers[0].values["value"]] if answers else found
    yield usual(item, found, id=item.name("id"), text=fields.get(texts[0], str))


def dataturks(source: Source, item: Fields) -> Iterator[Fields]:
    """Ends are inclusive. A text that was skipped has null for its annotation."""
    found = [
        entity(None, point.get("start", int), point.get("end", int) + 1, label, point.optional("text", str))
        for each in item.objects("annotation")
        for label in ([each.label("label")] if each.key_of(["label"], str) else each.items("label", str))
        for point in each.objects("points")
    ]
    yield usual(item, found if item.has("annotation") else None, text=item.get("content", str))


def medcattrainer(source: Source, export: Fields) -> Iterator[Fields]:
    """The tool's own guesses count only where an annotator has confirmed them."""

    def is_gold(each: Fields) -> bool:
        flags = {key for key, value in each.values.items() if value is True}
        is_confirmed = each.values.get("validated") is not False and flags & {
            "correct",
            "alternative",
            "manually_created",
        }
        return bool(is_confirmed) and not flags & {"deleted", "killed", "irrelevant"}

    for document in (each for project in export.objects("projects") for each in project.objects("documents")):
        found = [
            entity(each.name("id"), each.get("start", int), each.get("end", int), each.label("cui"), each.name("value"))
            for each in filter(is_gold, document.objects("annotations"))
        ]
        facts = [_fact(each, "start_entity", "end_entity", "relation") for each in document.objects("relations")]
        name = document.name("name") or document.name("id")
        yield usual(document, found, facts, id=name, doc_id=name, text=document.get("text", str))


def ubiai(source: Source, item: Fields) -> Iterator[Fields]:
    """Its `tokens` are the entities, and a relation names their first tokens."""
    found = (
        entity(
            each.name("token_start"),
            each.get("start", int),
            each.get("end", int),
            each.label("entityLabel"),
            each.name("text"),
        )
        for each in item.objects("tokens")
    )
    facts = (_fact(each, "head", "child", "relationLabel") for each in item.objects("relations"))
    yield usual(item, found, facts, id=item.name("documentName"), text=item.get("document", str))


def docred(source: Source, item: Fields) -> Iterator[Fields]:
    """A position counts the words of its sentence, and a relation indexes `vertexSet`."""
    sentences, mentions = item.items("sents", list), defaultdict(list)
    starts = list(itertools.accumulate(map(len, sentences), initial=0))
    for index, given in enumerate(item.items("vertexSet", list)):
        for at, each in enumerate(Fields({"vertexSet": given}, item.where).objects("vertexSet")):
            sentence, _ = item.exclusive_range(each.get("sent_id", int), len(sentences), len(sentences), "sentences")
            start, end = (starts[sentence] + word for word in each.optional_items("pos", int, 2) or (0, 0))
            mentions[str(index)].append(entity(f"{index}:{at}", start, end, each.label("type")))
    facts = (_fact(each, "h", "t", "r") for each in item.objects("labels"))
    own = {
        "id": item.name("title"),
        "tokens": list(itertools.chain(*sentences)),
        "sentence_starts": sorted(set(starts) - {starts[-1]}),
    }
    rewritten = usual(
        item, itertools.chain(*mentions.values()), nearest_mentions(source, item.place, facts, mentions), **own
    )
    if not item.has("labels"):  # As in its test file.
        del rewritten.values["relations"]
    yield rewritten


def is_fewrel(source: Source) -> bool:
    match [next(iter(item.values.values()), None) for item in source.sample[:1]]:
        case [[{"tokens": list(), "h": list(), "t": list()}, *_]]:
            return True
    return False


def fewrel(source: Source, relations: Fields) -> Iterator[Fields]:
    """One object maps each relation to its instances. An argument ends with the word positions of each mention."""

    def mentions(instance: Fields, key: str) -> list[Entity]:
        match instance.values.get(key):
            case [*_, list(places)] if all(isinstance(own, list) and {*map(type, own)} == {int} for own in places):
                return [entity(f"{key}{own[0]}", min(own), max(own) + 1, UNTYPED) for own in places]
        raise instance.error(
            f'"{key}" must be [name, id, [[word positions]]], not {str(instance.values.get(key))[:60]}.'
        )

    for label in relations.values:
        for number, instance in enumerate(relations.objects(label), 1):
            both = {key: mentions(instance, key) for key in "ht"}
            facts = nearest_mentions(source, f"{label} {number}", [("h", "t", label)], both)
            used = [each for own in both.values() for each in own if not facts or each["id"] in facts[0][:2]]
            yield usual(instance, used, facts, id=f"{label}:{number}", tokens=instance.items("tokens", str))
