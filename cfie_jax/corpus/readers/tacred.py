"""One pair or triple to an object, with Stanford's tags and tree: TACRED, and the PubMed folds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cfie_jax.corpus.readers.fields import Fields, numbered_objects
from cfie_jax.corpus.records import UNTYPED, Record, from_relations
from cfie_jax.corpus.tags import TagOptions


def read_tacred(text: str, path: Path, options: TagOptions) -> list[Record]:
    return [_record(each, number, ("subj", "obj")) for number, each in numbered_objects(text, path)]


def read_pubmed(text: str, path: Path, options: TagOptions) -> list[Record]:
    """The files mark no sentence starts, only a link called `next` between the sentences' roots."""
    records = []
    for number, each in numbered_objects(text, path):
        names = ("first", "second", "third")[: 2 + each.has("third_start")]
        record = _record(each, number, names)
        record.extra["cross_sentence"] = "next" in (record.deprels or ())
        records.append(record)
    return records


def stanford_columns(item: Fields, length: int) -> dict[str, Any]:
    """A Record's `pos`, `heads` and `deprels`. Here heads count from 1, 0 is the root and -1 is outside the tree."""
    heads = item.column("stanford_head", int, length)
    return {
        "pos": item.column("stanford_pos", str, length),
        "heads": heads and [word if head == 0 else max(head - 1, -1) for word, head in enumerate(heads)],
        "deprels": item.column("stanford_deprel", str, length),
    }


def _record(item: Fields, number: int, names: Sequence[str]) -> Record:
    tokens = item.items("token", str)
    arguments = [
        (
            *item.inclusive_range(item.get(f"{name}_start", int), item.get(f"{name}_end", int), len(tokens)),
            item.label(f"{name}_type") if item.has(f"{name}_type") else UNTYPED,
        )
        for name in names
    ]
    return from_relations(
        item.name("id") or str(number),
        tokens,
        [(arguments, item.label("relation") if item.has("relation") else None)],
        doc_id=item.name("docid"),
        entity_tags=item.column("stanford_ner", str, len(tokens)),
        **stanford_columns(item, len(tokens)),
    )
