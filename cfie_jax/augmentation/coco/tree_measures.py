"""How SynCo and Syn-TED compare trees: by their words' centralities, or by the edit distance."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from cfie_jax.syntax.trees import top_down


def centralities(heads: Sequence[int]) -> Float[np.ndarray, "3 words"]:
    """Returns each word's degree (DC), closeness (CC) and betweenness (BC), normalised as networkx does.

    For a word in a tree of m of the n words:  DC = degree / (n - 1);  CC = (m - 1)^2 / ((n - 1) * sum of distances);
    BC = 2 * (pairs whose path runs through it) / ((n - 1) * (n - 2)).
    """
    count = len(heads)
    order, children = top_down(heads)
    dependents = [word for word in order if heads[word] != word]
    subtree_size, distances = [1] * count, [0] * count
    for word in reversed(dependents):
        subtree_size[heads[word]] += subtree_size[word]
        distances[heads[word]] += distances[word] + subtree_size[word]
    tree_size, degree = list(subtree_size), list(map(len, children))
    for word in dependents:
        tree_size[word] = tree_size[heads[word]]
        distances[word] = distances[heads[word]] + tree_size[word] - 2 * subtree_size[word]
        degree[word] += 1
    others = np.array(tree_size) - 1
    pairs_in_one_branch = [
        sum(subtree_size[child] ** 2 for child in children[word]) + (tree_size[word] - subtree_size[word]) ** 2
        for word in range(count)
    ]
    closeness = others**2 / np.maximum(distances, 1)
    return np.stack([degree, closeness, (others**2 - pairs_in_one_branch) / max(count - 2, 1)]) / max(count - 1, 1)


MAX_NODES = 150
"""The time grows faster than the product of the sizes, so a larger tree is cut to the nodes nearest its root."""


def tree_distance(heads_a: Sequence[int], tags_a: Sequence[str], heads_b: Sequence[int], tags_b: Sequence[str]) -> int:
    """Returns the fewest insertions, deletions and relabellings that turn one tree into the other."""
    (names_a, left_a), (names_b, left_b) = _postorder(heads_a, tags_a), _postorder(heads_b, tags_b)
    if not names_a or not names_b:
        return len(names_a) + len(names_b)
    trees = [[0] * len(names_b) for _ in names_a]
    key_roots_b = _key_roots(left_b)
    for a in _key_roots(left_a):
        for b in key_roots_b:
            first_a, first_b = left_a[a], left_b[b]
            forests = [list(range(b - first_b + 2))]
            for i in range(first_a, a + 1):
                above, row = forests[-1], [len(forests)]
                for j in range(first_b, b + 1):
                    cost = 1 + min(above[j - first_b + 1], row[-1])
                    if left_a[i] == first_a and left_b[j] == first_b:
                        cost = trees[i][j] = min(cost, above[j - first_b] + (names_a[i] != names_b[j]))
                    else:
                        cost = min(cost, forests[left_a[i] - first_a][left_b[j] - first_b] + trees[i][j])
                    row.append(cost)
                forests.append(row)
    return trees[-1][-1]


def _postorder(heads: Sequence[int], labels: Sequence[str]) -> tuple[list[str], list[int]]:
    """Returns each node's label and the index of its leftmost leaf, in postorder, for the words in the tree."""
    by_depth, children = top_down(heads)
    kept = set(by_depth[:MAX_NODES])
    names: list[str] = []
    leftmost: list[int] = []

    def visit(word: int) -> None:
        first = len(names)
        for child in filter(kept.__contains__, children[word]):
            visit(child)
        names.append(labels[word])
        leftmost.append(first)

    if by_depth:
        visit(by_depth[0])
    return names, leftmost


def _key_roots(leftmost: Sequence[int]) -> list[int]:
    return sorted({leaf: node for node, leaf in enumerate(leftmost)}.values())
