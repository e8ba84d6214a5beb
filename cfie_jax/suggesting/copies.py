"""Telling whether a text nearly repeats another, by the pairs of neighbouring words that they share."""

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import regex

ALIKE = 0.5
"""Two texts are near-copies if they share this part of all their pairs."""
INSIDE = 0.9
"""So is a text of which another holds this part, as a document holds its sentence."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def words_in(text: str) -> list[str]:
    """Returns the words in lower case. In a script without spaces each character counts as one."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _pairs(text: str) -> set[str]:
    words = words_in(regex.sub(r"\d+", "0", text))
    return set(map(" ".join, itertools.pairwise(words))) or {"".join(words) or text.strip()}


class Texts:
    """Texts that can be searched for near-copies. Case, punctuation and the values of numbers do not count."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._sizes: list[int] = []
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        pairs = _pairs(text)
        for pair in pairs:
            self._holders[pair].append(len(self._sizes))
        self._sizes.append(len(pairs))

    def has_near_copy(self, text: str) -> bool:
        pairs = _pairs(text)
        shared = Counter(itertools.chain.from_iterable(self._holders.get(pair, ()) for pair in pairs))
        return any(
            count >= INSIDE * len(pairs) or count >= ALIKE * (len(pairs) + self._sizes[other] - count)
            for other, count in shared.items()
        )
