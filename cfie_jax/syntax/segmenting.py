"""Splitting raw text of any length into tokens and sentences."""

import dataclasses
import itertools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cfie_jax.config.schema import Splitter
from cfie_jax.corpus.records import Record, fits_tokens, token_offsets
from cfie_jax.support.messages import CfieError, some, warn
from cfie_jax.syntax import cache
from cfie_jax.syntax.layout import breaks_in
from cfie_jax.syntax.parsing import readable
from cfie_jax.syntax.pipelines import sentence_component, tokenizer_pipeline
from cfie_jax.syntax.sentences import sentence_openings
from cfie_jax.syntax.spelling import for_tokenizer, plain_word
from cfie_jax.syntax.tokens import Tokens

Token = tuple[int, int, bool]
"""A token's start, its end, and whether it opens a sentence."""

BLOCK_SIZE = 50_000
"""The most characters that spaCy is given at once."""
MAX_WORD = 500
"""Longer runs without a space stay one token: spaCy's tokenizer takes quadratic time over them."""
RULES = 3
"""The version of the rules for words and sentences, for the cache."""
_BLANK = re.compile(r"[\s\u200b]+")
MOST_MISFITS, FEWEST_MISFITS = 0.2, 10
"""A corpus is refused if this share of its spans, and at least this many, miss the bounds of its tokens."""


def segment(
    records: Sequence[Record],
    pipeline: str,
    name: str,
    use_cache: bool = True,
    cuts: bool = True,
    sentences: Splitter = "rules",
) -> list[Record]:
    """Gives tokens and sentence starts to the records that have only text. One may say that it is one sentence.

    A word in which a span begins or ends is cut there, or without `cuts` the span is given the whole word.
    """
    raw = [index for index, record in enumerate(records) if not record.tokens and record.text.strip()]
    result = list(records)
    if not raw:
        return result
    texts = [records[index].text for index in raw]
    entry = cache.entry("segments", pipeline, {sentences: texts, "version": RULES}) if use_cache else None
    found = cache.fetch(entry) if entry else None
    if found is None:
        found = _by_text(split_texts(texts, pipeline, sentences))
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


def _by_text(tokens: Tokens) -> list[list[Token]]:
    assert tokens.offsets is not None
    opens = np.zeros(len(tokens.ids), bool)
    opens[tokens.sentence_starts] = True
    every: list[Token] = list(zip(*tokens.offsets.T.tolist(), opens.tolist(), strict=True))
    return [every[start:end] for start, end in pairwise(tokens.text_starts.tolist())]


class _Block(NamedTuple):
    """A part of a text that no sentence crosses."""

    owner: int
    """Its text's index."""
    start: int
    has_sentences: bool
    """Whether its Doc has them."""
    is_masked: bool = False
    """Whether spaCy gets other words than the text has."""
    text: str = ""
    """What spaCy gets."""
    offsets: np.ndarray | None = None
    """Where each of those characters stands in the block, unless that is the same place."""


def split_texts(texts: Sequence[str], pipeline: str, sentences: Splitter = "rules") -> Tokens:
    """Returns the texts' tokens with their offsets, and their sentences. White space is no token."""
    nlp = tokenizer_pipeline(pipeline)
    blocks = [block for index, text in enumerate(texts) for block in _blocks(index, text, sentences)]
    docs = map(nlp.tokenizer, (block.text for block in blocks))
    if sentences == "spacy":
        docs = sentence_component(nlp).pipe(docs, batch_size=16)
    return _tokens(texts, docs, blocks, type(nlp))


def tokens_of_docs(docs: Sequence[Any], texts: Sequence[str], language: Any, sentences: Splitter = "rules") -> Tokens:
    """As `split_texts`, for spaCy's Docs and their texts. A Doc keeps its tokens, and any sentences that it has."""
    blocks = [_Block(index, 0, doc.has_annotation("SENT_START")) for index, doc in enumerate(docs)]
    unsplit = (block.owner for block in blocks if not block.has_sentences)
    breaks = [(owner, at) for owner in unsplit for at in breaks_in(texts[owner], sentences == "rules")]
    return _tokens(texts, docs, blocks, language, breaks)


