"""Choosing each example's donors: the training examples of other labels that it takes words from."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Tools
from cfie_jax.pretrained.vectors import Vectors

NO_DONOR = -1
POOL = 2048
"""The nearest donor is sought among this many of a label's examples, which keeps the time linear."""
BLOCK = 4096


def choose_donors(examples: Sequence[Example], tools: Tools) -> Int[np.ndarray, "examples donors"]:
    """Returns the numbers of each example's donors, or NO_DONOR where there is no other label.

    A label is drawn with probability proportional to count ^ (1 - coco.rarity), and then a random or the nearest
    example of it. At rarity 0, a random donor is uniform over the examples of other labels, as in the paper.
    """
    config, rng = tools.config, np.random.default_rng([tools.seed, 0])
    names, labels, counts = np.unique([ex.label for ex in examples], return_inverse=True, return_counts=True)
    by_labels: dict[frozenset[str], list[int]] = defaultdict(list)
    for example in examples:
        by_labels[example.labels].append(example.number)
    drawn_labels = np.full((len(examples), config.donors), NO_DONOR)
    for pair_labels, rows in by_labels.items():
        weights = counts ** (1 - config.rarity) * ~np.isin(names, list(pair_labels))
        if weights.any():
            drawn_labels[rows] = rng.choice(len(names), (len(rows), config.donors), p=weights / weights.sum())

    keys = _argument_vectors(examples, tools.vectors) if config.nearest and tools.vectors else None
    # A label that is drawn again gives its next nearest example.
    ranks = np.tril(drawn_labels[:, :, None] == drawn_labels[:, None, :], -1).sum(2)
    donors = np.full_like(drawn_labels, NO_DONOR)
    for label in range(len(names)):
        (sources, slots), members = np.nonzero(drawn_labels == label), np.flatnonzero(labels == label)
        if keys is None:
            donors[sources, slots] = rng.choice(members, len(sources))
            continue
        pool = rng.permutation(members)[:POOL]
        for start in range(0, len(sources), BLOCK):
            block = (sources[start : start + BLOCK], slots[start : start + BLOCK])
            order = np.argsort(-keys[block[0]] @ keys[pool].T, axis=1, kind="stable")
            donors[block] = pool[order[np.arange(len(order)), ranks[block] % len(pool)]]
    return donors


def _argument_vectors(examples: Sequence[Example], vectors: Vectors) -> Float[np.ndarray, "examples size"]:
    """Returns the arguments' unit mean vectors, concatenated. A label suits arguments like those that have it."""
    means = np.array([[vectors.lookup(ex.record.tokens[a:b]).mean(0) for a, b in ex.ranges] for ex in examples])
    return (means / np.maximum(np.linalg.norm(means, axis=2, keepdims=True), 1e-12)).reshape(len(examples), -1)
