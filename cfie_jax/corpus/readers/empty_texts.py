"""Texts without spans, in exports that write one that nobody opened just like one that has none.

A reader only marks them. They are settled for the input as a whole, since a zip has a file for each annotator.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

from cfie_jax.config.schema import EmptyTexts
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import CfieError

UNSURE = "\0unsure"
"""The mark: a key among a Record's `extra`, which `settled` takes away."""
LEAST_EMPTY, LEAST_AT_END = 5, 10


def settled(records: Iterable[Record], path: Path, answer: EmptyTexts) -> Iterator[Record]:
    """Yields the records, with the marked ones as the user says they are. Unasked, those are labelled.

    It then raises if half the texts are empty, or a long run at the end, as where annotators went in order and stopped.
    """
    total = empty = at_end = 0
    for record in records:
        marked = record.extra.pop(UNSURE, False)
        total, empty, at_end = total + 1, empty + marked, at_end + 1 if marked else 0
        yield dataclasses.replace(record, labelled=False) if marked and answer == "unlabelled" else record
    many_empty = empty >= max(LEAST_EMPTY, total / 2)
    if answer == "ask" and (many_empty or at_end >= max(LEAST_AT_END, total / 20)):
        which = f"{empty:,}" if many_empty else f"the last {at_end:,}"
        raise CfieError(
            f"{path}: {which} of its {total:,} texts have no spans, and "
            "this format cannot tell whether anybody annotated them. If nobody did, give --empty_texts unlabelled to "
            "leave them out. If they truly have no spans, give --empty_texts labelled. (In a config it is "
            "data.empty_texts, and in Python read's empty_texts.)"
        )
