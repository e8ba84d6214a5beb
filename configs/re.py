"""Relations in your own files.

cfie --config re --config.data.train=export.json          the recipe best, which tunes an encoder
cfie --config re:light --config.data.train=export.json    CFIE's own classifier, which needs no encoder
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.config.relation_variants import RELATION_SYSTEMS, for_relations
from cfie_jax.config.variants import LIGHT, for_own_files


def get_config() -> ConfigDict:
    config = for_own_files(for_relations(load_config()))
    config.model.update(input_features=("ner", "role"), input_dropout=0.3)
    config.train.update(epochs=30, batch_size=32, patience=8)
    return config


VARIANTS = {"light": LIGHT}
RECIPES = ("best", "light", *RELATION_SYSTEMS)
