"""SemEval-2010 Task 8, with its 19 directed labels and its official scorer. Dev is held out of train.

cfie --config semeval:cgcn      or palstm, aggcn, rbert; with no variant, CFIE
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.relation_variants import RELATIONS, for_relations


def get_config() -> ConfigDict:
    config = for_relations(load_config())
    config.data.update(source="semeval2010/official", negative_label="Other")
    config.rules.metric = "micro_f1"
    config.score.update(few=100, many=500)
    return config


VARIANTS = RELATIONS
