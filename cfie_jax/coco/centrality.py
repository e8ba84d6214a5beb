"""Degree, closeness and betweenness of the words of a forest, in linear time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from cfie_jax.syntax.trees import OUTSIDE


def centralities(heads: Sequence[int]) -> Float[np.ndarray, "3 words"]:
    """DC, CC and BC, normalised as networkx does. For a word in a tree of m of the n words:

    DC = degree / (n - 1);  CC = (m - 1)^2 / ((n - 1) * sum of distances);
    BC = 2 * (pairs whose path runs through it) / ((n - 1) * (n - 2)).
    """
    count = len(heads)
    children: list[list[int]] = [[] for _ in heads]
    order: list[int] = []
    for word, head in enumerate(heads):
        (order if head in (word, OUTSIDE) else children[head]).append(word)
    roots = len(order)
    for word in order:
        order += children[word]  # It grows until every word is in it, each after its head.
    below, distances = [1] * count, [0] * count
    for word in reversed(order[roots:]):
        below[heads[word]] += below[word]
        distances[heads[word]] += distances[word] + below[word]
    whole, degree = list(below), [len(each) for each in children]
    for word in order[roots:]:
        whole[word] = whole[heads[word]]
        distances[word] = distances[heads[word]] + whole[word] - 2 * below[word]
        degree[word] += 1
    others = np.array(whole) - 1
    branches = [
        sum(below[child] ** 2 for child in children[word]) + (whole[word] - below[word]) ** 2 for word in range(count)
    ]
    closeness = others**2 / np.maximum(distances, 1)
    return np.stack([degree, closeness, (others**2 - branches) / max(count - 2, 1)]) / max(count - 1, 1)
