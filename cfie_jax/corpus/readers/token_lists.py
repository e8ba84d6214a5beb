"""A list of tokens beside a list of tags, as Hugging Face's data sets have them."""

from collections.abc import Sequence
from pathlib import Path

from cfie_jax.corpus.readers.fields import Fields, numbered_objects
from cfie_jax.corpus.records import Record, from_tokens
from cfie_jax.corpus.tags import TagOptions, read_tags

TOKEN_KEYS = ("tokens", "words")
TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "label")


def read_jsonl(text: str, path: Path, options: TagOptions) -> list[Record]:
    return from_objects(list(numbered_objects(text, path)), path, options)


def from_objects(items: Sequence[tuple[int, Fields]], path: Path, options: TagOptions) -> list[Record]:
    key = next(
        (key for key in TAG_KEYS if any(isinstance(item.values.get(key), list) for _, item in items)), "ner_tags"
    )
    sentences = [item.items(item.first(*TOKEN_KEYS), str) for _, item in items]
    tags = [_tags(item, key, len(words)) for (_, item), words in zip(items, sentences, strict=True)]
    places = [[item.place] * len(own or ()) for (_, item), own in zip(items, tags, strict=True)]
    spans = read_tags([own or [] for own in tags], places, path, options, f'the tags in "{key}"')
    return [
        from_tokens(
            item.name("id") or str(number),
            words,
            found,
            item.optional("text", str),
            labelled=own is not None,
            doc_id=item.name("doc_id") or item.name("document_id"),
        )
        for (number, item), words, own, found in zip(items, sentences, tags, spans, strict=True)
    ]


def _tags(item: Fields, key: str, length: int) -> list[str] | None:
    """None where they are missing or hidden, as a test split's are behind -1."""
    if not item.has(key):
        return None
    given = item.get(key, list)
    if not given or not all(type(each) is int for each in given):
        return [tag.strip() for tag in item.items(key, str, length)]
    if min(item.items(key, int, length)) < 0 <= max(given):
        raise item.error(f'"{key}" has {min(given)}, which names no tag. Give a tag for each whole word.')
    return None if given[0] < 0 else [str(each) for each in given]
