"""Candidate arguments in text that has no spans, from the parser's tags."""

import dataclasses
import itertools
from collections.abc import Collection

from cfie_jax.corpus.records import UNTYPED, Record, spans_on_tokens

_AMOUNTS = frozenset({"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"})
_NOUNS = ("NN", "NOUN", "PROPN")


def with_mentions(record: Record, types: Collection[str], nouns: bool) -> Record:
    """The record with spans for its named entities and, if asked, its nouns. Amounts count only if among `types`."""
    found = []
    for start, end in record.sentences():
        kinds = [_kind(record, word, types, nouns) for word in range(start, end)]
        for kind, run in itertools.groupby(range(start, end), lambda word: kinds[word - start]):  # noqa: B023
            words = list(run)
            found += [(words[0], words[-1] + 1, kind, None)] if kind else []
    return dataclasses.replace(record, spans=spans_on_tokens(record.text, record.tokens, found))


def _kind(record: Record, word: int, types: Collection[str], nouns: bool) -> str | None:
    assert record.entity_tags is not None and record.pos is not None
    tag = record.entity_tags[word]
    if tag == "O":
        return UNTYPED if nouns and record.pos[word].startswith(_NOUNS) else None
    return tag if tag in types or tag not in _AMOUNTS else None
