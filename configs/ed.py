"""Event triggers in your own files: cfie --config ed --config.data.train=train.jsonl"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.variants import TAGGING


def get_config() -> ConfigDict:
    config = load_config()
    config.task = "ed"
    config.model.heads = ("x", "s", "pos", "ner")
    config.rules.alpha = 1.5
    return config


VARIANTS = TAGGING
