"""Relations in your own files.

cfie --config re --config.data.train=export.json          the recipe best, on a frozen BERT
cfie --config re:light --config.data.train=export.json    CFIE's own classifier, which needs no encoder

Both also train on generated examples. `--config.coco.generators=` turns that off.
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.config.relation_variants import GENERATING, RELATION_SYSTEMS, for_relations
from cfie_jax.config.variants import LIGHT, changing, for_own_files


def get_config() -> ConfigDict:
    config = for_own_files(for_relations(load_config()))
    config.model.update(input_features=("ner", "role"), input_dropout=0.3)
    config.train.update(epochs=30, batch_size=32, patience=8)
    return config


def _generating(config: ConfigDict) -> None:
    if not config.coco.generators:
        GENERATING["recombine"](config)


VARIANTS = {"best": changing(RELATION_SYSTEMS["best"], _generating), "light": changing(LIGHT, _generating)}
RECIPES = ("best", "light", *RELATION_SYSTEMS)
