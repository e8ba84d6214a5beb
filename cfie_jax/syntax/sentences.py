"""Finding where sentences begin, by rules on punctuation and capitals. Each distinct word is classed once.

A span cannot cross a sentence's end, while two sentences that are read as one lose little. So where a full stop may
belong to an abbreviation, the rules cut only before a word that usually opens a sentence.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

# The classes of a word, as bits.
STOP = 1 << 0  # .
MARK = 1 << 1  # ? ! 。
DOTS = 1 << 2  # ...
CLOSING = 1 << 3  # ) ]
QUOTE = 1 << 4  # Any quotation mark, which may open or close.
DOUBLE_QUOTE = 1 << 5
SQUARE = 1 << 6  # [
JOINING = 1 << 7  # , ; :
LOWER = 1 << 8
OPENER = 1 << 9  # A function word with a capital, such as The.
ABBREVIATION = 1 << 10  # A word that ends in a full stop of its own, such as U.S.
SHORT = 1 << 11  # What looks like one without its stop, such as Ft or Univ.
NUMBER = 1 << 12
CAPITAL = 1 << 13
BANG = 1 << 14  # !
_ENDING = STOP | MARK | DOTS
_LOOKS_SHORTENED = re.compile(r"[b-df-hj-np-tv-xz]{2,}|[A-Z](?i:[b-df-hj-np-tv-xz]+)")
_SHORTENED = """
    acad admin agric amb amer assoc assn asst atty aux ave biol brig bros bur capt cath chap chem cmdr col comm cong
    corp dem dep dept dev dir dist div econ educ elec elem eng env esq est exec fed fig fla fwy gen gov govt hon hosp
    hwy inc ind inst int intl isl lab lib maj mass med mem min mun mus nat natl org phys pkwy pres prof prov psych
    reg rep res rev rte sci sec secy sen soc sta ste supt tech terr transp univ vol
""".split()  # noqa: SIM905
"""Besides these, a word may be an abbreviation if it has no vowel, or a capital and one more letter."""
_IN_NAMES = ("may", "will", "of", "per")
"""Function words that open fewer sentences than they continue names."""

Marks = Bool[np.ndarray, " tokens"]


def sentence_openings(
    words: Sequence[str], ids: Int[np.ndarray, " tokens"], joined: Marks, opens_paragraph: Marks, language: Any
) -> Marks:
    """Marks the tokens that open a sentence. No rule looks beyond a paragraph.

    `joined` marks the tokens with no space before them. `language` is spaCy's class, which lists the function words.
    """
    kinds = np.append(np.fromiter(map(_classifier(language), words), np.int16, len(words))[ids], np.zeros(2, np.int16))
    joined, openings = np.append(joined & ~opens_paragraph, [False] * 2), np.append(opens_paragraph, [True] * 2)

    # Of a run of ending marks the last one decides, and what closes after it stays with the sentence.
    marks, others = (
        np.flatnonzero(kinds & (_ENDING | ABBREVIATION)),
        np.flatnonzero(~_trailing(kinds, joined, openings)),
    )
    following = others[np.searchsorted(others, marks, side="right")]
    is_last = np.diff(following, append=-1) != 0
    marks, following = marks[is_last], following[is_last]

    mark, after = kinds[marks], kinds[following]
    next_word = np.where((after & QUOTE > 0) & ~openings[following + 1], kinds[following + 1], after)
    goes_on = (after & NUMBER > 0) | ((kinds[marks - 1] & CAPITAL > 0) & (after & LOWER > 0))  # As in: Conf. on
    within_word = joined[marks] & ((kinds[marks - 1] & SHORT > 0) | joined[following] | goes_on)
    may_abbreviate = (mark & ABBREVIATION > 0) | ((mark & STOP > 0) & within_word)
    may_abbreviate |= (mark & BANG > 0) & joined[marks] & (kinds[marks - 1] & after & CAPITAL > 0)  # Yahoo! Japan
    may_go_on = (mark & DOTS > 0) | (following > marks + 1)  # As in: "Why?" she asked.
    has_note = (following > marks + 3) & (kinds[marks + 1] & SQUARE > 0)
    ends = np.where(may_abbreviate & ~has_note, next_word & OPENER > 0, ~may_go_on | (next_word & LOWER == 0))
    openings[following[ends & (after & JOINING == 0)]] = True
    return openings[:-2]


def _trailing(kinds: np.ndarray, joined: Marks, opens_paragraph: Marks) -> Marks:
    """Marks what may follow a sentence's last word: ending marks, closing brackets and quotes, and notes like [1]."""
    trailing = (kinds & (_ENDING | CLOSING) > 0) | (joined & (kinds & QUOTE > 0))
    quotes = np.flatnonzero(kinds & DOUBLE_QUOTE)
    paragraphs = np.searchsorted(np.flatnonzero(opens_paragraph), quotes, side="right")
    is_second = (np.arange(len(quotes)) - np.searchsorted(paragraphs, paragraphs)) % 2 == 1
    trailing[quotes[is_second & ~joined[quotes + 1]]] = True
    notes = np.flatnonzero(kinds & SQUARE)
    notes = notes[(kinds[notes + 1] & NUMBER > 0) & (kinds[notes + 2] & CLOSING > 0) & ~opens_paragraph[notes + 2]]
    trailing[notes] = trailing[notes + 1] = True
    return trailing & ~opens_paragraph


@functools.cache
def _classifier(language: Any) -> Callable[[str], int]:
    from spacy.pipeline import Sentencizer

    marks = frozenset(Sentencizer.default_punct_chars)
    return functools.lru_cache(1 << 17)(
        functools.partial(_kind, marks, set(language.Defaults.stop_words).difference(_IN_NAMES))
    )


def _kind(marks: frozenset[str], function_words: Collection[str], word: str) -> int:
    if not word.strip(".…"):
        return STOP if word == "." else DOTS
    if marks.issuperset(word):
        return MARK | BANG * (word == "!")
    if len(word) == 1 and not word.isalnum():
        category = unicodedata.category(word)
        return (
            QUOTE * (word in "\"'„" or category in ("Pi", "Pf"))
            | DOUBLE_QUOTE * (word in '"“”„«»')
            | CLOSING * (category == "Pe")
            | SQUARE * (word == "[")
            | JOINING * (word in ",;:")
        )
    stem = word.rstrip(".")
    is_short = stem.lower() in _SHORTENED or (stem[0].isupper() and stem.isalpha() and len(stem) <= 2)
    is_short = is_short or _LOOKS_SHORTENED.fullmatch(stem) is not None
    return (
        {"``": QUOTE, "''": CLOSING}.get(word, 0)
        | LOWER * word[0].islower()
        | CAPITAL * word[0].isupper()
        | OPENER * (word[0].isupper() and word.lower() in function_words)
        | ABBREVIATION * (stem != word)
        | SHORT * is_short
        | NUMBER * word.isdecimal()
    )
