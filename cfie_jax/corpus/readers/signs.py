"""The signs that objects hold annotations, whatever their layout. Such a file is never raw text."""

import contextlib
import itertools
import re
from typing import Any

from cfie_jax.corpus.readers import objects
from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.tags import is_tag
from cfie_jax.support.messages import CfieError

_ANNOTATION_NAME = re.compile(
    r"(?<!id)entit|^ents|annotation|mention|span|relation|triple|event|^ner|^spo|^label", re.IGNORECASE
)
_EDGE = re.compile(r"(^|_)(start|begin|end|from$|to$)")
_OWN_KEYS = ("pos", "entity_tags", "deprels", "heads", "semantic_edges", "source", "edits", "predictions")


def annotation_key(item: Fields) -> str | None:
    """Returns a key whose value plainly holds annotations, whatever their layout."""
    words = len(item.values.get(item.key_of(objects.TOKEN_KEYS, list) or "", ()))
    others = ((key, value) for key, value in item.values.items() if key not in _OWN_KEYS)
    return next((key for key, value in others if _holds_annotations(key, value) or _are_tag_ids(value, words)), None)


def _are_tag_ids(value: Any, words: int) -> bool:
    """Returns whether there is an integer for each word, and runs of 0 lie around the others."""
    is_column = isinstance(value, list) and len(value) == words and all(type(cell) is int for cell in value)
    return is_column and value.count(0) > 1 and value != sorted(value)


def _is_span(value: Any) -> bool:
    """Returns whether an object has two offsets, and a name besides its words and its id."""
    given = value.items() if isinstance(value, dict) else ()
    has_name = any(isinstance(cell, str) and name not in ("text", "id") for name, cell in given)
    return has_name and sum(type(cell) is int and bool(_EDGE.search(name)) for name, cell in given) > 1


def _holds_annotations(key: str, value: Any) -> bool:
    if isinstance(value, str) and key not in objects.TEXT_KEYS and re.match(r"\[[\[{(]|\{['\"]", value):
        with contextlib.suppress(CfieError):  # A list that was saved as text.
            value = objects.literal(value, key)
    if isinstance(value, str):
        return key not in objects.TEXT_KEYS and len(value) < 5000 and bool(re.search(r"(^|O\W+)[BI]-[A-Z]{2}", value))
    if not isinstance(value, list | dict) or not value:
        return False
    inner = list(value.values() if isinstance(value, dict) else value)
    if _ANNOTATION_NAME.search(key) and (isinstance(inner[0], list | dict) or not key.lower().startswith("label")):
        return True
    if isinstance(value, dict):
        has_offsets = sum(bool(re.match("start|begin|end", name)) and type(value[name]) is int for name in value) > 1
        has_label = not value.keys().isdisjoint(("label", "type"))
        return (has_offsets and has_label) or any(itertools.starmap(_holds_annotations, value.items()))
    if all(isinstance(cell, str) for cell in inner):
        labels = set(inner) - {"O"}
        return key not in objects.TOKEN_KEYS and "O" in inner and (not labels or any(map(is_tag, labels)))
    is_triple = [type(cell) for cell in inner] == [int, int, str]
    has_spans = key not in objects.TOKEN_KEYS and _is_span(inner[0])
    return is_triple or has_spans or any(_holds_annotations(key, cell) for cell in inner[:20])
