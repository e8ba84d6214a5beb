"""The most that the readers take. Each limit is far above any real corpus; docs/limits.md lists them."""

from pathlib import Path
from typing import Any

from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

MAX_FILE = 1 << 30
"""Bytes, after decompression, of a file that is read whole; and characters of a corpus that is held in memory."""
MAX_RECORD = 10_000_000
"""Characters."""
MAX_WRAPPER = 100_000_000
"""Characters of a JSON object that holds many records, as those of BioC and FewRel do."""
MAX_LITERAL = 1_000_000
"""Characters of a Python literal, whose parser takes far more memory than JSON's."""
MAX_NESTING = 100
MAX_GIVEN_SENTENCE = 50_000
"""Tokens."""
MAX_PAIRED_SPANS, MAX_SPANS_IN_TRIPLES = 150, 30
"""Spans near enough to be related, where every pair or triple of them is classified: about 25,000 of those."""


def too_large(path: object) -> CfieError:
    return CfieError(f"{path} holds over {MAX_FILE >> 30} GiB, the most that is read at once. Split it.")


def too_long(where: str) -> CfieError:
    return CfieError(
        f"{where}: a record may have up to {MAX_RECORD:,} characters, and an object that holds several "
        f"{MAX_WRAPPER:,}. Split it into shorter ones."
    )


def too_deep(where: str) -> CfieError:
    return CfieError(f"{where}: lists and objects may be nested up to {MAX_NESTING} deep. Remove what is deeper.")


def check_paired_spans(record: Record, near: int, arity: int) -> None:
    most, kind = (MAX_PAIRED_SPANS, "pair") if arity == 2 else (MAX_SPANS_IN_TRIPLES, "triple")
    if near > most:
        raise CfieError(
            f"Record {record.id} has {near:,} spans near enough to be related. Each {kind} of them takes a pass over "
            f'the text, so the most is {most}. Split the text, or list the {kind}s to classify under "relations" '
            "(for training, with data.pairs=listed)."
        )


def check_nesting(value: Any, where: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (each.values() if type(each) is dict else each for each in level)
        level = [item for items in inner for item in items if type(item) in (list, dict)]
        if not level:
            return
    raise too_deep(where)


def check_length(record: Record, path: Path) -> None:
    if len(record.text) > MAX_RECORD:
        raise too_long(f"{path}, record {record.id}")
    if len(record.tokens) > MAX_GIVEN_SENTENCE and any(b - a > MAX_GIVEN_SENTENCE for a, b in record.sentences()):
        raise CfieError(
            f"{path}, record {record.id}: a sentence may have up to {MAX_GIVEN_SENTENCE:,} tokens. "
            'Mark where sentences end, with blank lines, a sentence column or "sentence_starts".'
        )
