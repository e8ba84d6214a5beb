"""The spans of a JSON object, in the many ways that files write one, and what their offsets count."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.marks import Mark
from cfie_jax.corpus.readers.objects import TEXT_KEYS, TOKEN_KEYS
from cfie_jax.corpus.readers.offsets import edge_misfit
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import integer_names
from cfie_jax.corpus.records import UNTYPED

Offsets = Literal["characters", "tokens, with exclusive ends", "tokens, with inclusive ends"]
CHARACTERS: Offsets = "characters"
EXCLUSIVE: Offsets = "tokens, with exclusive ends"
INCLUSIVE: Offsets = "tokens, with inclusive ends"

_STARTS = (
    "start_offset", "start", "begin", "start_char", "char_start", "startOffset", "start_idx", "start_index",
    "start_pos", "start_position", "token_start", "start_token",
)  # fmt: skip
_ENDS = tuple(name.replace("start", "end").replace("begin", "stop") for name in _STARTS)
_RANGES = ("span", "offset", "offsets", "pos")
LABEL_KEYS = (
    "label", "type", "entity_type", "event_type", "entity-type", "tag", "entity_group", "category", "entity", "class",
    "entity_label", "label_type",
)  # fmt: skip
_WORDS = ("value", "word", "name", "mention", "surface", "span", "entity_text", "entity_name", "entity")
"""The keys, besides "text", under which a span may repeat its words. They may also hold something else."""
SPAN_KEYS = (
    "entities", "ents", "spans", "ner", "annotations", "annotation", "mentions", "named_entities", "label", "labels",
    "tags", "entity", "entity_list", "entity_spans", "ner_spans", "entity_mentions",
)  # fmt: skip


def span_lists(item: Fields, key: str) -> Iterable[Any]:
    """Returns what should be the lists of spans under a key. There is one, except in spaCy's span groups."""
    value = item.values.get(key)
    if key == "spans" and isinstance(value, dict):
        return value.values()
    return [value] if value or isinstance(value, list) else []


def has_offsets(span: Any) -> bool:
    return isinstance(span, list) or (
        isinstance(span, dict) and not span.keys().isdisjoint((*_STARTS, *_RANGES, "trigger"))
    )


def has_tokens(source: Source) -> bool:
    return any(isinstance(token, str) for token in source.first_items(*TOKEN_KEYS))


def offsets_in(possible: Sequence[Offsets], keys: Sequence[str], files: Sequence[Source]) -> Offsets:
    """Returns what the offsets count: the reading under which most of the first spans are sound.

    On a tie the ends are inclusive if most spans start and end on capitalised words, which belong to one name.
    """
    fits: Counter[Offsets] = Counter()
    capitalised = 0
    choices = (CHARACTERS,) if CHARACTERS in possible and not has_tokens(files[0]) else possible
    for file, item in ((peer, item) for peer in files[:200] if len(choices) > 1 for item in peer.sample):
        with file.skipping():
            tokens, text = tokens_of(item), text_of(item)
            for mark in marks_of(file, item, keys):
                fits[EXCLUSIVE] += _is_sound(mark, tokens)
                fits[INCLUSIVE] += _is_sound(mark, tokens, beyond_end=1)
                fits[CHARACTERS] += _is_sound(mark, text) and (mark.text is not None or not edge_misfit(text, mark))
                edges = ["".join(tokens[at : at + 1]) for at in mark.parts[0]]
                capitalised += 1 if all(map(str.istitle, edges)) and not text.istitle() else -1
    return max(choices, key=lambda choice: (fits[choice], choice == INCLUSIVE and capitalised > 0))


def _is_sound(mark: Mark, among: Sequence[str], beyond_end: int = 0) -> bool:
    """Returns whether the offsets lie among these tokens or characters, and give any text that the span has."""
    [(start, end)] = mark.parts
    found = "".join("".join(among[start : end + beyond_end]).split())
    return 0 <= start < end + beyond_end <= len(among) and (mark.text is None or "".join(mark.text.split()) == found)


def tokens_of(item: Fields) -> list[str]:
    return item.items(item.key_of(TOKEN_KEYS, list) or "tokens", str)


