"""SynCo (the CoCo paper's section 4.1), and Syn-TED, which matches by tree edit distance instead."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from cfie_jax.coco.centrality import centralities
from cfie_jax.coco.edits import Candidate, Edit, transplant
from cfie_jax.coco.examples import Example
from cfie_jax.coco.tools import Generator, Job, Tools
from cfie_jax.coco.tree_distance import tree_distance
from cfie_jax.syntax.trees import OUTSIDE

FEATURE_SIZE = 30
_CLASSES = {"NN": "noun", "PROPN": "noun", "NOUN": "noun", "VB": "verb", "VERB": "verb"}
_CLASSES |= dict.fromkeys(("JJ", "RB", "RP", "WRB", "ADJ", "ADV"), "modifier")


@cache
def word_class(tag: str) -> str:
    """Nouns, verbs and modifiers are a class each, and every other tag is its own."""
    return next((name for prefix, name in _CLASSES.items() if tag.startswith(prefix)), tag)


@cache
def _embedding(seed: int, table: int, tag: str) -> np.ndarray:
    """A row of a random table. It follows from the tag's name, so that every worker has the same."""
    return np.random.default_rng([seed, table, zlib.crc32(tag.encode(errors="replace"))]).normal(size=FEATURE_SIZE)


class Argument:
    """An argument in its tree: avgC summed over its words, its neighbours, and their summed features."""

    def __init__(self, example: Example, words: range, average: Sequence[float], seed: int) -> None:
        self.example, self.average = example, average
        self.centrality = sum(average[word] for word in words)
        heads = example.heads
        linked = {word for word, head in enumerate(heads) if head in words} | {heads[word] for word in words}
        self.neighbours = sorted(linked - {OUTSIDE, *words})
        self.features = np.zeros(2 * FEATURE_SIZE)
        for word in self.neighbours:
            self.features[:FEATURE_SIZE] += _embedding(seed, 0, example.pos[word])
            self.features[FEATURE_SIZE:] += _embedding(seed, 1, example.deprels[word])

    def free(self) -> list[int]:
        return [word for word in self.neighbours if word not in self.example.fixed]


def arguments_of(example: Example, seed: int) -> list[Argument]:
    average = centralities(example.heads).mean(0).tolist()
    return [Argument(example, range(*each), average, seed) for each in example.ranges]


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-12))


def substitutions(own: Argument, donor: Argument) -> tuple[Edit, ...]:
    """In each word class, the one neighbour nearest in avgC to a different neighbour of the donor gives way to it."""
    source, other = own.example, donor.example
    nearest: dict[str, tuple[float, int, int]] = {}
    for word, theirs in itertools.product(own.free(), donor.free()):
        kind = word_class(source.pos[word])
        if kind == word_class(other.pos[theirs]) and (
            source.record.tokens[word].lower() != other.record.tokens[theirs].lower()
        ):
            match = (abs(own.average[word] - donor.average[theirs]), word, theirs)
            nearest[kind] = min(match, nearest.get(kind, match))
    pairs = sorted((word, theirs) for _, word, theirs in nearest.values())
    return tuple(transplant(source, word, word + 1, other, theirs, theirs + 1) for word, theirs in pairs)


def _synco(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    for source, donors in jobs:
        arguments = arguments_of(source, tools.seed)
        for donor in donors:
            for own, theirs in itertools.product(arguments, arguments_of(donor, tools.seed)):
                counts["argument pairs"] += 1
                if abs(own.centrality - theirs.centrality) >= tools.config.tdt:
                    continue
                counts["within TDT"] += 1
                if cosine(own.features, theirs.features) < tools.config.fst:
                    continue
                counts["above FST"] += 1
                if edits := substitutions(own, theirs):
                    yield Candidate(source.number, donor.number, donor.label, edits)


def _syn_ted(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    def tree(example: Example) -> tuple[list[int], Sequence[str]]:
        start, end = example.sentence_of(example.ranges[0][0])
        heads = [head if head == OUTSIDE else head - start for head in example.heads[start:end]]
        return heads, example.deprels[start:end]

    for source, donors in jobs:
        distances = [tree_distance(*tree(source), *tree(donor)) for donor in donors]
        for donor in [donors[int(np.argmin(distances))]] if donors else ():
            for own, theirs in itertools.product(arguments_of(source, tools.seed), arguments_of(donor, tools.seed)):
                counts["argument pairs"] += 1
                if edits := substitutions(own, theirs):
                    yield Candidate(source.number, donor.number, donor.label, edits)


SYNCO = Generator(_synco, ("argument pairs", "within TDT", "above FST"))
SYN_TED = Generator(_syn_ted, ("argument pairs",))
