"""Text as a tokenizer and a model see it. A record keeps the user's own characters and offsets."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cfie_jax.corpus.records import INVISIBLE, JOINERS, Record
from cfie_jax.syntax.tokens import Tokens

Split = Callable[[Sequence[str]], list[list[int]]]
"""Returns each word's pieces, as an encoder's tokenizer does. The commoner a piece, the lower its id."""
COPIED_EVERY = 10
SHOUTED = 0.75
"""A sentence is in capitals if two of its words are, and at least this share of those that have a case."""
_LATIN = "\0-\u024f"
_HIDDEN = re.compile(f"[{INVISIBLE}]|(?<![^{_LATIN}])[{JOINERS}](?![^{_LATIN}])")
"""Beside the letters of other scripts, and within emoji, a joiner belongs to the spelling."""
_LEFT_OUT = re.compile(f"(?P<accent>(?<=\\w)[\u0300-\u036f]+)|{_HIDDEN.pattern}")
_GLUED_MARK = re.compile(
    r"[(\[{)\]}.,¹²³⁰-⁹†‡](?:"
    r"(?<=\S[(\[{])(?=[\w^])"  # Lyon(France)
    r"|(?<=[^\s¹²³⁰-⁹†‡][¹⁰-⁹†‡])|(?<=[^\s¹²³⁰-⁹]{3}[²³])|(?<=[A-Z]{2}[²³])"  # Lyon², but km²
    r"|(?P<closing>(?<=\w[)\]}])(?=\w)"  # (France)and
    r"|(?<=[A-Za-z]{2}[.,])(?=\d{1,3}(?:[,\u2013-]\d{1,3}){0,9}(?:\s|$))))"  # Lyon.1,2
)
"""A mark that lacks a space before it, or if `closing` after it. Matching the mark first makes the search fast."""


class Rewritten(NamedTuple):
    text: str
    offsets: np.ndarray
    """[characters, 2]: where each of its characters starts and ends in the original."""


def for_tokenizer(text: str) -> Rewritten | None:
    """Returns a text without invisible characters and loose accents, and with spaces where words are glued together.

    It is None if nothing changes.
    """
    if text.isascii() and not _GLUED_MARK.search(text):
        return None
    left_out = [] if text.isascii() else list(_LEFT_OUT.finditer(text))
    plain = _LEFT_OUT.sub("", text) if left_out else text
    spaces = sorted({mark.end() if mark.lastgroup else mark.start() for mark in _GLUED_MARK.finditer(plain)})
    if not spaces and plain == text:
        return None
    offsets, kept = np.arange(len(text))[:, None] + (0, 1), np.ones(len(text), bool)
    for match in left_out:
        kept[slice(*match.span())] = False
        if match["accent"]:
            offsets[match.start() - 1, 1] = match.end()
    parts = (plain[start:end] for start, end in itertools.pairwise([0, *spaces, len(plain)]))
    return Rewritten(" ".join(parts), np.insert(offsets[kept], spaces, offsets[kept][spaces], axis=0))


def plain_word(word: str) -> str:
    """Returns a word without invisible characters, and with its accents composed."""
    return word if word.isascii() else unicodedata.normalize("NFC", _HIDDEN.sub("", word)) or word


def in_plain_words(record: Record) -> Record:
    """Returns a record to count words in. Its tokens need no longer spell its text."""
    return record if record.text.isascii() else dataclasses.replace(record, tokens=list(map(plain_word, record.tokens)))


def copies_in_capitals(records: Sequence[Record]) -> dict[int, Record]:
    """Returns some records with their tokens in capitals, by index. They are to be trained on, and keep their texts."""
    chosen = (
        at for at in range(COPIED_EVERY - 1, len(records), COPIED_EVERY) if records[at].text != records[at].text.upper()
    )
    return {at: dataclasses.replace(records[at], tokens=[word.upper() for word in records[at].tokens]) for at in chosen}


def as_shown(tokens: Tokens, split: Split | None = None) -> Tokens:
    """Returns the tokens as plain words. With `split`, those of a sentence in capitals take their commonest case."""
    words, ids = list(map(plain_word, tokens.words)), tokens.ids
    if split and len(shouted := _shouted(tokens)):
        distinct, numbers = np.unique(ids[shouted], return_inverse=True)
        ids = ids.copy()
        ids[shouted] = len(words) + numbers
        words += [_commonest(words[each], split) for each in distinct.tolist()]
    elif words == tokens.words:
        return tokens
    places = dict(zip(dict.fromkeys(words), itertools.count()))
    renumbered = np.fromiter(map(places.__getitem__, words), np.int32, len(words))
    return dataclasses.replace(tokens, words=list(places), ids=renumbered[ids])


def _shouted(tokens: Tokens) -> np.ndarray:
    """Returns the positions of the words in capitals that stand in such a sentence."""
    if not len(tokens.ids):
        return np.zeros(0, int)
    is_upper, is_word = (np.fromiter(map(test, tokens.words), bool)[tokens.ids] for test in (str.isupper, str.isalpha))
    upper, every = (np.add.reduceat(each, tokens.sentence_starts) for each in (is_upper & is_word, is_word))
    return np.flatnonzero(np.repeat(upper >= np.maximum(2, SHOUTED * every), tokens.sentence_lengths) & is_upper)


def _commonest(word: str, split: Split) -> str:
    """A word that is not one piece in any case is taken for a name, or if it has digits for a code."""
    forms = (word.capitalize(), word.lower(), word) if word.isalpha() else (word, word.lower())
    ranks = [(len(pieces), pieces[0] if len(pieces) == 1 else 0) for pieces in split(forms)]
    return forms[ranks.index(min(ranks))]
