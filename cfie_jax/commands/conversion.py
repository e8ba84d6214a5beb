"""How the verbs read their `--input`, and its records as `convert` and `check` see them. Nothing is downloaded."""

import argparse
import dataclasses
from collections.abc import Sequence

from cfie_jax.config.schema import EmptyTexts, Splitter, TagMode, TaskName
from cfie_jax.corpus.readers import ReadOptions
from cfie_jax.corpus.readers.tags import TagOptions
from cfie_jax.corpus.records import UNRELATED, Record, finds_spans, fits_tokens
from cfie_jax.syntax.layout import spans_cross_lines
from cfie_jax.syntax.segmenting import segment
from cfie_jax.syntax.trees import repair_records

_NO_RELATION = ("no_relation", "na", "none")
"""Other is not among them: SemEval's is a label that its files and its scorer name."""


def read_options(
    flags: argparse.Namespace, task: TaskName, labels: str | Sequence[str] | None = None, tag_mode: TagMode = "lenient"
) -> ReadOptions:
    """Returns the options that the flags give. `labels` name integer tags unless `--labels` does."""
    empty_texts: EmptyTexts = getattr(flags, "empty_texts", None) or "ask"
    tags = TagOptions(tag_mode, flags.labels or labels)
    return ReadOptions(task, flags.format, flags.encoding, tags, empty_texts, predicting=flags.verb == "predict")


def tokenised(records: Sequence[Record], task: TaskName, spacy_model: str, name: str) -> list[Record]:
    """Returns the records split into words, and with their trees repaired."""
    sentences: Splitter = "prose" if spans_cross_lines(records) else "rules"
    return repair_records(segment(records, spacy_model, name, False, not finds_spans(task), sentences), name)


def without_unfit_tokens(record: Record) -> Record:
    """A record whose spans miss its tokens is stored as text. Tokens cut at the spans would give the answers away."""
    if all(fits_tokens(record, span) for span in record.spans):
        return record
    spans = [dataclasses.replace(span, token_start=None, token_end=None) for span in record.spans]
    return dataclasses.replace(record, tokens=(), sentence_starts=None, spans=spans)


def with_unrelated_apart(records: Sequence[Record]) -> list[Record]:
    """Leaves under `relations` only pairs that have one. The reader of records takes the others back."""
    result = []
    for record in records:
        unrelated = [each for each in record.relations if (each.label or "").lower() in _NO_RELATION]
        if unrelated:
            related = [each for each in record.relations if each not in unrelated]
            extra = record.extra | {UNRELATED: [each.to_json() for each in unrelated]}
            record = dataclasses.replace(record, relations=related, extra=extra)
        result.append(record)
    return result