def text_of(item: Fields) -> str:
    key = item.key_of(TEXT_KEYS, str)
    return " ".join(tokens_of(item)) if not key and item.key_of(TOKEN_KEYS, list) else item.get(key or "text", str)


def marks_of(source: Source, item: Fields, keys: Sequence[str]) -> list[Mark]:
    lists = [Fields({key: value}, item.where).get(key, list) for key in keys for value in span_lists(item, key)]
    return [mark_of(source, item, span) for listed in lists for span in listed]


def mark_of(source: Source, item: Fields, value: Any) -> Mark:
    match value:
        case [[int(), *_] as trigger, *_] if isinstance(trigger[-1], str):  # An event, with its trigger first.
            return mark_of(source, item, trigger)
        case [int(position), str(label)]:
            value = {"start": position, "end": position, "label": label}
        case [int(start), int(end), str(one), str(other), *_] | [str(one), int(start), int(end), str(other), *_]:
            words, label = (one, other) if _spells(item, one, start, end) else (other, one)
            value = {"start": start, "end": end, "label": label, "word": words}
        case [str(label), int(start), int(end), *_] | [[int(start), int(end)], str(label)] | [start, end, label, *_]:
            value = {"start": start, "end": end, "label": label}
        case {"trigger": dict(trigger)}:
            value = value | trigger
        case dict() if (key := Fields(value, "").key_of(_RANGES, list)) and len(value[key]) == 2:
            value = dict(zip(("start", "end"), value[key], strict=True)) | value
    span = Fields(value if isinstance(value, dict) else {}, item.where)
    first, last = span.first(*_STARTS), span.first(*_ENDS)
    if not (span.has(first) and span.has(last)) or ("token" in first and not item.key_of(TOKEN_KEYS, list)):
        raise item.error(f'a span needs its "start", "end" and "label", or [start, end, label], not {str(value)[:80]}.')
    start, end = span.get(first, int), span.get(last, int)
    stored = next((key for key in _WORDS if _spells(item, span.values.get(key), start, end)), "text")
    is_words = _spells(item, span.values.get("entity"), start, end) and source.survey("entity", _entity_is_words)
    kind = span.first(*(key for key in LABEL_KEYS if key != "entity" or not is_words))
    if type(span.values.get(kind)) is int:
        label = integer_names(source, [span.values[kind]], "the spans' labels").popitem()[1]
    elif span.has(kind) or not span.values.keys() <= {first, last, "id", "text", stored}:
        label = span.label(kind)
    else:
        source.note(f"a span without a label got the label {UNTYPED}", item.place)
        label = UNTYPED
    return Mark([(start, end)], label, span.optional(span.first("text", stored), str), span.name("id"))


def _text_and_tokens(item: Fields) -> tuple[str, list[Any]]:
    """Returns them unchecked. Either is empty if the object lacks it."""
    text, tokens = item.key_of(TEXT_KEYS, str), item.key_of(TOKEN_KEYS, list)
    return item.values[text] if text else "", item.values[tokens] if tokens else []


def _spells(item: Fields, words: Any, start: int, end: int) -> bool:
    """Returns whether these are the words at the offsets, in characters or tokens, and with either kind of end."""
    if not (isinstance(words, str) and words.strip()):
        return False
    text, tokens = _text_and_tokens(item)
    return any(
        words.split() == text[start:stop].split() or "".join(words.split()) == "".join(map(str, tokens[start:stop]))
        for stop in (end, end + 1)
    )


def _entity_is_words(files: Sequence[Source]) -> bool:
    """Returns whether the spans' "entity" holds their words, and not a label that happens to equal a few of them."""
    found = [
        str(span["entity"]) in text or str(span["entity"]).replace(" ", "") in "".join(map(str, tokens))
        for item in (item for file in files[:200] for item in file.sample)
        for text, tokens in [_text_and_tokens(item)]
        for span in (span for key in SPAN_KEYS if item.key_of([key], list) for span in item.values[key])
        if isinstance(span, dict) and "entity" in span
    ]
    return sum(found) >= 0.8 * len(found)
