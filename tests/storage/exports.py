"""Untrained models on a tiny spaCy pipeline whose every component reads its word vectors."""

import dataclasses

import numpy as np
import spacy
from etils import epath
from spacy.training import Example
from spacy.vectors import Vectors

from cfie_jax.effects import Rule
from cfie_jax.model.trained import Model
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.pretrained.vectors import load_vectors
from cfie_jax.storage.model_folder import save_model
from cfie_jax.syntax.pipelines import pipeline_key
from cfie_jax.tasks import learn_vocabulary
from tests.builders import FILLERS, random_records, relation_records, tiny_config

TEXT = "near Ada by the old Sorn. Then Bo Lind of Acme, a stranger, left the x."
TREE_FREE = {"model__edge": "mlp", "model__heads": ("x", "s"), "mask__scope": "token"}


def write_pipeline(folder):
    rng, nlp, words = np.random.default_rng(0), spacy.blank("en"), [*FILLERS, "Ada", "Sorn", "Acme", "."]
    table = rng.normal(size=(len(words), 64)).round(1).astype(np.float32)
    nlp.vocab.vectors = Vectors(data=table, keys=[nlp.vocab.strings.add(word) for word in words])
    encoder = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 8, "depth": 1, "embed_size": 64, "window_size": 1}
    encoder |= {"subword_features": False, "maxout_pieces": 2, "pretrained_vectors": True}
    for name in ("tagger", "parser", "senter", "ner"):
        settings = {"min_action_freq": 1} if name == "parser" else {}
        nlp.add_pipe(name, config=settings | {"model": {"tok2vec": encoder}})
    gold = {"tags": ["N", "V"], "heads": [1, 1], "deps": ["a", "ROOT"], "entities": ["U-E", "O"]}
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc("Ada left"), gold)])
    for node in (node for _, component in nlp.pipeline for node in component.model.walk()):
        for name in filter(node.has_param, node.param_names):
            node.set_param(name, rng.normal(size=node.get_param(name).shape).astype(np.float32))
    nlp.disable_pipe("senter")
    nlp.meta["license"] = "CC0"
    nlp.to_disk(folder)
    return folder


def untrained(pipeline, rules=("plain", "cfie"), **changes):
    config = tiny_config(**{"data__trees": "spacy", "data__vectors": "spacy", "model__char_size": 0} | changes)
    config = dataclasses.replace(config, data=dataclasses.replace(config.data, spacy_model=str(pipeline)))
    records = (random_records if config.task in ("ner", "ed") else relation_records)([8] * 30)
    encoder = open_pretrained(config.model.bert) if config.model.encoder == "bert" else None
    vocabulary, parsers = learn_vocabulary(records, config), [pipeline_key(str(pipeline))]
    tuned = {name: Rule(name) for name in rules}
    return Model(config, vocabulary, load_vectors(config.data), encoder, [32], parsers, rules=tuned)


def saved(model, run):
    """Gives the model random weights, and writes it into a run folder."""
    rng, shapes = np.random.default_rng(1), model.architecture().shapes()
    weights = {name: rng.normal(0, 0.4, each.shape).astype(np.float32) for name, each in shapes.items()}
    save_model(dataclasses.replace(model, weights=weights), epath.Path(run / "model"))
    return run
