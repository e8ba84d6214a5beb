"""Finding candidate arguments of relations in text that has no spans, from the parser's tags."""

import dataclasses
import itertools
from collections.abc import Collection

from cfie_jax.corpus.records import UNTYPED, Record, spans_on_tokens

_AMOUNTS = frozenset({"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"})
_NOUNS = ("NN", "NOUN", "PROPN")


def with_mentions(record: Record, types: Collection[str], nouns: bool) -> Record:
    """Returns the record with spans for its named entities, and its `nouns` if asked. Amounts must be among `types`."""
    mentions = []
    for start, end in record.sentences():
        for kind, run in itertools.groupby(range(start, end), lambda word: _mention_type(record, word, types, nouns)):
            if kind:
                words = list(run)
                mentions.append((words[0], words[-1] + 1, kind, None))
    return dataclasses.replace(record, spans=spans_on_tokens(record.text, record.tokens, mentions))


def _mention_type(record: Record, word: int, types: Collection[str], nouns: bool) -> str | None:
    tag = record.entity_tags[word] if record.entity_tags else "O"
    if tag == "O":
        return UNTYPED if nouns and record.pos and record.pos[word].startswith(_NOUNS) else None
    return tag if tag in types or tag not in _AMOUNTS else None
