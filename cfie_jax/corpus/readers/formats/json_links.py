"""The links between a JSON object's spans: its relations, or its events' arguments."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.formats.json_spans import LABEL_KEYS, SPAN_KEYS, has_offsets, mark_of, marks_of
from cfie_jax.corpus.readers.marks import Link, Mark
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import UNTYPED

_ARGUMENTS = (("from_id", "to_id"), ("head", "tail"), ("head", "child"), ("from", "to"), ("source", "target"))
_EVENT_ARGUMENTS = ("arguments", "args", "argument")
_ROLES = ("role", "argument_role", "role_type")
_ENTITY_IDS = ("entity_id", "span_id", "mention_id", "entity", "id")


def _heads_are_ids(files: Sequence[Source], keys: Sequence[str], key: str) -> bool:
    """Returns whether the relations' numbers fit the spans' ids as well as they fit their indices."""
    as_ids = as_indices = 0
    for file, item in ((peer, item) for peer in files[:200] for item in peer.sample):
        with file.skipping():
            ids = [span.key for span in marks_of(file, item, keys)]
            for number in (each.values.get(role) for each in item.objects(key) for role in ("head", "tail", "child")):
                as_ids, as_indices = as_ids + (str(number) in ids), as_indices + (number in range(len(ids)))
    return as_ids >= max(as_indices, 1)


def _rank(argument: Fields) -> str:
    """Sorts a relation's arguments by their roles: Arg-1 before Arg-2, and a head before a tail."""
    role = (argument.name("role") or "").lower()
    return "2" if role in ("tail", "object", "obj", "target") else re.sub(r"\D", "", role)


def links_of(source: Source, item: Fields, keys: Sequence[str], key: str, spans: Sequence[Mark]) -> Iterator[Link]:
    """Yields the relations, with each argument as its index among the spans. Files give that, or the span's id."""
    by_id = {span.key: index for index, span in reversed(list(enumerate(spans))) if span.key is not None}
    numbers_are_ids = bool(by_id) and source.survey("ids", lambda files: _heads_are_ids(files, keys, key))
    for relation in item.objects(key):
        if relation.has("arguments"):
            roles, names = (
                ("", ""),
                [each.name("entity_id") for each in sorted(relation.objects("arguments"), key=_rank)],
            )
        else:
            roles = next((pair for pair in _ARGUMENTS if all(map(relation.has, pair))), _ARGUMENTS[0])
            names = [relation.name(role) for role in roles]
        if roles[0] == "head" and not (numbers_are_ids or (by_id and isinstance(relation.values["head"], str))):
            indices = item.check_arguments([relation.get(role, int) for role in roles], len(spans))
        elif len(names) != 2 or any(name not in by_id for name in names):
            raise item.error(f"a relation must name two of the spans by their ids, not {str(relation.values)[:80]}.")
        else:
            indices = tuple(by_id[name] for name in names)
        yield Link(indices[0], indices[1], relation.label(relation.first("type", "label", "relation_type", "relation")))


def events_of(source: Source, item: Fields, key: str, entity_keys: Sequence[str]) -> tuple[list[Mark], list[Link]]:
    """Returns the triggers and arguments of the events under `key`, and a link for each role, by their indices."""
    listed = (name for name in (*entity_keys, *SPAN_KEYS) if name != key and item.key_of([name], list))
    mentions: list[Any] = next(
        (item.values[name] for name in listed if any(map(has_offsets, item.values[name][:1]))), []
    )
    entities = [_entity(source, item, mention) for mention in mentions]
    marks: list[Mark] = []
    links = []
    for event in item.optional(key, list) or ():
        trigger = len(marks)
        marks.append(mark_of(source, item, event))
        for given in _event_arguments(item, event):
            argument, role = _argument(source, item, given, entities)
            links.append(Link(trigger, len(marks), role))
            marks.append(argument)
    return [mark._replace(key=index) for index, mark in enumerate(marks)], links


def _entity(source: Source, item: Fields, given: Any) -> Mark:
    """Returns a span that may fill a role. Its type may be missing, null or empty."""
    if isinstance(given, dict) and all(given.get(key) in (None, "") for key in LABEL_KEYS):
        given = given | {"label": UNTYPED}
    return mark_of(source, item, given)


def _event_arguments(item: Fields, event: Any) -> list[Any]:
    """An event is an object that lists its arguments, or a list of its trigger and then its arguments."""
    match event:
        case dict():
            fields = Fields(event, item.where)
            return fields.optional(fields.first(*_EVENT_ARGUMENTS), list) or []
        case [[*_, str()], *arguments]:
            return arguments
    return []


def _argument(source: Source, item: Fields, given: Any, entities: Sequence[Mark]) -> tuple[Mark, str]:
    """Returns an argument and its role. One without a type takes that of the entity with its offsets, if any."""
    match given:
        case [start, end, role, *_]:
            argument = Fields({"start": start, "end": end, "role": role}, item.where)
        case _:
            argument = Fields(given if isinstance(given, dict) else {}, item.where)
    role_key = argument.first(*_ROLES, "label", "type")
    if not argument.has(role_key):
        raise item.error(f'an event\'s argument needs a "role", or is [start, end, role], not {str(given)[:80]}.')
    role, name = argument.label(role_key), argument.name(argument.first(*_ENTITY_IDS))
    if not has_offsets(argument.values):
        if entity := next((each for each in entities if name is not None and each.key == name), None):
            return entity, role
        raise item.error(f'an event\'s argument needs "start" and "end", or an entity\'s id, not {str(given)[:80]}.')
    mark = _entity(source, item, argument.values | {role_key: None, "entity": None})
    types = (each.label for each in entities if each.parts == mark.parts and mark.label == UNTYPED)
    return mark._replace(label=next(types, mark.label)), role
