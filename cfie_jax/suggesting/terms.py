"""A start without a model: finding a few example terms of each label, and the words whose vectors are near theirs."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config, DataConfig, ModelConfig
from cfie_jax.corpus.records import Record, from_tokens, spans_on_tokens
from cfie_jax.corpus.text import read_text
from cfie_jax.pretrained.vectors import load_vectors
from cfie_jax.support.files import input_path
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.segmenting import segment
from cfie_jax.tasks.tagger import TaggerTask

NEAR = 0.7
"""The least cosine between a term and a neighbour that is shown as a guess. Chosen on dev splits."""
FAINT = 0.6
"""From this cosine on, a word counts for choosing its text."""
_FORM = 'Write a line for each label, as in `PER: Ada Lovelace, Babbage`, or JSON: {"PER": ["Ada Lovelace"]}.'
_QUOTES = ' "“”'
Found = tuple[int, int, str, float]
"""A span's first and end token, its label and its score."""


def read_terms(path: str) -> dict[str, str]:
    """Returns the label of each term in a file."""
    text, labels = read_text(input_path(path)), dict[str, str]()
    for label, terms in _in_json(text, path) if text.lstrip().startswith(("{", "[")) else _in_lines(text, path):
        for term in filter(None, (" ".join(each.split()) for each in terms)):
            if labels.setdefault(term, label) != label:
                raise CfieError(f"{path} has {term!r} under both {labels[term]} and {label}. Keep one.")
        if label not in labels.values():
            raise CfieError(f"{path} has no term for the label {label!r}.")
    if not labels:
        raise CfieError(f"{path} has no terms. {_FORM}")
    return labels


def _in_lines(text: str, path: str) -> Iterator[tuple[str, list[str]]]:
    """A label may have a colon of its own, as Conflict:Attack has, if a space or a tab follows the one that ends it."""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            if not (
                match := re.fullmatch(r"([^\t]+?)\s*(?::\s|\t)(.*)", line) or re.fullmatch("([^:]+):([^:]*)", line)
            ):
                raise CfieError(f"{path}, line {number}, has no label before its terms. {_FORM}")
            yield match[1].strip(_QUOTES), [term.strip(_QUOTES) for term in re.split("[,;\t]", match[2])]


def _in_json(text: str, path: str) -> Iterator[tuple[str, list[str]]]:
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except ValueError as error:
        raise CfieError(f"{path} is not valid JSON ({error}). {_FORM}") from error
    for label, terms in pairs if isinstance(pairs, tuple) else [("", None)]:
        if not (label.strip() and isinstance(terms, list) and all(isinstance(term, str) for term in terms)):
            raise CfieError(f"{path} does not give each label a list of terms. {_FORM}")
        yield label.strip(), terms


class TermFinder:
    """Is called as an Extractor is. A span's score is 1 for a term, and for a neighbour its cosine to the nearest.

    A term with a capital matches only words that have one, so that `Apple` does not find the fruit.
    """

    def __init__(self, labels: Mapping[str, str], spacy_model: str) -> None:
        self._spacy_model, self._labels = spacy_model, list(labels.values())
        terms = [each.tokens for each in self._tokenised([Record(term, term) for term in labels])]
        examples = [
            from_tokens("", each, [(0, len(each), label)]) for each, label in zip(terms, self._labels, strict=True)
        ]
        self.task = TaggerTask(Config(task="ner"), Vocabulary.build(examples, ModelConfig()))
        self._exact = {_key(each): label for each, label in zip(terms, self._labels, strict=True)}
        self._lengths = sorted(set(map(len, terms)), reverse=True)
        self._is_name = np.array([_has_capital(each) for each in terms])
        self._vectors = load_vectors(DataConfig(spacy_model=spacy_model, vectors="auto"))
        if self._vectors:
            self._directions = _unit(np.stack([_unit(self._vectors.lookup(each)).sum(0) for each in terms]))

    def __call__(self, records: Sequence[Record], threshold: float | None = None) -> list[Record]:
        """With any `threshold` the fainter neighbours are found too."""
        records = self._tokenised([dataclasses.replace(each, spans=(), relations=()) for each in records])
        near = self._neighbours(
            {word for each in records for word in each.tokens}, NEAR if threshold is None else FAINT
        )
        return [
            dataclasses.replace(each, spans=spans_on_tokens(each.text, each.tokens, self._found(each.tokens, near)))
            for each in records
        ]

    def _tokenised(self, records: Sequence[Record]) -> list[Record]:
        return segment(records, self._spacy_model, "the input", use_cache=False, cuts=False)

    def _neighbours(self, words: set[str], least: float) -> dict[str, tuple[str, float]]:
        """Returns the label and the cosine of each word that is near a term. Only a name is near a name."""
        known = [word for word in words if word[0].isalnum()]
        if not (self._vectors and known):
            return {}
        cosines = _unit(self._vectors.lookup(known)) @ self._directions.T
        cosines[np.array([_has_capital([word]) for word in known])[:, None] < self._is_name] = 0
        nearest = zip(known, cosines.argmax(1).tolist(), cosines.max(1).tolist(), strict=True)
        return {
            word: (self._labels[term], round(min(cosine, 0.99), 2)) for word, term, cosine in nearest if cosine >= least
        }

    def _found(self, words: Sequence[str], near: Mapping[str, tuple[str, float]]) -> list[Found]:
        """The longest term wins. A neighbour joins the span before it, if that has its label."""
        found, at = list[Found](), 0
        while at < len(words):
            runs = (words[at : at + length] for length in self._lengths)
            keys = (key for run in runs for key in (_key(run), (False, *_key(run)[1:])) if key in self._exact)
            if key := next(keys, None):
                end, label, score = at + len(key) - 1, self._exact[key], 1.0
            else:
                end, (label, score) = at + 1, near.get(words[at], ("", 0.0))
            if found and found[-1][1:3] == (at, label) and min(score, found[-1][3]) < 1:
                found[-1] = (found[-1][0], end, label, min(score, found[-1][3]))
            elif label:
                found.append((at, end, label, score))
            at = end
        return found


def _has_capital(words: Sequence[str]) -> bool:
    return any(word != word.lower() for word in words)


def _key(words: Sequence[str]) -> tuple[bool | str, ...]:
    return _has_capital(words), *(word.casefold() for word in words)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6)
