"""The model that every relation config starts from, and the standard variants of the task re."""

from typing import get_args

from ml_collections import ConfigDict

from cfie_jax.config.coco_schema import RECOMBINING, GeneratorName
from cfie_jax.config.variants import (
    LEARNT_TREES,
    SYSTEMS,
    changing,
    comparing,
    rebalancing_variants,
    rule_variants,
    small_encoder,
)
from cfie_jax.support.messages import CfieError


def for_relations(config: ConfigDict) -> ConfigDict:
    """Returns the config as CFIE for relations: a BiLSTM, two GCN layers, max pooling, and the path masked."""
    config.task = "re"
    config.model.update(
        char_size=0,
        encoder="bilstm",
        edge="gcn",
        edge_layers=2,
        heads=("x", "s", "pos", "ner"),
        input_dropout=0.5,
        hidden_dropout=0.5,
    )
    config.mask.update(scope="path", site="input")
    config.train.update(epochs=15, batch_size=50, buckets=4, learning_rate=2e-3, patience=0, pooling_penalty=0.003)
    return config


def _backbone(config: ConfigDict) -> None:
    """Makes CFIE a plain classifier with one head. POS and NER become inputs, and the tuned offset stays."""
    tags = [name for name in config.model.heads if name in ("pos", "ner")]
    config.model.update(heads=("x",), input_features=tuple(dict.fromkeys([*tags, *config.model.input_features])))
    config.train.branch_weight = 0.0
    config.mask.scope = "none"
    config.rules.rule = "offset_only"


_BY_RULE = rule_variants("re")
_cgcn = changing(_backbone, model={"prune": 1})
_aggcn_edge = changing(
    model={
        "encoder_size": 300,
        "edge": "aggcn",
        "edge_size": 360,
        "edge_dropout": 0.3,
        "readout_size": 360,
        "readout_layers": 1,
    },
    train={"learning_rate": 1e-3, "pooling_penalty": 0.002},
)
_tuned_bert = changing(
    model={"encoder": "bert", "bert": "google-bert/bert-base-uncased", "input_features": (), "hidden_dropout": 0.1},
    train={
        "epochs": 5,
        "batch_size": 16,
        "learning_rate": 2e-4,
        "bert_learning_rate": 3e-5,
        "warmup_steps": 200,
        "clip": 1.0,
        "pooling_penalty": 0.0,
    },
)
_best = changing(
    SYSTEMS["frozen"],
    model={
        "bert": "google-bert/bert-base-uncased",
        "input_features": ("ner", "role"),
        "edge": "mlp",
        "edge_layers": 1,
        "edge_size": 256,
        "edge_dropout": 0.0,
        "readout": "between",
        "readout_size": 256,
        "readout_layers": 1,
        "input_dropout": 0.3,
        "hidden_dropout": 0.3,
    },
    mask={"site": "edge"},
    train={
        "epochs": 8,
        "batch_size": 32,
        "learning_rate": 1e-3,
        "patience": 0,
        "pooling_penalty": 0.0,
        "cross_fit": 3,
        "tune_encoder": "auto",
    },
)

RELATION_SYSTEMS = {
    "palstm": changing(
        _backbone,
        model={
            "encoder_layers": 2,
            "bidirectional": False,
            "edge": "none",
            "readout": "attention",
            "readout_layers": 0,
        },
        train={"learning_rate": 3e-3, "pooling_penalty": 0.0},
    ),
    "cgcn": _cgcn,
    "aggcn": changing(_backbone, _aggcn_edge),
    "rbert": changing(
        _backbone, _tuned_bert, model={"arguments": "marked", "edge": "none", "readout": "means", "readout_layers": 0}
    ),
    **rebalancing_variants(_cgcn),
    **{name: _BY_RULE[name] for name in ("tde", "x_only", "released", "cfie")},
    "less_names": changing(
        mask={"scope": "context", "site": "input"},
        rules={"rule": "cfie", "alpha": 1.0, "alphas": (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25, 0.0)},
    ),
    "cfie_aggcn": changing(_BY_RULE["cfie"], _aggcn_edge),
    "cfie_bert": changing(_BY_RULE["cfie"], _tuned_bert),
    "frozen": SYSTEMS["frozen"],
    "best": _best,
    "fast": changing(_best, small_encoder),
}

_TABLE = "cgcn focal crt tau_norm lws logit_adjusted tde x_only released cfie"

_coco = changing(coco={"generators": ("synco", "semco")})
_GENERATORS = ("synco", "semco", "syn_ted", "sem_ba", "cosy", "rm_rep_ct")
_BACKBONE = "backbone: coco.generators="
_THRESHOLDS: dict[str, dict[str, tuple[float, ...]]] = {
    "synco": {"tdt": (0.2, 0.1, 0.4), "fst": (0.5, 0.85)},
    "semco": {"sst": (0.6, 0.4, 0.8)},
}


def _duplicates(config: ConfigDict) -> None:
    """Makes the control for the generators that an earlier variant chose."""
    if not config.coco.generators:
        raise CfieError("duplicates is the control for a generator, which comes first, as in coco,duplicates.")
    config.coco.duplicate = True


GENERATING = {name: changing(coco={"generators": (name,)}) for name in get_args(GeneratorName)} | {
    "recombine": changing(coco={"generators": RECOMBINING}),
    "coco": _coco,
    "coco_tail": changing(_coco, coco={"nearest": True, "rarity": 1.0, "check": "donor"}),
    "duplicates": _duplicates,
    "coco_table": comparing(_BACKBONE, "coco", "duplicates: coco duplicates", "coco_tail", seeds=3),
    "coco_ablations": comparing(_BACKBONE, "coco", "coco coco.check=donor", *_GENERATORS),
    "coco_thresholds": changing(
        comparing(
            _BACKBONE,
            *(
                f"{generator} coco.{key}={value}"
                for generator, grids in _THRESHOLDS.items()
                for key, values in grids.items()
                for value in values
            ),
        ),
        score={"test": False},
    ),
}
"""The variants that add generated examples. Name them after a system, as in `semeval:palstm,coco`."""

RELATIONS = LEARNT_TREES | RELATION_SYSTEMS | GENERATING | {"table": comparing(*_TABLE.split(), seeds=3)}
