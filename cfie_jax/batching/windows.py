"""Windows of neighbouring sentences, within which the span model finds links.

A text's sentences are grouped into blocks, and a window is a block with the one before it. So each word is read at most
twice. A window answers for the spans of its own block, and for the links whose later end lies there.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from cfie_jax.batching.batches import concatenate_ranges
from cfie_jax.batching.encoding import Sentences, Windows

MOST_WORDS = 512
"""A window has no more words, unless it is a single sentence."""


def windows_of(sentence_starts: np.ndarray, text_starts: np.ndarray, reach: int) -> Windows:
    """Returns windows that hold any two sentences of a text that are at most `reach` apart, if those fit."""
    bounds, firsts = [*sentence_starts.tolist(), int(text_starts[-1])], np.searchsorted(sentence_starts, text_starts)
    rows = [
        window
        for first, last in itertools.pairwise(firsts.tolist())
        for window in _of_text(bounds[first : last + 1], reach)
    ]
    return Windows(*np.array(rows, np.int64).reshape(-1, 3).T)


def _of_text(bounds: list[int], reach: int) -> Iterator[tuple[int, int, int]]:
    """Yields each window's first token, its own block's first token, and its end. The first two blocks are one."""
    own = 0
    while own < len(bounds) - 1:
        start, end = max(0, own - reach), min(len(bounds) - 1, own + max(1, reach if own else 2 * reach))
        while bounds[end] - bounds[start] > MOST_WORDS and end - start > 1:
            start, end = (start, end - 1) if end > own + 1 else (start + 1, end)
        yield bounds[start], bounds[own], bounds[end]
        own = end


def in_windows(corpus: Sentences, windows: Windows) -> Sentences:
    """Returns a corpus whose sentences are the windows, each with its own copy of its tokens."""
    lengths = (windows.ends - windows.starts).astype(np.int32)
    owners, tokens = concatenate_ranges(windows.starts, lengths)
    columns = {name: getattr(corpus, name)[tokens] for name in ("words", "pos", "entity_tags", "deprels")}
    heads = (corpus.heads + np.repeat(corpus.starts, corpus.lengths))[tokens] - windows.starts[owners]
    own = {"starts": np.cumsum(lengths) - lengths, "lengths": lengths, "heads": heads.astype(np.int32)}
    return dataclasses.replace(corpus, **columns, **own, windows=windows)
