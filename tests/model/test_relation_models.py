"""The relation models against their equations, and their paths against a search of the tree."""

import dataclasses

import jax
import numpy as np
import pytest
import torch
import transformers

from cfie_jax.corpus.records import from_relations
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.inference.runner import Runner
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.model import paths
from cfie_jax.model.weights import BERT
from cfie_jax.pretrained.encoders import open_pretrained
from tests import slow_relations
from tests.builders import in_corpus_order, random_model, random_tree, random_vectors, relation_config, relation_records

WANTED = ("y", "y_zero", "y_alone", "y_star", "x_star")
PALSTM = {
    "model__edge": "none",
    "model__readout": "attention",
    "model__readout_layers": 0,
    "model__bidirectional": False,
}


@pytest.mark.parametrize("prune", [None, 0, 1, 3])
def test_paths_and_pruning_equal_a_search_on_random_trees_chains_and_forests(prune):
    rng, width = np.random.default_rng(0), 33
    trees = [random_tree(rng, length) for length in rng.integers(4, width + 1, 200)] + [[0, *range(32)]] * 20
    for heads in trees[:60]:
        leaf = min(set(range(len(heads))) - set(heads))
        heads[leaf] = -1
    starts = np.array([rng.integers(len(heads) - 1, size=3) for heads in trees])
    arguments = np.stack([starts, starts + rng.integers(1, 3, starts.shape)], -1)
    padded = [[heads[at] if at < len(heads) and heads[at] >= 0 else at for at in range(width)] for heads in trees]
    tree = paths.Tree(np.array([len(heads) for heads in trees]), np.array(padded), None, arguments)
    for heads, ranges, kept in zip(
        trees, arguments, np.asarray(jax.jit(paths.kept_words, static_argnums=1)(tree, prune)), strict=True
    ):
        words = {word for start, end in ranges for word in range(start, end)}
        assert set(np.flatnonzero(kept)) == slow_relations.kept_words(heads, words, prune)


@pytest.mark.parametrize(
    ("arity", "changes", "more"),
    [
        (2, {"model__edge_layers": 2}, ["y_without"]),
        (3, {"model__prune": 1, "model__input_features": ("pos", "ner", "role"), "mask__site": "edge"}, []),
        (3, {"model__edge": "aggcn", "model__readout_layers": 1}, []),
        (
            2,
            {"model__encoder": "words", "model__edge": "aggcn", "model__aggcn_sublayers": (3,), "mask__scope": "null"},
            [],
        ),
        (3, {"model__readout": "between", "mask__site": "edge"}, []),
        (3, PALSTM | {"model__encoder_layers": 2, "mask__scope": "token"}, []),
        (2, PALSTM | {"mask__scope": "context"}, []),
    ],
)
def test_every_backbone_and_its_counterfactual_equal_their_equations(arity, changes, more):
    config, records = relation_config(**changes), relation_records([5, 9, 6, 8, 7, 9, 6, 5, 8, 9, 7], arity=arity)
    architecture, weights, sentences = random_model(config, records)
    runner, wanted = Runner(architecture, config.mask, (12,), 6, make_mesh()), [*WANTED, *more]
    actual = in_corpus_order(runner.blocks(weights, sentences, wanted), wanted)
    slow = slow_relations.SlowRelations(config, architecture.vocabulary, weights, random_vectors())
    expected = [slow.pair_logits(record) for record in records]
    for name in wanted:
        np.testing.assert_allclose(actual[name], [pair[name] for pair in expected], atol=1e-3, rtol=1e-4, err_msg=name)
    assert np.abs(actual["y"] - actual["y_star"]).max() > 1e-3


def test_rbert_reads_cls_and_the_means_of_the_marked_arguments_as_transformers_encodes_them(tiny_bert):
    changes = {
        "model__encoder": "bert",
        "model__bert": str(tiny_bert),
        "model__edge": "none",
        "model__readout_layers": 0,
    }
    config = relation_config(**changes, model__arguments="marked", model__readout="means")
    record = from_relations("1", ["a", "b", "c", "d"], [([(3, 4, "X"), (0, 2, "X")], "r")])
    record = dataclasses.replace(record, heads=[0, 0, 0, 0], pos=["N"] * 4)
    architecture, weights, sentences = random_model(config, [record])
    encoder = open_pretrained(str(tiny_bert))
    weights |= {BERT + name: weight for name, weight in read_bert(encoder, encoder.spec.layers).items()}
    (block,) = Runner(architecture, config.mask, (16,), 4, make_mesh()).blocks(weights, sentences, ["features"])

    split = encoder.split(["#", "a", "b", "#", "c", "$", "d", "$"])
    ids = [encoder.spec.cls, *(piece for word in split for piece in word), encoder.spec.sep]
    with torch.no_grad():
        states = (
            transformers.AutoModel.from_pretrained(tiny_bert).eval()(torch.tensor([ids])).last_hidden_state[0].numpy()
        )
    words = np.array([part.mean(0) for part in np.split(states[1:-1], np.cumsum([len(word) for word in split])[:-1])])
    parts = [("start", states[0]), ("argument", words[5:].mean(0)), ("argument", words[:4].mean(0))]
    expected = [np.tanh(x) @ weights[f"readout/{name}/kernel"] + weights[f"readout/{name}/bias"] for name, x in parts]
    np.testing.assert_allclose(block.logits.features[0], np.concatenate(expected), atol=1e-4)
