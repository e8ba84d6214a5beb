"""MAVEN's official documents."""

from collections.abc import Iterator
from typing import Any

from cfie_jax.corpus.readers.fields import Fields
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import Record, from_tokens


def read(source: Source, document: Fields) -> Iterator[Record]:
    """Yields a record for each sentence. A document with candidates and no events is unlabelled.

    The official scorer and submission need two more keys, kept in `extra`: `candidates`, every stretch
    that the annotators judged, and `type_ids`, the official numbers of the sentence's event types.
    """
    name = document.name("id") or document.get("id", str)
    content = document.objects("content")
    tokens = [sentence.items("tokens", str) for sentence in content]
    spans: list[list[tuple[int, int, str]]] = [[] for _ in content]
    extras: list[dict[str, Any]] = [{"candidates": [], "type_ids": {}} for _ in content]

    def add_candidate(mention: Fields) -> tuple[int, int, int]:
        sentence, (start, end) = mention.get("sent_id", int), mention.items("offset", int, 2)
        if not 0 <= sentence < len(content):
            raise document.error(f"sent_id is {sentence}, and the document has {len(content)} sentences.")
        document.exclusive_range(start, end, len(tokens[sentence]))
        extras[sentence]["candidates"].append({"id": mention.name("id"), "token_start": start, "token_end": end})
        return sentence, start, end

    events = document.objects("events")
    for event in events:
        for mention in event.objects("mention"):
            sentence, start, end = add_candidate(mention)
            spans[sentence].append((start, end, event.label("type")))
            if event.has("type_id"):
                extras[sentence]["type_ids"][event.label("type")] = event.get("type_id", int)
    for key in ("negative_triggers", "candidates"):
        for mention in document.objects(key):
            add_candidate(mention)
    labelled = not source.reads_links and (bool(events) or (document.has("events") and not document.has("candidates")))
    for index, given in enumerate(content):
        fields: dict[str, Any] = {"doc_id": name, "labelled": labelled, "extra": extras[index]}
        yield from_tokens(f"{name}:{index}", tokens[index], spans[index], given.optional("sentence", str), **fields)
