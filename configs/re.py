"""Relations in your own files.

cfie --config re --config.data.train=train.jsonl
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.relation_variants import RELATIONS, for_relations


def get_config() -> ConfigDict:
    config = for_relations(load_config())
    config.model.update(input_features=("ner", "role"), input_dropout=0.3)
    config.train.update(epochs=30, batch_size=32, patience=8)
    return config


VARIANTS = RELATIONS
