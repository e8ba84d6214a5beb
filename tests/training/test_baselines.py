"""The CRF, the losses, the second stages and the labels' names, each against its definition."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx

from cfie_jax import CfieError
from cfie_jax.batching.label_names import label_features, name_vectors, part_vectors, read_descriptions
from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config.schema import ModelConfig, TrainConfig
from cfie_jax.inference.decoding.numpy_viterbi import Decoder
from cfie_jax.layers.crf import CRF
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.training import losses
from cfie_jax.training.second_stage import Head, balanced_probabilities, retrained, tau_normalised
from tests.inference.decoding.test_viterbi import valid_sequences

TAGS = TagSet(["a", "b"], "bio")


@pytest.mark.parametrize("scheme", ["bio", "bioes"])
def test_the_crf_equals_a_sum_and_a_search_over_all_valid_sequences(scheme):
    rng, tags, lengths = np.random.default_rng(0), TagSet(["a", "b"], scheme), np.array([4, 1, 3, 0, 4, 2])
    crf, emissions = CRF(tags), rng.normal(size=(len(lengths), 4, tags.size)).astype(np.float32)
    for weight in (crf.transitions, crf.start, crf.end):
        weight[...] = rng.normal(size=weight.shape).astype(np.float32)
    transitions, start, end = (np.asarray(each[...]) for each in (crf.transitions, crf.start, crf.end))
    gold, expected = np.zeros((len(lengths), 4), int), np.zeros(len(lengths))
    marginals = np.asarray(crf.max_marginals(emissions, lengths))
    for row, length in ((row, length) for row, length in enumerate(lengths) if length):
        sequences, spans = zip(*valid_sequences(scheme, length), strict=True)
        t = np.array(sequences)
        scores = emissions[row, np.arange(length), t].sum(1) + transitions[t[:, :-1], t[:, 1:]].sum(1)
        scores += start[t[:, 0]] + end[t[:, -1]]
        chosen = rng.integers(len(t))
        gold[row, :length], expected[row] = t[chosen], np.logaddexp.reduce(scores) - scores[chosen]
        decoded = Decoder(marginals[row, :length], np.array([length]), tags).spans()
        assert list(map(tuple, decoded)) == spans[scores.argmax()]
    np.testing.assert_allclose(crf.loss(emissions, gold, lengths), expected, atol=1e-4)
    gradients = nnx.grad(lambda crf, x: crf.loss(x, gold, lengths).sum(), argnums=(0, 1))(crf, 50 * emissions)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_focal_loss_and_balanced_softmax_equal_their_formulas():
    probabilities, gold, prior = np.array([[0.7, 0.2, 0.1]] * 2), np.array([0, 2]), np.array([1, 1, 0.1])
    logits, own = np.log(probabilities) + 3, probabilities[[0, 1], gold]
    np.testing.assert_allclose(losses.focal(logits, gold, 2), -((1 - own) ** 2) * np.log(own), rtol=1e-4)
    np.testing.assert_allclose(losses.focal(logits, gold, 0), losses.cross_entropy(logits, gold))
    expected = -np.log(own * prior[gold] / (probabilities @ prior))
    np.testing.assert_allclose(losses.balanced_softmax(logits, gold, np.log(prior)), expected, rtol=1e-4)
    assert np.isfinite(jax.grad(losses.focal)(np.float32([99, 0]), np.array(0), 0.5)).all()


def test_smoothing_equals_optax():
    logits, gold = np.random.default_rng(0).normal(size=(3, 5)), np.array([0, 2, 4])
    expected = optax.softmax_cross_entropy(logits, optax.smooth_labels(np.eye(5)[gold], 0.1))
    np.testing.assert_allclose(losses.token_loss(TrainConfig(smoothing=0.1), None)(logits, gold), expected, rtol=1e-5)


def test_tau_1_gives_every_labels_tag_the_same_norm_and_leaves_o():
    head = Head(np.float32([[9, 3, 0, 1, 0], [0, 4, 1, 0, 5]]), np.ones(5, np.float32))
    assert np.linalg.norm(tau_normalised(head, 1).kernel, axis=0) == pytest.approx([9, 3, 3, 3, 3])
    assert (tau_normalised(head, 0).kernel == head.kernel).all()


def test_labels_are_drawn_equally_often_and_o_keeps_its_share():
    gold = np.repeat([0, 1, 2, 3], [60, 30, 9, 1])
    assert np.bincount((gold + 1) // 2, balanced_probabilities(gold, TAGS)) == pytest.approx([0.6, 0.2, 0.2])


@pytest.mark.parametrize("stage", ["crt", "lws"])
def test_a_second_stage_gives_an_ambiguous_word_to_the_rare_label(stage):
    """The word is 20 of the common label's 420 mentions, and all 10 of the rare one's."""
    words, gold = np.repeat([0, 1, 2, 2], [500, 400, 20, 10]), np.repeat([0, 1, 1, 3], [500, 400, 20, 10])
    head = Head(np.float32([[5, 0, 0, 0, 0], [0, 5, 0, 0, 0], [0, 5, 0, 4.3, 0]]), np.zeros(5, np.float32))
    new = retrained(stage, head, np.eye(3, dtype=np.float16)[words], gold, TAGS, 1e-2, seed=0)
    assert head.kernel.argmax(1).tolist() == [0, 1, 1] and (new.kernel + new.bias).argmax(1).tolist() == [0, 1, 3]
    assert ((new.kernel == 0) == (head.kernel == 0)).all() == (stage == "lws")


def test_tags_share_their_prefix_their_label_and_the_parts_of_its_name():
    vectors = part_vectors(TagSet(["from.city", "to.city", "to.state", "meal"], "bio"))
    overlaps = vectors @ vectors.T
    assert not overlaps[0].any()
    assert overlaps[3, 1:].tolist() == [2, 1, 4, 3, 2, 1, 1, 0]  # B-to.city with each B and I


def test_label_names_and_descriptions_become_vectors(write, caplog):
    vectors = Vectors("", "", {"hostile": 0, "encounter": 1, "town": 2, "or": 3}, np.eye(4, dtype=np.float32))
    tags = TagSet(["Hostile_or_encounter", "hostileEncounter", "GPE", "???"], "bio")
    descriptions = read_descriptions(str(write("d.json", '{"GPE": "a town", "GEP": "a slip"}')))
    outside, first, second, town, unknown = name_vectors(tags, vectors, descriptions)[::2]
    assert (first == second).all() and first[3] == 0 and town.argmax() == 2 and not (outside.any() or unknown.any())
    vocabulary = Vocabulary([], [], [], [], [], tags.labels, [1] * 4, [1] * 4)
    [features] = label_features(vocabulary, ModelConfig(label_names=True), vectors, descriptions)
    assert (features[6] == town).all() and "GEP" in caplog.text
    with pytest.raises(CfieError, match="from labels to texts"):
        read_descriptions(str(write("d.json", "[1]")))
