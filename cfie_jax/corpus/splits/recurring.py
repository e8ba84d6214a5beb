"""Sentences that recur in different texts, as boilerplate and quoted e-mails do. The records must have tokens."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from cfie_jax.corpus.records import COLUMNS, GRAPH, Record, token_offsets
from cfie_jax.corpus.splits.overlap import text_key
from cfie_jax.support.files import digest
from cfie_jax.support.messages import inform

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~\u2010-\u2027]+")


def sentence_texts(record: Record) -> list[str]:
    """Returns the `text_key` of each sentence."""
    return [text_key("".join(record.tokens[start:end])) for start, end in record.sentences()]


def without_punctuation(key: str) -> str:
    """Makes a sentence equal to its quotation, which may have gained marks such as > or lost its full stop."""
    return _PUNCTUATION.sub("", key) or key


def sentence_keys(record: Record) -> list[str]:
    return list(map(without_punctuation, sentence_texts(record)))


def only_sentences(record: Record, kept: Sequence[bool]) -> Record:
    """Returns the record with spaces in place of its other sentences, so that the offsets of these stay."""
    if all(kept):
        return record
    is_kept = [keeps for keeps, (start, end) in zip(kept, record.sentences(), strict=True) for _ in range(start, end)]
    before, text = [0, *itertools.accumulate(is_kept)], list(record.text)
    for keeps, (start, end) in zip(is_kept, token_offsets(record.text, record.tokens) or (), strict=True):
        text[start:end] = text[start:end] if keeps else " " * (end - start)
    spans = {
        index: dataclasses.replace(span, token_start=before[start], token_end=before[end])
        for index, span in enumerate(record.spans)
        for start, end in [span.token_range]
        if all(is_kept[start:end])
    }
    places = {index: place for place, index in enumerate(spans)}
    columns = {
        name: list(itertools.compress(values, is_kept))
        for name in ("tokens", *COLUMNS)
        if (values := getattr(record, name)) is not None
    }
    if record.heads is not None:
        columns["heads"] = [before[head] if head >= 0 and is_kept[head] else -1 for head in columns["heads"]]
    return dataclasses.replace(
        record,
        text="".join(text),
        spans=list(spans.values()),
        relations=[
            dataclasses.replace(each, args=tuple(places[index] for index in each.args))
            for each in record.relations
            if places.keys() >= set(each.args)
        ],
        sentence_starts=[before[start] for start, _ in itertools.compress(record.sentences(), kept)] or None,
        extra={key: value for key, value in record.extra.items() if key != GRAPH},
        **columns,  # type: ignore[arg-type]
    )


def with_own_sentences(splits: Mapping[str, list[Record]]) -> dict[str, list[Record]]:
    """Takes sentences out of training where dev or test would have too few that it lacks.

    Such a split gets its share of the distinct sentences, or half of its own if that is less. It takes the rarest.
    """
    keys = {name: list(map(sentence_keys, splits[name])) for name in ("train", "test", "dev") if name in splits}
    counts = {name: Counter(itertools.chain(*own)) for name, own in keys.items()}
    everywhere, owners = sum(counts.values(), Counter[str]()), dict[str, str]()
    tested = counts.get("test", Counter())
    for name in list(keys)[1:]:
        own = counts[name]
        unseen = own.keys() - counts["train"].keys() - (tested.keys() if name == "dev" else set())
        wanted = min(round(own.total() / max(everywhere.total(), 1) * len(everywhere)), len(own) // 2)
        if wanted > len(unseen):
            shared = (own.keys() & counts["train"].keys()) - owners.keys()
            rarest = sorted(shared, key=lambda key: (name == "dev" and key in tested, everywhere[key], digest(key)))
            owners |= dict.fromkeys(rarest[: wanted - len(unseen)], name)
    if not owners:
        return dict(splits)
    inform(f"Most held-out sentences also occur in training, so {len(owners)} distinct ones are not trained on.")
    return dict(splits) | {
        name: [
            only_sentences(record, [owners.get(key, name) == name for key in own])
            for record, own in zip(splits[name], keys[name], strict=True)
        ]
        for name in keys.keys() - {"dev"}
    }
