"""Reading a corpus as Records. `formats.py` has the table of formats, and the other modules are their readers."""

import dataclasses
import itertools
import typing
from collections.abc import Iterator, Sequence
from pathlib import Path

from cfie_jax.config.schema import EmptyTexts, TagMode, TaskName
from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.empty_texts import settled
from cfie_jax.corpus.readers.format_table import FORMATS
from cfie_jax.corpus.readers.opening import STDIN, records_at
from cfie_jax.corpus.readers.pair_rows import with_rows_joined
from cfie_jax.corpus.readers.source import ReadOptions, Report
from cfie_jax.corpus.readers.tags import TagOptions
from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.support.files import PathLike, input_path
from cfie_jax.support.messages import CfieError, suggest, warn

PART_SIZE = 500_000
"""About how many characters of text `read_in_parts` gives at once."""


def read(
    path: PathLike,
    task: TaskName,
    *,
    format: str | None = None,
    encoding: str | None = None,
    labels: str | Sequence[str] | None = None,
    tag_mode: TagMode = "lenient",
    empty_texts: EmptyTexts = "ask",
) -> list[Record]:
    """Reads a file or a folder of annotations, or of raw text.

    Args:
        path: what to read, on a disk or at a `gs://` address; `-` is stdin. A file may be gzipped.
        task: `ner` for entities, `ed` for event triggers, `re` for relations, `joint` for entities and relations, or
            `events` for triggers and their arguments, which are relations from the trigger. For `parser`, the
            labelled records are those with a tree or a graph.
        format: one of the formats in docs/formats.md; detected if None.
        encoding: the text's encoding, such as `cp1251`; detected if None.
        labels: the names of integer tags, in order from 0.
        tag_mode: whether a malformed run of tags is a span (`lenient`) or not (`strict`).
        empty_texts: whether a text without spans is `labelled` or `unlabelled`, in a format that cannot tell, such as
            doccano's. With `ask` it is labelled, and a file that has many such texts is refused.

    Returns:
        The records, in the file's order. Up to 1% may have been skipped as unusable, with a warning.

    Raises:
        CfieError: if the input cannot be read. The message names the file, the place and the remedy.

    Example:
        >>> records = read("train.conll", "ner")
        >>> [(span.text, span.label) for span in records[0].spans]
        [('Ada Lind', 'PER')]
    """
    return read_all(path, ReadOptions(task, format, encoding, TagOptions(tag_mode, labels), empty_texts))


def read_stored(path: PathLike, task: TaskName) -> list[Record]:
    """Reads the records that a run wrote into its workdir, which may be remote."""
    return read_all(path, ReadOptions(task, "records", "utf-8", predicting=True))


def read_all(path: PathLike, options: ReadOptions) -> list[Record]:
    records, size = [], 0
    for record in stream(path, options):
        records.append(record)
        if (size := size + len(record.text)) > limits.MAX_FILE:
            raise limits.too_large(path)
    joins = options.task in ("joint", "events") and not options.predicting
    return with_rows_joined(records, options.merges_conflicts) if joins else records


def read_in_parts(path: PathLike, options: ReadOptions) -> Iterator[list[Record]]:
    """Yields the records in lists of about PART_SIZE characters."""
    records, sizes = itertools.tee(stream(path, options))
    ends = itertools.accumulate(len(record.text) + 1 for record in sizes)
    for _, part in itertools.groupby(zip(ends, records, strict=True), key=lambda pair: pair[0] // PART_SIZE):
        yield [record for _, record in part]


def stream(path: PathLike, options: ReadOptions, copy: Path | None = None) -> Iterator[Record]:
    """Yields the records one by one. Warnings, and the error for too many unusable records, come after the last.

    `copy` has what came through a pipe, if that has been read already.
    """
    _check(options)
    given, report, count = STDIN if path == "-" else input_path(path), Report(), 0
    empty_texts = "labelled" if options.predicting or options.task == "parser" else options.empty_texts
    has_gold_spans = has_links = False
    for record in settled(records_at(given, options, report, copy), given, empty_texts):
        limits.check_length(record, given)
        count += 1
        if options.task == "parser":
            record = dataclasses.replace(record, labelled=record.heads is not None or GRAPH in record.extra)
        has_gold_spans = has_gold_spans or any(span.score is None for span in record.spans)
        has_links = has_links or bool(record.relations)
        yield record
    report.tell(given, count, options.lists_faults)
    if not count:
        raise CfieError(f"{given} holds no records.")
    if options.task == "events" and has_gold_spans and not (has_links or options.predicting):
        warn(f"{given} has spans, but no event has an argument. For triggers alone, use the task ed.")


def _check(options: ReadOptions) -> None:
    for kind, value, known in [
        ("task", options.task, typing.get_args(TaskName)),
        ("tag mode", options.tags.mode, typing.get_args(TagMode)),
        ("empty_texts", options.empty_texts, typing.get_args(EmptyTexts)),
        ("format", options.format or "records", FORMATS),
    ]:
        if value not in known:
            raise CfieError(f"There is no {kind} {value!r}. {suggest(str(value), known)}")
    try:
        "".encode(options.encoding or "utf-8")
    except (LookupError, ValueError):
        raise CfieError(f"There is no encoding {options.encoding!r}. Name one such as utf-8, cp1252 or gbk.") from None
