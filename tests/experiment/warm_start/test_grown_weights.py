"""A grown vocabulary loses nothing, and carried weights give the old labels the logits that they had."""

import dataclasses

import jax
import numpy as np
import pytest

from cfie_jax import CfieError
from cfie_jax.batching.batches import make_batch, shape_for
from cfie_jax.batching.label_names import label_features
from cfie_jax.corpus.records import Relation, from_tokens
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.warm_start.grown_weights import carried
from cfie_jax.experiment.warm_start.starting import vocabulary_for
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.geometry import Placed
from cfie_jax.model.paths import tree_of
from cfie_jax.model.span_graph import span_context, span_outcome
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import LINK_NAMES, NAMES
from cfie_jax.tasks import task_of
from tests.builders import random_model, random_vectors, relation_config, relation_records, tiny_config

OLD = relation_records([7] * 12)
COLUMNS = {"pos": ["A"] * 3, "entity_tags": ["B"] * 3, "deprels": ["0"] * 3, "heads": [0] * 3}
NEW = [
    from_tokens(
        "n", ["Zed", "#", "#"], [(0, 1, "ORG.x"), (1, 2, "A.x")], relations=[Relation((0, 1), "aids")], **COLUMNS
    )
] * 2
"""All its values sort before or between the old ones, so every table must be renumbered."""
NAMED = {"data__vectors": "auto", "model__label_names": True, "model__label_parts": True}


def grow(config, new=NEW):
    """The old architecture and weights, and the same after growing."""
    old, weights, _ = random_model(config, OLD)
    start = Model(config, old.vocabulary, None, None, (), ())
    vocabulary = vocabulary_for(Corpus({"train": new}, None, None, {}, start=start), config)
    old_names, names = (
        dict(zip((NAMES, LINK_NAMES), label_features(each, config.model, random_vectors(), {}), strict=False))
        for each in (old.vocabulary, vocabulary)
    )
    after = carried(weights | old_names, old.vocabulary, vocabulary, config.model, names)
    return (old, weights | old_names), (dataclasses.replace(old, vocabulary=vocabulary), after)


def logits_by_label(config, architecture, weights):
    vocabulary = architecture.vocabulary
    corpus, rows = task_of(config, vocabulary, random_vectors()).encode(OLD[:2]), np.arange(2)

    def forward(weights, batch):
        model, tree, noise = architecture.bind(weights), tree_of(batch), Noise(None)
        s, h = model.factual(batch, jax.numpy.asarray(corpus.lexicon.vectors), noise)
        if model.spans is None:
            return model.logits(s, h, batch, noise)[0], None
        proposed, spans = model.spans.propose(h, tree), Placed.of(jax.numpy.array([[[0, 2], [4, 5]]] * 2), tree)
        context = span_context(model, s, proposed, spans, batch, noise)
        x, y, _ = span_outcome(model, h, proposed, spans, context, batch, noise)
        return y, model.links(h, x, spans, model.links.propose(x, spans), np.array([[[0, 1]]] * 2), tree, noise)

    y, links = jax.jit(forward)(weights, make_batch(corpus, rows, shape_for(corpus, rows[None], 8, 1)))
    by_label = np.split(np.asarray(y)[..., 1:], len(vocabulary.labels), axis=-1)
    found = {"O": np.asarray(y)[..., 0], **dict(zip(vocabulary.labels, by_label, strict=True))}
    if links is not None:
        found |= dict(zip(["none", *vocabulary.links.labels], np.moveaxis(np.asarray(links), -1, 0), strict=True))
    return found


@pytest.mark.parametrize(
    "config",
    [
        tiny_config(model__fusion="gated", model__scheme="bioes", model__input_features=("pos", "ner"), **NAMED),
        tiny_config(
            task="joint", model__edge="mlp", mask__scope="none", model__char_size=0, model__span_size=4, **NAMED
        ),
    ],
    ids=["tagger", "span model"],
)
def test_the_old_labels_keep_their_logits(config):
    before, after = (logits_by_label(config, *each) for each in grow(config))
    assert after.keys() - before.keys() == {"A.x", "ORG.x"} | ({"aids"} if config.task == "joint" else set())
    for label, logits in before.items():
        np.testing.assert_allclose(after[label], logits, atol=2e-4, rtol=1e-4)


def test_a_crf_keeps_its_transitions():
    (_, before), (architecture, after) = grow(tiny_config(model__crf=True, model__heads=("x",), mask__scope="none"))
    assert architecture.vocabulary.labels == ["A.x", "LOC", "ORG", "ORG.x", "PER"]
    old_tags = [0, 3, 4, 5, 6, 9, 10]
    np.testing.assert_array_equal(after["crf/transitions"][np.ix_(old_tags, old_tags)], before["crf/transitions"])
    assert {name: each.shape for name, each in after.items()} == {
        name: each.shape for name, each in architecture.shapes().items()
    }


def test_relations_keep_their_negative_label_and_gain_the_words_of_new_types():
    (old, _), (new, _) = grow(relation_config(model__arguments="typed", data__pairs="listed"))
    assert new.vocabulary.negative == "no_relation" and new.vocabulary.labels == ["aids", "holds", "knows"]
    assert new.vocabulary.mentions == [2, *old.vocabulary.mentions]
    tuned = task_of(relation_config(model__arguments="typed"), new.vocabulary).encode(NEW).lexicon.tuned
    assert len(tuned) == 3 and (tuned > len(old.vocabulary.words)).all()

    other = [*NEW, dataclasses.replace(NEW[0], relations=[Relation((0, 1), "NA")])]
    with pytest.raises(CfieError, match=r"data\.negative_label=no_relation"):
        grow(relation_config(data__pairs="listed"), other)


def test_links_keep_their_types_and_an_old_trigger_stays_one():
    config = tiny_config(task="events", mask__scope="none", model__edge="mlp")
    new = [
        dataclasses.replace(NEW[0], spans=[NEW[0].spans[0], dataclasses.replace(NEW[0].spans[1], label="PER")]),
        *NEW,
    ]
    old, grown = (architecture.vocabulary for architecture, _ in grow(config, new))

    def signatures(known):
        return {(known.links.labels[link], known.labels[a], known.labels[b]) for link, a, b in known.links.signatures}

    assert signatures(grown) == signatures(old) | {("aids", "ORG.x", "A.x"), ("aids", "ORG.x", "PER")}
    assert grown.of_spans().labels == sorted([*old.of_spans().labels, "ORG.x"]) and "A.x" in grown.labels
