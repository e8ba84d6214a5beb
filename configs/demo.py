"""A small tagger on a small corpus, to see the whole system run: cfie --config demo

The corpus is model-written from templates, and ships parsed. Its scores say nothing about the method.
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.config.variants import TAGGING, changing


def get_config() -> ConfigDict:
    config = load_config()
    config.task = "ed"
    config.data.update(source="demo", trees="file", spacy_model="en_core_web_sm", vectors="none")
    config.model.update(word_size=64, char_size=24, char_hidden_size=48, feature_size=16)
    config.model.update(edge_size=48, heads=("x", "s", "pos", "ner"))
    config.train.update(epochs=16, learning_rate=1e-2, patience=0)
    config.score.update(few=10, many=80)
    return config


_with_vectors = changing(data={"spacy_model": "en_core_web_lg", "vectors": "spacy"})
VARIANTS = {name: changing(TAGGING[name], _with_vectors) for name in ("best", "fast")}