def _tokens(
    texts: Sequence[str],
    docs: Iterable[Any],
    blocks: Sequence[_Block],
    language: Any,
    breaks: Sequence[tuple[int, int]] = (),
) -> Tokens:
    """There is a Doc for each block. `breaks` are further places where a sentence begins, by text and offset."""
    from spacy.attrs import IDX, LENGTH, ORTH, SENT_START

    arrays = [doc.to_array([ORTH, IDX, LENGTH, SENT_START]) for doc in docs]
    for array, block in zip(arrays, blocks, strict=True):
        if block.offsets is not None and len(array):
            first, end = block.offsets[array[:, 1], 0], block.offsets[array[:, 1] + array[:, 2] - 1, 1]
            array[:, 1], array[:, 2] = first, end - first
    keys, starts, lengths, marked = np.concatenate([np.zeros((0, 4), np.uint64), *arrays]).view(np.int64).T.copy()
    counts = np.array([len(array) for array in arrays], np.int64)
    places = np.array([block[:4] for block in blocks], np.int32).reshape(-1, 4)
    owners, shifts, has_sentences, is_masked = np.repeat(places.T, counts, axis=1)
    offsets = np.stack([starts + shifts, starts + shifts + lengths], axis=1, dtype=np.int32)

    def spelt(tokens: np.ndarray) -> list[str]:
        ranges = zip(owners[tokens].tolist(), *offsets[tokens].T.tolist(), strict=True)
        return [texts[owner][start:end] for owner, start, end in ranges]

    if is_masked.any():  # spaCy saw other words there, so its keys do not tell them apart.
        from spacy.strings import get_string_id

        masked = np.flatnonzero(is_masked)
        rehashed = (get_string_id(word) if readable(word) == word else hash(word) % 2**64 for word in spelt(masked))
        keys[masked] = np.fromiter(rehashed, np.uint64, len(masked)).view(np.int64)
    distinct, ids = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.int64)
    examples[ids] = np.arange(len(ids))
    words = spelt(examples)

    opens = (marked == 1) & (has_sentences > 0)
    opens[(np.cumsum(counts) - counts)[counts > 0]] = True
    if breaks:
        firsts = np.searchsorted((owners.astype(np.int64) << 32) + offsets[:, 0], np.array(breaks) @ (1 << 32, 1))
        opens[firsts[firsts < len(opens)]] = True
    is_word = ~np.fromiter(map(_BLANK.fullmatch, words), bool, len(words))
    if not is_word.all():
        kept = is_word[ids]
        opens, ids = np.diff(np.cumsum(opens)[kept], prepend=0) > 0, (np.cumsum(is_word) - 1)[ids[kept]]
        owners, offsets, has_sentences = owners[kept], offsets[kept], has_sentences[kept]
        words = list(itertools.compress(words, is_word))
    if not has_sentences.all():
        joined = offsets[:, 0] == np.roll(offsets[:, 1], 1)
        opens |= sentence_openings(list(map(plain_word, words)), ids, joined, opens, language) & (has_sentences == 0)
    text_starts = np.searchsorted(owners, np.arange(len(texts) + 1))
    return Tokens(words, ids.astype(np.int32), text_starts, np.flatnonzero(opens), offsets)


def _blocks(owner: int, text: str, sentences: Splitter) -> Iterator[_Block]:
    """For spaCy, line breaks become spaces, and overlong words and lone surrogates become plain characters."""
    is_plain = len(text) < MAX_WORD and text.isprintable() and "    " not in text
    for start, end in [(0, len(text))] if is_plain else _paragraphs(text, breaks_in(text, sentences == "rules")):
        masked = spaced = (
            text if is_plain else re.sub(r"[^\S ]" if sentences == "spacy" else r"[^\S ]|\u200b", " ", text[start:end])
        )
        if not is_plain:
            masked = re.sub(rf"(?<!\S)\S{{{MAX_WORD},}}", lambda word: "x" * len(word[0]), readable(spaced))
        if sentences != "spacy" and (rewritten := for_tokenizer(masked)):
            yield _Block(owner, start, False, masked != spaced or not spaced.isascii(), *rewritten)
        else:
            yield _Block(owner, start, sentences == "spacy", masked != spaced, masked)


def _paragraphs(text: str, breaks: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yields the ranges between the breaks. One that is too long is cut after a full stop, or else at a space."""
    for start, end in pairwise([0, *breaks, len(text)]):
        while end - start > BLOCK_SIZE:
            limit = start + BLOCK_SIZE
            found = (text.rfind(mark, start, limit) + len(mark) for mark in (". ", "\n", " "))
            cut = next((at for at in found if at > start + BLOCK_SIZE // 2), limit)
            yield start, cut
            start = cut
        yield start, end
