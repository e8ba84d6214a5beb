"""Named entities in your own files: cfie --config ner --config.data.train=train.conll"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.config_files import paper_form


def get_config() -> ConfigDict:
    config = load_config()
    config.task = "ner"
    return config


VARIANTS = {"paper": paper_form}
