import itertools

import jax
import numpy as np
import pytest

from cfie_jax.corpus.records import GRAPH, from_tokens
from cfie_jax.evaluation.attachment import parse_scores
from cfie_jax.inference.decoding.trees import best_trees
from cfie_jax.syntax.trees import repair
from tests.builders import random_tree


@pytest.mark.parametrize("width", [1, 2, 7, 16, 33])
def test_any_scores_give_one_valid_tree_whatever_the_padding(width):
    rng = np.random.default_rng(width)
    arcs, lengths = rng.normal(0, 3, (300, width, width)), rng.integers(width + 1, size=300)
    arcs[100:] += arcs[100:].mT  # Pairs of words that choose each other make many cycles.
    arcs[-5:] = 0
    real = np.arange(width) < lengths[:, None]
    heads = np.asarray(jax.jit(best_trees)(np.where(real[:, None], arcs, -1e9), real))
    for own, length in zip(heads.tolist(), lengths, strict=True):
        assert repair(own[:length]) == own[:length] and own[length:] == list(range(length, width))


def test_best_heads_that_are_a_tree_are_kept_even_if_arcs_cross():
    trees = np.array([random_tree(np.random.default_rng(seed), 12) for seed in range(50)])
    assert (best_trees(5 * np.eye(12)[trees], np.ones((50, 12), bool)) == trees).all()


def test_cycles_are_mostly_mended_as_the_best_tree_would_be():
    trees = np.array([heads for heads in itertools.product(range(5), repeat=5) if repair(heads) == list(heads)])
    rng = np.random.default_rng(0)
    arcs = jax.nn.log_softmax(4 * np.eye(5)[rng.choice(trees, 500)] + rng.normal(0, 1.5, (500, 5, 5)))
    best = trees[np.asarray(arcs)[:, np.arange(5), trees].sum(-1).argmax(-1)]
    found, greedy = np.asarray(best_trees(arcs, np.ones((500, 5), bool))), np.asarray(arcs).argmax(-1)
    assert (found == best).all(-1).mean() > 0.9 > (greedy == best).all(-1).mean()


def test_attachment_and_edge_scores():
    gold = from_tokens(
        "1", ["a", "b", "c", "d"], heads=[1, 1, 1, 2], deprels=list("wxyz"), extra={GRAPH: [[1, 0], [2, 3]]}
    )
    found = from_tokens(
        "1", gold.tokens, heads=[1, 1, 1, 1], deprels=list("wxzz"), pos=list("NNNN"), extra={GRAPH: [[0, 1]]}
    )
    expected = {"uas": 75, "las": 50, "edge_precision": 100, "edge_recall": 50, "edge_f1": 200 / 3, "words": 4}
    assert parse_scores([gold], [found]) == pytest.approx(expected)
