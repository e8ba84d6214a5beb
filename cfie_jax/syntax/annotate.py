"""Adding the tokens, trees and tags that a model needs to records as they were read."""

import dataclasses
from collections.abc import Collection, Sequence

from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import COLUMNS, Record, is_generated
from cfie_jax.support.messages import some, warn
from cfie_jax.syntax.bundling import left_out
from cfie_jax.syntax.parsing import Parse, parse
from cfie_jax.syntax.pipelines import pipeline_key
from cfie_jax.syntax.segmenting import check_token_bounds, cut_at_spans, segment
from cfie_jax.syntax.trees import repair_record, repair_records

MAX_SENTENCE = 2048
"""Longer sentences are cut: the masks and the adjacency matrix grow with the square of the length."""


def annotate(
    records: Sequence[Record],
    config: Config,
    name: str,
    use_cache: bool = True,
    every_tag: bool = False,
    scored: bool = False,
    parses: bool = True,
) -> list[Record]:
    """Returns the records with tokens, a valid tree, and the tags that the model reads (all tags with `every_tag`).

    With `data.trees=spacy` all of them come from spaCy. With `file`, spaCy fills in only what is missing.
    Without `parses`, the records get only their tokens and sentence starts.
    """
    pipeline, keeps_trees = config.data.spacy_model, config.data.trees == "file"
    result = with_tokens(records, config, name, use_cache, scored)
    result = repair_records(result, name) if keeps_trees else [_unparsed(record, pipeline) for record in result]
    result = _cut_long_sentences(result, name)
    if not parses:
        return result

    inputs = (*config.model.heads, *config.model.input_features)
    tags = [column for tag, column in (("pos", "pos"), ("ner", "entity_tags")) if every_tag or tag in inputs]
    lacking = [
        index
        for index, record in enumerate(result)
        if record.tokens and any(getattr(record, column) is None for column in ("heads", *tags))
    ]
    sentences = [result[index].tokens[start:end] for index in lacking for start, end in result[index].sentences()]
    parsed = iter(parse(sentences, pipeline, use_cache))
    parser, unknown = pipeline_key(pipeline), left_out(pipeline)
    for index in lacking:
        result[index] = _filled(result[index], [next(parsed) for _ in result[index].sentences()], parser, unknown)
    return result


def with_tokens(records: Sequence[Record], config: Config, name: str, use_cache: bool, scored: bool) -> list[Record]:
    """Tokenizes the records. Those that a tagger is `scored` on get the tokens of `predict`, whatever their spans."""
    pipeline = config.data.spacy_model
    if config.task == "re":
        return segment(records, pipeline, name, use_cache)
    result = segment(records, pipeline, name, use_cache, cuts=False)
    check_token_bounds(result, pipeline, name)
    return result if scored else [cut_at_spans(record) for record in result]


def with_flat_trees(records: Sequence[Record]) -> list[Record]:
    """Hangs the words of a record that was not parsed from their sentence's first, so that it can be encoded."""

    def flat(record: Record) -> Record:
        heads = [start for start, end in record.sentences() for _ in range(start, end)]
        return dataclasses.replace(record, heads=heads)

    return [flat(record) if record.heads is None else record for record in records]


def parsers_of(records: Sequence[Record]) -> list[str]:
    """Returns the names of the parsers that made the records' trees."""
    return sorted({record.parser or "a file" for record in records if record.tokens})


def _unparsed(record: Record, pipeline: str) -> Record:
    """Drops a record's tree and tags. A generated record keeps its edited ones, if they began as this pipeline's."""
    if is_generated(record) and record.heads is not None and record.parser == pipeline_key(pipeline):
        return repair_record(record)
    return dataclasses.replace(record, **dict.fromkeys(COLUMNS))  # type: ignore[arg-type]


def _filled(record: Record, parses: Sequence[Parse], parser: str, unknown: Collection[str]) -> Record:
    """Returns the record with the columns that it lacks taken from its sentences' parses, but for the `unknown`."""
    columns: dict = {column: [value for parsed in parses for value in parsed[column]] for column in COLUMNS}
    starts = (start for start, _ in record.sentences())
    columns["heads"] = [start + head for start, parsed in zip(starts, parses, strict=True) for head in parsed["heads"]]
    tags = (column for column in ("pos", "entity_tags") if column not in unknown)
    missing = {column: columns[column] for column in tags if getattr(record, column) is None}
    if record.heads is None:
        missing |= {"heads": columns["heads"], "deprels": columns["deprels"], "parser": parser}
    return dataclasses.replace(record, **missing)


def _cut_long_sentences(records: Sequence[Record], name: str) -> list[Record]:
    result, cut = [], []
    for record in records:
        starts = [at for start, end in record.sentences() for at in range(start, end, MAX_SENTENCE)]
        if len(starts) > len(record.sentences()):
            cut.append(record.id)
            record = dataclasses.replace(record, sentence_starts=starts)
            record = record if record.heads is None else repair_record(record)
        result.append(record)
    if cut:
        warn(f"{name}: sentences of over {MAX_SENTENCE} tokens are tagged in pieces: record {some(cut)}.")
    return result
