"""The words of many texts as flat arrays, so that nothing has to be done in Python for each word."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int

from cfie_jax.corpus.records import Record


@dataclass(frozen=True)
class Tokens:
    """The tokens of some texts, end to end."""

    words: list[str]
    """The distinct words."""
    ids: Int[np.ndarray, " tokens"]
    """Each token's index in `words`."""
    text_starts: Int[np.ndarray, " texts+1"]
    """The first token of each text, and then the number of tokens."""
    sentence_starts: Int[np.ndarray, " sentences"]
    offsets: Int[np.ndarray, "tokens 2"] | None = None
    """Each token's first character and its end, within its text. None if the tokens came without them."""

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        """Returns the tokens that the records have."""
        tokens = list(itertools.chain.from_iterable(record.tokens for record in records))
        numbers = dict(zip(dict.fromkeys(tokens), itertools.count()))
        ids = np.fromiter(map(numbers.__getitem__, tokens), np.int32, len(tokens))
        return cls(list(numbers), ids, record_starts(records), np.array(sentence_starts(records), np.int64))

    @property
    def sentence_lengths(self) -> Int[np.ndarray, " sentences"]:
        return np.diff(self.sentence_starts, append=len(self.ids))

    def by_text(self) -> Iterator[tuple[list[str], list[int]]]:
        """Yields each text's tokens, and the first token of each of its sentences."""
        tokens = np.array(self.words, object)[self.ids].tolist()
        firsts = np.searchsorted(self.sentence_starts, self.text_starts)
        starts = (self.sentence_starts - np.repeat(self.text_starts[:-1], np.diff(firsts))).tolist()
        ranges = zip(itertools.pairwise(self.text_starts.tolist()), itertools.pairwise(firsts.tolist()), strict=True)
        return ((tokens[start:end], starts[first:last]) for (start, end), (first, last) in ranges)


def record_starts(records: Sequence[Record]) -> np.ndarray:
    """Returns where each record's tokens begin in the flat arrays, followed by the total number of tokens."""
    return np.cumsum([0, *(len(record.tokens) for record in records)])


def sentence_starts(records: Sequence[Record]) -> list[int]:
    """Returns where each sentence's tokens begin in the flat arrays."""
    offsets = zip(record_starts(records).tolist(), records, strict=False)
    return [offset + start for offset, record in offsets if record.tokens for start in record.sentence_starts or [0]]
