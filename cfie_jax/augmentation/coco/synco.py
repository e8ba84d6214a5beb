"""SynCo (the CoCo paper's section 4.1), and Syn-TED, which matches by tree edit distance instead.

Where the paper is silent: an argument's centrality is the sum over its words, the tags' embeddings are random, and
Syn-TED compares the 150 nodes nearest the root.
"""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from cfie_jax.augmentation.coco.tree_measures import centralities, tree_distance
from cfie_jax.augmentation.edits import Candidate, Edit, transplant
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.syntax.trees import OUTSIDE

FEATURE_SIZE = 30
_CLASSES = {"NN": "noun", "PROPN": "noun", "NOUN": "noun", "VB": "verb", "VERB": "verb"}
_CLASSES |= dict.fromkeys(("JJ", "RB", "RP", "WRB", "ADJ", "ADV"), "modifier")


@cache
def word_class(tag: str) -> str:
    """Returns a POS tag's class: noun, verb or modifier, or else the tag itself."""
    return next((name for prefix, name in _CLASSES.items() if tag.startswith(prefix)), tag)


@cache
def _embedding(seed: int, table: int, tag: str) -> np.ndarray:
    """Returns a tag's random embedding. It is seeded by the tag's name, so that every worker has the same."""
    return np.random.default_rng([seed, table, zlib.crc32(tag.encode(errors="replace"))]).normal(size=FEATURE_SIZE)


class Argument:
    """An argument in its tree, with what SynCo compares.

    `average` is each word's avgC, the mean of its three centralities, and `centrality` sums it over the argument.
    `features` sums the POS and deprel embeddings of its neighbours. The thresholds on the two are TDT and FST.
    """

    def __init__(self, example: Example, words: range, average: Sequence[float], seed: int) -> None:
        self.example, self.average = example, average
        self.centrality = sum(average[word] for word in words)
        heads = example.heads
        linked = {word for word, head in enumerate(heads) if head in words} | {heads[word] for word in words}
        neighbours = sorted(linked - {OUTSIDE, *words})
        self.replaceable = [word for word in neighbours if word not in example.fixed]
        self.features = np.zeros(2 * FEATURE_SIZE)
        for word in neighbours:
            self.features[:FEATURE_SIZE] += _embedding(seed, 0, example.pos[word])
            self.features[FEATURE_SIZE:] += _embedding(seed, 1, example.deprels[word])


def arguments_of(example: Example, seed: int) -> list[Argument]:
    average = centralities(example.heads).mean(0).tolist()
    return [Argument(example, range(*bounds), average, seed) for bounds in example.ranges]


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-12))


def substitutions(argument: Argument, donor_argument: Argument) -> tuple[Edit, ...]:
    """Returns an edit for each word class, which swaps in the donor's neighbour that is nearest in avgC to one here."""
    source, donor = argument.example, donor_argument.example
    nearest: dict[str, tuple[float, int, int]] = {}
    for word, donor_word in itertools.product(argument.replaceable, donor_argument.replaceable):
        kind = word_class(source.pos[word])
        differs = source.record.tokens[word].lower() != donor.record.tokens[donor_word].lower()
        if differs and kind == word_class(donor.pos[donor_word]):
            match = (abs(argument.average[word] - donor_argument.average[donor_word]), word, donor_word)
            nearest[kind] = min(match, nearest.get(kind, match))
    swaps = sorted((old, new) for _, old, new in nearest.values())
    return tuple(transplant(source, old, old + 1, donor, new, new + 1) for old, new in swaps)


def _synco(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    for source, donors in jobs:
        arguments = arguments_of(source, tools.seed)
        for donor in donors:
            for ours, theirs in itertools.product(arguments, arguments_of(donor, tools.seed)):
                counts["argument pairs"] += 1
                if abs(ours.centrality - theirs.centrality) >= tools.config.tdt:
                    continue
                counts["within TDT"] += 1
                if cosine(ours.features, theirs.features) < tools.config.fst:
                    continue
                counts["above FST"] += 1
                if edits := substitutions(ours, theirs):
                    yield Candidate(source.number, donor.number, donor.label, edits)


def _syn_ted(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    def tree(example: Example) -> tuple[list[int], Sequence[str]]:
        start, end = example.sentence_of(example.ranges[0][0])
        heads = [head if head == OUTSIDE else head - start for head in example.heads[start:end]]
        return heads, example.deprels[start:end]

    for source, donors in jobs:
        if not donors:
            continue
        donor = min(donors, key=lambda donor: tree_distance(*tree(source), *tree(donor)))
        for ours, theirs in itertools.product(arguments_of(source, tools.seed), arguments_of(donor, tools.seed)):
            counts["argument pairs"] += 1
            if edits := substitutions(ours, theirs):
                yield Candidate(source.number, donor.number, donor.label, edits)


SYNCO = Generator(_synco, ("argument pairs", "within TDT", "above FST"))
SYN_TED = Generator(_syn_ted, ("argument pairs",))
