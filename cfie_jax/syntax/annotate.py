"""Adding the tokens, trees and tags that a model needs to records as they were read."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Protocol

from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, is_generated, without_syntax
from cfie_jax.support.messages import some, warn
from cfie_jax.syntax.needs import Needs
from cfie_jax.syntax.parsing import Parse, parse
from cfie_jax.syntax.pipelines import left_out, pipeline_key
from cfie_jax.syntax.segmenting import check_token_bounds, cut_at_spans, segment
from cfie_jax.syntax.spelling import plain_word
from cfie_jax.syntax.trees import repair_record, repair_records

MAX_SENTENCE = 2048
"""Longer sentences are cut: the masks and the adjacency matrix grow with the square of the length."""


class OwnParser(Protocol):
    """A trained parser that takes spaCy's place."""

    @property
    def name(self) -> str: ...

    def __call__(self, records: Sequence[Record]) -> list[Record]: ...


def annotate(
    records: Sequence[Record],
    config: Config,
    name: str,
    needs: Needs,
    use_cache: bool = True,
    scored: bool = False,
    parser: OwnParser | None = None,
) -> list[Record]:
    """Returns the records with tokens, sentence starts and the columns that a model `needs`.

    All columns come from the `parser`, or else from spaCy. With `data.trees=file`, only those that are missing do.
    """
    ready = ready_to_parse(records, config, name, use_cache, scored, parser)
    return parser(ready) if parser and needs else with_columns(ready, config, needs, use_cache)


def ready_to_parse(
    records: Sequence[Record], config: Config, name: str, use_cache: bool, scored: bool, parser: OwnParser | None = None
) -> list[Record]:
    """Returns the records with tokens and sentences of a bounded length, and with only the columns that may be kept."""
    result = with_tokens(records, config, name, use_cache, scored)
    if config.data.trees == "file":
        return _cut_long_sentences(repair_records(result, name), name)
    parser_name = parser.name if parser else pipeline_key(config.data.spacy_model)
    return _cut_long_sentences([_unparsed(record, parser_name) for record in result], name)


def with_columns(records: Sequence[Record], config: Config, needs: Needs, use_cache: bool) -> list[Record]:
    """Parses the records that lack a needed column. They get a tree and POS tags, and entity tags if needed."""
    result, pipeline = list(records), config.data.spacy_model
    lacking = [
        at for at, each in enumerate(result) if each.tokens and any(getattr(each, name) is None for name in needs)
    ]
    if not lacking:
        return result
    sentences = [result[index].tokens[start:end] for index in lacking for start, end in result[index].sentences()]
    if config.data.sentences != "spacy":
        sentences = [list(map(plain_word, words)) for words in sentences]
    parsed = iter(parse(sentences, pipeline, use_cache, entities="entity_tags" in needs))
    parser, unknown = pipeline_key(pipeline), left_out(pipeline)
    for index in lacking:
        result[index] = _filled(result[index], [next(parsed) for _ in result[index].sentences()], parser, unknown)
    return result


def with_tokens(records: Sequence[Record], config: Config, name: str, use_cache: bool, scored: bool) -> list[Record]:
    """Tokenizes the records. Those that a tagger is `scored` on get the tokens of `predict`, whatever their spans."""
    pipeline = config.data.spacy_model
    result = segment(records, pipeline, name, use_cache, config.task == "re", config.data.sentences)
    if config.task == "re":
        return result
    check_token_bounds(result, pipeline, name)
    return result if scored else [cut_at_spans(record) for record in result]


def parsers_of(records: Sequence[Record]) -> list[str]:
    """Returns the names of the parsers that made the records' trees."""
    return sorted({record.parser or "a file" for record in records if record.tokens and record.heads is not None})


def _unparsed(record: Record, parser: str) -> Record:
    """Drops a record's tree and tags. A generated record keeps its edited ones, if they began as this parser's."""
    if record.heads is not None and is_generated(record) and record.parser == parser:
        return repair_record(record)
    return without_syntax(record)


def _filled(record: Record, parses: Sequence[Parse], parser: str, unknown: Collection[str]) -> Record:
    """Returns the record with the columns that it lacks taken from its sentences' parses, but for the `unknown`."""
    columns: dict = {column: [value for parsed in parses for value in parsed[column]] for column in parses[0]}
    starts = (start for start, _ in record.sentences())
    columns["heads"] = [start + head for start, parsed in zip(starts, parses, strict=True) for head in parsed["heads"]]
    tags = (column for column in ("pos", "entity_tags") if column in columns and column not in unknown)
    missing = {column: columns[column] for column in tags if getattr(record, column) is None}
    if record.heads is None:
        missing |= {"heads": columns["heads"], "deprels": columns["deprels"], "parser": parser}
    return dataclasses.replace(record, **missing)


def _cut_long_sentences(records: Sequence[Record], name: str) -> list[Record]:
    result, cut = [], []
    for record in records:
        if len(record.tokens) <= MAX_SENTENCE:
            result.append(record)
            continue
        starts = [at for start, end in record.sentences() for at in range(start, end, MAX_SENTENCE)]
        if len(starts) > len(record.sentences()):
            cut.append(record.id)
            record = dataclasses.replace(record, sentence_starts=starts)
            record = record if record.heads is None else repair_record(record)
        result.append(record)
    if cut:
        warn(f"{name}: sentences of over {MAX_SENTENCE} tokens are tagged in pieces: record {some(cut)}.")
    return result
