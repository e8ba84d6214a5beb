"""The event triggers of ACE 2005, in its two common preprocessed forms, and of PHEE, which is laid out alike."""

from pathlib import Path

from cfie_jax.corpus.readers.fields import Fields, numbered_objects
from cfie_jax.corpus.records import Record, from_tokens
from cfie_jax.corpus.tags import TagOptions, TokenSpan


def read_nlpcl(text: str, path: Path, options: TagOptions) -> list[Record]:
    """Sentences with `words` and `golden-event-mentions`. Ends are exclusive."""
    records = []
    for number, sentence in numbered_objects(text, path):
        words, spans = sentence.items("words", str), []
        for event in sentence.objects("golden-event-mentions"):
            trigger = Fields(event.get("trigger", dict), event.where)
            start, end = trigger.get("start", int), trigger.get("end", int)
            sentence.check_range(start, end, len(words), "words")
            spans.append((start, end, event.label("event_type")))
        records.append(from_tokens(str(number), words, spans, sentence.optional("sentence", str)))
    return records


def read_dygiepp(text: str, path: Path, options: TagOptions) -> list[Record]:
    """DyGIE++ documents. Positions count from the document's start, and ends are inclusive."""
    records = []
    for number, document in numbered_objects(text, path):
        name, sentences = document.name("doc_key") or str(number), document.items("sentences", list)
        events, before = document.column("events", list, len(sentences)), 0
        for index, sentence in enumerate(sentences):
            words = Fields({"sentences": sentence}, document.where).items("sentences", str)
            spans = [_trigger(document, event, before, len(words)) for event in (events[index] if events else ())]
            records.append(from_tokens(f"{name}:{index}", words, spans, doc_id=name, labelled=events is not None))
            before += len(words)
    return records


def read_phee(text: str, path: Path, options: TagOptions) -> list[Record]:
    """A sentence to an object, with events as in DyGIE++. Its id is the document's and a number."""
    records = []
    for number, item in numbered_objects(text, path):
        name, words = item.name("id") or str(number), item.items("sentence", str)
        before = item.optional("s_start", int) or 0
        spans = {_trigger(item, event, before, len(words)) for event in item.items("event", list)}
        records.append(from_tokens(name, words, spans, doc_id=name.rpartition("_")[0] or None))
    return records


def _trigger(document: Fields, event: object, before: int, length: int) -> TokenSpan:
    match event:
        case [[int(first), str(label)], *_]:
            last = first
        case [[int(first), int(last), str(label)], *_]:
            pass
        case _:
            raise document.error(f"an event must begin with [position, type], not {str(event)[:60]}.")
    if not before <= first <= last < before + length:
        raise document.error(
            f"the trigger at {first} lies outside its sentence, words {before} to {before + length - 1}."
        )
    return first - before, last + 1 - before, label
