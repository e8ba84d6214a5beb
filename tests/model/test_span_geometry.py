"""The span model's features against their definitions, and its ranking on logits that are written by hand."""

from functools import partial

import jax
import numpy as np

from cfie_jax.corpus.records import from_relations
from cfie_jax.effects import Logits
from cfie_jax.inference.decoding.ranking import rank
from cfie_jax.model import geometry
from cfie_jax.model.paths import Tree
from cfie_jax.tasks import learn_vocabulary
from tests.builders import random_tree
from tests.linked import span_config


def test_shapes_and_head_words_follow_the_tree():
    rng, length, width = np.random.default_rng(0), 9, 4
    heads = np.array([random_tree(rng, length), [*random_tree(rng, 6), 6, 7, 8], [0, *range(length - 1)]])
    tree, lengths = Tree(np.array([9, 6, 9]), heads, heads), (9, 6, 9)
    spans = [(start, end) for start in range(length) for end in range(start + 1, min(start + width, length) + 1)]
    shapes, placed = jax.jit(
        lambda tree: (geometry.span_shapes(tree, width), geometry.Placed.of(np.array([spans] * 3), tree))
    )(tree)
    shapes, placed = jax.device_get((shapes, placed))
    for row, parents in enumerate(heads.tolist()):

        def chain(word, parents=parents):
            return [word] if parents[word] == word else [word, *chain(parents[word])]

        for number, (start, end) in enumerate(spans):
            inside = range(start, end)
            leaving = sum(parents[word] not in inside or parents[word] == word for word in inside)
            entering = sum(parents[word] in inside for word in range(length) if word not in inside)
            assert end > lengths[row] or shapes[row, start, end - start - 1] == 4 * min(leaving - 1, 2) + min(
                entering, 3
            )
            head = min(inside, key=lambda word: len(chain(word)))
            assert placed.head[row, number].argmax() == head
            assert set(np.flatnonzero(placed.above[row, number])) == set(chain(head))


def test_a_trigger_of_two_events_has_their_shared_argument_under_both():
    links = [(((0, 1, event), (2, 3, "Protein")), "Theme") for event in ("Express", "Regulate")]
    record = from_relations("1", list("abc"), links, [(0, 1, "Other")])
    vocabulary = learn_vocabulary([record], span_config("events"))
    assert vocabulary.labels == ["Express", "Other", "Regulate", "Protein"]
    logits = Logits(np.float32([[[0, 4, 3, 2, -9], [0, -9, -9, -9, 5]]])), Logits(np.float32([[[0, 6]]]))
    kept = np.array([[[0, 1], [2, 3]]]), np.array([[[0, 1]]])
    _, linked = jax.device_get(jax.jit(partial(rank, ["plain"], vocabulary))(0, np.zeros(4, np.float32), logits, *kept))
    assert linked.types[linked.margins > 0].tolist() == [[0, 3], [2, 3]]
    assert linked.type_margins[linked.margins > 0][:, 0].tolist() == [4, 2]


def test_ranking_keeps_to_the_types_and_the_overlaps_that_training_had():
    per, org, loc = (0, 1, "PER"), (2, 5, "ORG"), (4, 5, "LOC")
    links = [((per, org), "works_for"), ((per, org), "owns"), ((org, loc), "in")]
    vocabulary = learn_vocabulary([from_relations("1", list("abcdef"), links)], span_config("joint"))
    assert (vocabulary.labels, vocabulary.links.labels) == (["LOC", "ORG", "PER"], ["in", "owns", "works_for"])
    # A person; a firm; a place within it; a weaker firm that crosses the first; one that lies within it; no span.
    spans = np.array([[[0, 1], [2, 5], [4, 5], [1, 3], [2, 4], [0, 0]]])
    of_spans = np.array(
        [[[0, -9, -9, 5], [0, -9, 4, -9], [0, 3, -9, -9], [0, -9, 2, -9], [0, -9, 1, -9], [0, 9, 9, 9]]]
    )
    pairs = np.array([[[0, 1], [0, 2], [1, 2], [0, 4], [0, 3], [-1, -1]]])
    of_links = np.broadcast_to(np.float32([0, 9, 2, 3]), (1, 6, 4))
    logits = Logits(of_spans.astype(np.float32)), Logits(of_links)
    found = jax.jit(partial(rank, ["plain"], vocabulary))(0, np.zeros(4, np.float32), logits, spans, pairs)
    ranked, linked = jax.device_get(found)
    assert ranked.margins[0, :, 0].tolist() == [5, 4, 3, -np.inf, 1, -np.inf]
    kept = [labels[margins > 0].tolist() for labels, margins in zip(linked.labels[0], linked.margins[0], strict=True)]
    assert kept == [[2, 1], [], [0], [], [], []]
    assert linked.types[0, 0, 0].tolist() == [2, 1] and linked.type_margins[0, 0, 0].tolist() == [5, 4]
