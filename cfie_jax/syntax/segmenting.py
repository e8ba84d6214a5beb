"""Splitting raw text of any length into tokens and sentences."""

import dataclasses
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from cfie_jax.corpus.records import Record, fits_tokens, token_offsets
from cfie_jax.support.messages import CfieError, some, warn
from cfie_jax.syntax import cache
from cfie_jax.syntax.parsing import readable
from cfie_jax.syntax.pipelines import tokenizer_pipeline

Token = tuple[int, int, bool]
"""A token's start, its end, and whether it opens a sentence."""

BLOCK_SIZE = 50_000
"""The most characters that spaCy is given at once."""
MAX_WORD = 500
"""Longer runs without a space stay one token: spaCy's tokenizer takes quadratic time over them."""
MOST_MISFITS, FEWEST_MISFITS = 0.2, 10
"""A corpus is refused if this share of its spans, and at least this many, miss the bounds of its tokens."""


def segment(
    records: Sequence[Record], pipeline: str, name: str, use_cache: bool = True, cuts: bool = True
) -> list[Record]:
    """Gives tokens and sentence starts to the records that have only text. One may say that it is one sentence.

    A word in which a span begins or ends is cut there, or without `cuts` the span is given the whole word.
    """
    raw = [index for index, record in enumerate(records) if not record.tokens and record.text.strip()]
    result = list(records)
    if not raw:
        return result
    texts = [records[index].text for index in raw]
    entry = cache.entry("segments", pipeline, texts) if use_cache else None
    found = cache.fetch(entry) if entry else None
    if found is None:
        found = _split(texts, pipeline)
        if entry:
            cache.store(entry, found)
    cut = []
    for index, tokens in zip(raw, found, strict=True):
        result[index] = _with_tokens(records[index], tokens)
        if not all(fits_tokens(result[index], span) for span in result[index].spans):
            cut.append(records[index].id)
            result[index] = cut_at_spans(result[index]) if cuts else result[index]
    if cut:
        fate = "which was split there" if cuts else "so a tagger cannot find it"
        warn(f"{name}: a span begins or ends inside a word, {fate}: record {some(cut)}.")
    return result


def check_token_bounds(records: Sequence[Record], pipeline: str, name: str) -> None:
    """Stops if so many spans begin or end inside a word that the tokenizer cannot be the right one."""
    spans = [(record, span) for record in records for span in record.spans]
    missed = [(record, span) for record, span in spans if not fits_tokens(record, span)]
    if len(missed) >= max(FEWEST_MISFITS, MOST_MISFITS * len(spans)):
        record, span = missed[0]
        raise CfieError(
            f"{name}: {len(missed)} of {len(spans)} spans begin or end inside a word, such as {span.text[:40]!r} in "
            f"{' '.join(record.tokens[slice(*span.token_range)])[:60]!r} (record {record.id}), so a tagger could never "
            f"find them. {pipeline} split the text. Set data.spacy_model to a pipeline for its language, such as "
            'zh_core_web_sm, or give each record its "tokens".'
        )


def cut_at_spans(record: Record) -> Record:
    """The record with its words cut wherever a span begins or ends inside one."""
    if all(fits_tokens(record, span) for span in record.spans):
        return record
    edges = sorted({edge for span in record.spans for edge in (span.start, span.end)})
    opening, pieces = set(record.sentence_starts or [0]), []
    for index, (start, end) in enumerate(token_offsets(record.text, record.tokens) or ()):
        bounds = [start, *edges[bisect_left(edges, start + 1) : bisect_left(edges, end)], end]
        pieces += [(left, right, index in opening and left == start) for left, right in pairwise(bounds)]
    return _with_tokens(record, pieces)


def _with_tokens(record: Record, tokens: Sequence[Token]) -> Record:
    """Each span gets the tokens that it touches."""
    starts, ends = [start for start, _, _ in tokens], [end for _, end, _ in tokens]
    return dataclasses.replace(
        record,
        tokens=[record.text[start:end] for start, end, _ in tokens],
        sentence_starts=[0]
        if record.sentence_starts == [0]
        else [index for index, (_, _, opens) in enumerate(tokens) if opens],
        spans=[
            dataclasses.replace(
                span, token_start=bisect_right(ends, span.start), token_end=bisect_left(starts, span.end)
            )
            for span in record.spans
        ],
        pos=None,
        entity_tags=None,
        heads=None,
        deprels=None,
    )


def _split(texts: Sequence[str], pipeline: str) -> list[list[Token]]:
    nlp = tokenizer_pipeline(pipeline)  # It imports spaCy faster than a plain import does.
    from spacy.pipeline import Sentencizer

    splitter = nlp.get_pipe("senter") if "senter" in nlp.component_names else Sentencizer()
    blocks = [(index, *block) for index, text in enumerate(texts) for block in _blocks(text)]
    docs = (nlp.make_doc(_tokenizable(texts[index][start:end])) for index, start, end in blocks)
    result: list[list[Token]] = [[] for _ in texts]
    for (index, offset, _), doc in zip(blocks, splitter.pipe(docs, batch_size=16), strict=True):
        opens = True
        for token in doc:
            opens = opens or bool(token.is_sent_start)
            if not token.is_space:
                result[index].append((offset + token.idx, offset + token.idx + len(token), opens))
                opens = False
    return result


def _tokenizable(text: str) -> str:
    """Text of the same length in which line breaks are spaces, and overlong words are plain."""
    text = re.sub(r"\s", " ", readable(text))
    return re.sub(rf"(?<!\S)\S{{{MAX_WORD},}}", lambda match: "x" * len(match[0]), text)


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    """Paragraphs. One that is too long is cut after a full stop if it has one, or else at a space."""
    breaks = [match.end() for match in re.finditer(r"\n[^\S\n]*\n|\r\r|\u2029", text)]
    for start, end in pairwise([0, *breaks, len(text)]):
        while end - start > BLOCK_SIZE:
            limit = start + BLOCK_SIZE
            found = (text.rfind(mark, start, limit) + len(mark) for mark in (". ", "\n", " "))
            cut = next((at for at in found if at > start + BLOCK_SIZE // 2), limit)
            yield start, cut
            start = cut
        yield start, end
