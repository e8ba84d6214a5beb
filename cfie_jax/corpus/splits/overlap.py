"""The last step of splitting, which owns the rule that train, dev and test are disjoint."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from cfie_jax.corpus.records import Record, is_generated
from cfie_jax.support.messages import inform

PASSAGE_END = re.compile(r"\n\s*|(?<=[.!?])\s+(?=[A-Z])")
"""Where a raw text may be cut, before anything has found its sentences."""
Overlap = dict[str, dict[str, int]]
"""How many records of `train`, `augment`, `dev` or `test` share text with another split: `dropped`, or `kept`."""

_PURPOSE = {"train": "dev or test", "augment": "dev or test", "dev": "test"}


def text_key(text: str) -> str:
    """Equal for texts that differ only in spacing, case or Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def source_texts(record: Record) -> Iterator[str]:
    """Yields the texts that a record was generated from."""
    source: Any = record.extra["source"] if is_generated(record) else None
    while isinstance(source, Mapping):
        yield str(source.get("text") or "".join(map(str, source.get("tokens", ()))))
        source = source.get("source")


def _texts(record: Record) -> Iterator[str]:
    """Yields the keys of the record's text and of those that it was generated from."""
    return map(text_key, [record.text, *source_texts(record)])


def without(records: Sequence[Record], others: Sequence[Record], beside: Sequence[Record] = ()) -> list[Record]:
    """Returns the records that neither repeat a text of `others` nor were generated from one, as a source or a donor.

    Ids need not be unique across files, so a donor that is also among `beside` is taken to be that one.
    """
    texts = {key for record in others for key in _texts(record)} - {""}
    donors: Collection[str] = {each.id for each in others} - {each.id for each in beside}
    return [
        record
        for record in records
        if texts.isdisjoint(_texts(record))
        and not (is_generated(record) and str(record.extra.get("donor_id")) in donors)
    ]


def disjoint(
    splits: Mapping[str, list[Record]], added: Sequence[Record], benchmark: bool
) -> tuple[dict[str, list[Record]], Overlap]:
    """Drops from dev what test has, and from train what either has. The `added` records then join train.

    A `benchmark` keeps its splits as they are, and only has their overlap counted.
    """
    test = splits.get("test", [])
    held, given = splits["dev"] + test, {"train": splits["train"], "augment": list(added), "dev": splits["dev"]}
    kept = {name: without(records, test if name == "dev" else held, given["train"]) for name, records in given.items()}
    overlap: Overlap = {}
    for name, records in given.items():
        if count := len(records) - len(kept[name]):
            stays = benchmark and name != "augment"
            overlap.setdefault("kept" if stays else "dropped", {})[name] = count
            kept[name] = records if stays else kept[name]
            fate = "The benchmark's splits stay as published." if stays else "They are left out."
            inform(
                f"{count} of {len(records)} {name} records repeat, or derive from, a text of {_PURPOSE[name]}. {fate}"
            )
    return {**splits, "train": kept["train"] + kept["augment"], "dev": kept["dev"]}, overlap


def unseen_by_training(splits: Mapping[str, list[Record]]) -> tuple[dict[str, list[Record]], Overlap]:
    """As `disjoint`, for a model that is already trained: what it has seen leaves dev and test instead."""
    result, dropped = dict(splits), {}
    for name in (name for name in ("dev", "test") if name in splits):
        result[name] = without(splits[name], splits["train"] + (splits.get("test", []) if name == "dev" else []))
        if count := len(splits[name]) - len(result[name]):
            dropped[name] = count
            inform(f"This run has trained or tested on {count} of the {name} records, so {name} leaves them out.")
    return result, {"dropped": dropped} if dropped else {}
