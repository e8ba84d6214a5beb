"""The first stage of prediction: from a stream of records to chunks with the tokens and tags that a model reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.syntax.annotate import MAX_SENTENCE, ready_to_parse, with_columns
from cfie_jax.syntax.needs import Needs
from cfie_jax.syntax.pipelines import tokenizer_pipeline
from cfie_jax.syntax.segmenting import split_texts
from cfie_jax.syntax.tokens import Tokens
from cfie_jax.syntax.workers import in_workers

CHARACTERS_PER_TOKEN = 5
"""A chunk's size in characters is so many times the tokens that it should have. Most texts have longer tokens."""
RECORD_CHARACTERS = 8
"""Each record counts for this many more, so that a chunk of empty texts ends too."""
PARSED_TOKENS = 20_000
"""Chunks that are parsed are no larger than this, so that the workers soon have one each."""


class Chunk(NamedTuple):
    """Some records, and what is still to do before a model can read them."""

    records: Sequence[Record]
    needs: Needs
    lacking: frozenset[int] = frozenset()
    """The indices of those that came without a relation's arguments."""
    keeps_lacking: bool = False
    """Whether those have since been parsed with this model's pipeline."""
    keeps_tokens: bool = False
    """Whether the records must hold their own tokens, even if they need no column."""


class Read(NamedTuple):
    records: Sequence[Record]
    tokens: Tokens | None
    """The records' tokens, unless they have their own."""


def in_chunks(records: Iterable[Record], tokens: int) -> Iterator[list[Record]]:
    """Yields lists of whole records with about this many tokens. An error in reading comes after those before it."""
    chunk, size = list[Record](), 0
    try:
        for record in records:
            chunk.append(record)
            if (size := size + len(record.text) + RECORD_CHARACTERS) >= tokens * CHARACTERS_PER_TOKEN:
                yield chunk
                chunk, size = [], 0
    except Exception:
        yield from filter(None, [chunk])
        raise
    yield from filter(None, [chunk])


def read_chunks(chunks: Iterable[Chunk], config: Config) -> Iterator[tuple[Chunk, Read]]:
    """Tokenizes the chunks, and parses those that need it. Once that proves costly, worker processes do it."""
    load = partial(tokenizer_pipeline, config.data.spacy_model)
    for chunk, result in in_workers(((chunk, _job(chunk, config)) for chunk in chunks), load):
        if not isinstance(result, Tokens):
            yield chunk, Read(result, None)
        elif result.sentence_lengths.max(initial=0) > MAX_SENTENCE:
            yield chunk, Read(_annotated(chunk, config), None)
        else:
            yield chunk, Read(chunk.records, result)


def _job(chunk: Chunk, config: Config) -> Callable[[], Tokens | list[Record]]:
    """Plain texts that need no parser become columns directly. Anything else is annotated as in training."""
    is_plain = not any(each.tokens or each.spans or each.sentence_starts for each in chunk.records)
    if chunk.needs or chunk.lacking or chunk.keeps_tokens or not is_plain:
        return partial(_annotated, chunk, config)
    return partial(
        split_texts, [record.text for record in chunk.records], config.data.spacy_model, config.data.sentences
    )


def _annotated(chunk: Chunk, config: Config) -> list[Record]:
    kept = chunk.lacking if chunk.keeps_lacking else ()
    others = [record for index, record in enumerate(chunk.records) if index not in kept]
    ready = iter(ready_to_parse(others, config, "the input", use_cache=False, scored=True))
    records = [record if index in kept else next(ready) for index, record in enumerate(chunk.records)]
    return with_columns(records, config, chunk.needs, use_cache=False)
