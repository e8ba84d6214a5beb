"""Entities and their relations in your own files, in one model.

cfie --config joint --config.data.train=export.json          the recipe best, which tunes an encoder
cfie --config joint:light --config.data.train=export.json    on word vectors, with no encoder
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.config.variants import OWN_FILES, for_own_files
from cfie_jax.config.variants import RECIPES as RECIPES


def get_config() -> ConfigDict:
    config = for_own_files(load_config())
    config.task = "joint"
    return config


VARIANTS = OWN_FILES
