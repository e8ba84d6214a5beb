"""Objects with a tag for each token: in a list beside the tokens, as Hugging Face has them, or inside each token."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.objects import TOKEN_KEYS, literal
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Sentence
from cfie_jax.corpus.readers.tags import UNKNOWN, are_integers, look_like_tags
from cfie_jax.corpus.records import COLUMNS

_TAG_KEYS = (
    "ner_tags",
    "tags",
    "labels",
    "ner",
    "label",
    "ner_tag",
    "ner_labels",
    "bio_tags",
    "iob_tags",
    "word_labels",
)
_WORD_KEYS = ("text", "orth", "word", "token", "form")
_LISTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d{1,9}""")


def items_of(cell: str, where: str, of_tags: bool = False) -> list[Any]:
    """Returns the items of a list as Python, NumPy or JSON write it, or those parted by spaces or, for tags, commas."""
    cell = cell.strip()
    is_list = cell.startswith("[") and cell.endswith("]")
    if is_list and not _LISTED.sub("", cell[1:-1]).replace(",", "").strip():
        return [
            item[1:-1] if item[0] in "'\"" and "\\" not in item else literal(item, where)
            for item in _LISTED.findall(cell)
        ]
    cell = cell[1:-1] if is_list and of_tags else cell
    return [tag.strip() for tag in re.split("[,;]", cell)] if of_tags and re.search("[,;]", cell) else cell.split()


def has_tags(source: Source) -> bool:
    """Returns whether the objects have tokens, and tags under a usual name or that are plainly tags."""
    named = _named_key(source)
    if source.first_items(*TOKEN_KEYS) and any(isinstance(tag, str | int) for tag in source.first_items(named)):
        return True
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence in source.quietly().each(sentence_of, source.sample, named=named):
        for name, cells in sentence.columns.items() if len(sentence.words) > 1 else ():
            counts[name].update(cells)
    return any(map(look_like_tags, counts.values())) or are_integers(counts[f'"{named}"'])


def read(source: Source) -> Iterator[Sentence]:
    return source.each(sentence_of, named=_named_key(source))


def _named_key(source: Source) -> str:
    tokens = [token for token in source.first_items(*TOKEN_KEYS) if isinstance(token, dict)]
    keys = (key for key in _TAG_KEYS if source.first_items(key) or any(key in token for token in tokens))
    return next(keys, next((key for key in _TAG_KEYS if source.has(key)), _TAG_KEYS[0]))


def sentence_of(source: Source, item: Fields, named: str) -> Iterator[Sentence]:
    """Yields an object's tokens, with the tags under `named` and any other list that is as long."""
    key = item.key_of(TOKEN_KEYS, list) or item.key_of(TOKEN_KEYS, str) or "tokens"
    lists = {name: value for name, value in item.values.items() if name != key and name not in COLUMNS}
    match item.values.get(key):
        case [dict(), *_]:
            tokens = item.objects(key)
            words = [token.get(token.first(*_WORD_KEYS), str) for token in tokens]
            names = dict.fromkeys(name for token in tokens for name in token.values if name not in _WORD_KEYS)
            lists |= {name: [token.values.get(name) or UNKNOWN for token in tokens] for name in names}
        case str(given):
            words, tags = Fields({key: items_of(given, item.where)}, item.where).items(key, str), item.values.get(named)
            tags = items_of(tags, item.where, of_tags=True) if len(words) == 1 and isinstance(tags, str) else tags
            if len(words) == 1 and len(tags if isinstance(tags, list) else ()) == len(words[0]):
                words = list(words[0])  # A script without spaces has a tag for each character.
        case _:
            words = item.items(key, str)
    found = {name: _tags(item, name, value, len(words), name == named) for name, value in lists.items()}
    columns = {f'"{name}"': tags for name, tags in found.items() if tags is not None}
    text = item.values["text"] if key != "text" and item.key_of(["text"], str) else None
    fields = {"text": text, "doc_id": item.name("doc_id") or item.name("document_id")}
    yield Sentence(item.id, words, columns, item.place, f'"{named}"', fields)


def _tags(item: Fields, key: str, value: Any, length: int, required: bool) -> list[str] | None:
    """Returns a value as a tag for each token. Returns None if it is none such, or is hidden behind -1."""
    if isinstance(value, str) and (required or len(value) < 20 * length):
        value = items_of(value, item.where, of_tags=True) if value.strip() else None
    is_column = isinstance(value, list) and len(value) == length and all(type(tag) in (str, int) for tag in value)
    if value is None or not (required or is_column):
        return None
    tags = Fields({key: value}, item.where)
    if not (value and isinstance(value, list) and all(type(tag) is int for tag in value)):
        return [tag.strip() for tag in (map(str, value) if is_column else tags.items(key, str, length))]
    if min(tags.items(key, int, length)) < 0 <= max(value) and required:
        raise item.error(f'"{key}" has {min(value)}, which names no tag. Give a tag for each whole word.')
    return None if min(value) < 0 else [str(tag) for tag in value]
