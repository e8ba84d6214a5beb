"""Keeping a model's own training sentences out of the scores that `evaluate` gives."""

import itertools
from collections.abc import Sequence
from typing import Any

from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.seen_texts import TEST, read_seen, sentences_lost
from cfie_jax.devices import hosts
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import warn


def unseen_by(models: Sequence[Model], records: list[Record]) -> tuple[list[Record], dict[str, Any]]:
    """Returns what to score of records with tokens, and the entry `overlap` for their metrics if there is any."""

    def unseen() -> list[Record]:
        parts = records
        for file in filter(None, (model.seen_file for model in models)):
            parts = read_seen(file).unseen(parts, itertools.repeat(TEST))
        return parts

    parts = hosts.from_leader(unseen)
    if not (lost := sentences_lost(records, parts)):
        return records, {}
    if not any(part.tokens if models[0].vocabulary.parses else part.spans for part in parts):
        warn(f"The model was trained on these {lost:,} sentence(s), so their scores say nothing about new text.")
        return records, {"overlap": {"trained_sentences": {"the input": lost}}}
    are_few = lost < sum(len(part.sentences()) for part in parts)
    if are_few and all(model.config.data.is_benchmark for model in models):  # Its test split is scored as published.
        return records, {"overlap": {"benchmark_sentences": {"the input": lost}}}
    warn(f"The model was trained on {lost:,} of the input's sentences, which are not scored.")
    return parts, {"overlap": {"sentences": {"the input": lost}}}
