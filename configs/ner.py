"""Named entities in your own files: cfie --config ner --config.data.train=train.conll"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.variants import TAGGING


def get_config() -> ConfigDict:
    config = load_config()
    config.task = "ner"
    return config


VARIANTS = TAGGING
