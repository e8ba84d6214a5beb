"""One pair or triple of arguments to an object: TACRED, the PubMed folds and OpenNRE. ATIS comes like TACRED too."""

from collections.abc import Iterator, Sequence
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.marks import Link, Mark, Marked
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.readers.tagged import Sentence
from cfie_jax.corpus.records import UNTYPED, Record, from_relations


def read_tacred(source: Source, item: Fields) -> Iterator[Record]:
    yield _parsed_pair(item, ("subj", "obj"))


def read_pubmed(source: Source, item: Fields) -> Iterator[Record]:
    """The files mark no sentence starts, only a link called `next` between the sentences' roots."""
    record = _parsed_pair(item, ("first", "second", "third")[: 2 + item.has("third_start")])
    record.extra["cross_sentence"] = "next" in (record.deprels or ())
    yield record


def read_atis(source: Source, item: Fields) -> Iterator[Sentence]:
    """In the JSON of CFIE's authors `stanford_ner` holds the answers, so it becomes the spans and never a feature."""
    words = item.items("token", str)
    tags = {"stanford_ner": item.items("stanford_ner", str, len(words))}
    yield Sentence(item.id, words, tags, item.place, "stanford_ner", _stanford_columns(item, len(words)))


def _stanford_columns(item: Fields, length: int) -> dict[str, Any]:
    """Returns a Record's `pos`, `heads` and `deprels`. Here heads count from 1, 0 is the root and -1 is no head."""
    heads = item.optional_items("stanford_head", int, length)
    return {
        "pos": item.optional_items("stanford_pos", str, length),
        "heads": heads and [word if head == 0 else max(head - 1, -1) for word, head in enumerate(heads)],
        "deprels": item.optional_items("stanford_deprel", str, length),
    }


def _parsed_pair(item: Fields, roles: Sequence[str]) -> Record:
    tokens, arguments = item.items(item.first("token", "tokens"), str), []
    for role in roles:
        start, end = item.inclusive_range(item.get(f"{role}_start", int), item.get(f"{role}_end", int), len(tokens))
        arguments.append((start, end, item.label(f"{role}_type", UNTYPED)))
    label, tags = _relation(item), item.optional_items("stanford_ner", str, len(tokens))
    columns = _stanford_columns(item, len(tokens))
    return from_relations(item.id, tokens, [(arguments, label)], doc_id=item.name("docid"), entity_tags=tags, **columns)


def _relation(item: Fields) -> str | None:
    return item.label("relation") if item.has("relation") else None


def read_opennre(source: Source, item: Fields) -> Iterator[Marked | Record]:
    """`pos` counts characters beside `text`, and tokens beside `token`."""
    label, ends = _relation(item), [item.inner("h"), item.inner("t")]
    given = [(end.items("pos", int, 2), end.label("type", UNTYPED)) for end in ends]
    if item.has("text"):
        marks = [Mark([(start, end)], kind, None, key) for key, ((start, end), kind) in enumerate(given)]
        yield Marked(
            item, item.id, item.get("text", str), marks, [Link(0, 1, label)], bool(label), is_one_sentence=True
        )
    else:
        tokens = item.items(item.first("token", "tokens"), str)
        arguments = [(*item.exclusive_range(start, end, len(tokens)), kind) for (start, end), kind in given]
        yield from_relations(item.id, tokens, [(arguments, label)])
