import dataclasses
import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from cfie_jax import CfieError, load_config
from cfie_jax.config.loading import default_workdir, resolve, shipped_configs, standard_variants
from cfie_jax.config.relation_variants import RELATION_SYSTEMS
from cfie_jax.config.schema import Config, freeze
from cfie_jax.config.variants import SYSTEMS
from cfie_jax.experiment.comparison import parse_system
from tests.builders import random_model, random_records, relation_records

SHIPPED = [
    f"{name}:{'coco,' * (variant == 'duplicates')}{variant}"
    for name, path in shipped_configs().items()
    for variant in {"": None}
    | standard_variants(load_config(name).task)
    | runpy.run_path(str(path)).get("VARIANTS", {})
]


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_variant_and_every_system_that_it_compares_is_valid(name):
    config = resolve(name)
    systems = [parse_system(text, name, {}) for text in config.compare.systems]
    assert len({system.config for system in systems}) == len(systems)


@pytest.mark.parametrize("variant", SYSTEMS)
def test_every_system_builds_a_model(variant, tiny_bert):
    config = resolve(f"maven:{variant}", {"model.bert": str(tiny_bert), "model.bert_layers": "-1"})
    _, weights, _ = random_model(config, random_records([9] * 5))
    assert {f"heads/{head}/kernel" for head in config.model.heads} <= weights.keys()


@pytest.mark.parametrize("variant", RELATION_SYSTEMS)
def test_every_relation_system_builds_a_model(variant, tiny_bert):
    config = resolve(
        f"semeval:{variant}", {"model.bert": str(tiny_bert), "model.bert_layers": "-1", "data.negative_label": "auto"}
    )
    _, weights, _ = random_model(config, relation_records([9] * 9))
    assert {f"heads/{head}/kernel" for head in config.model.heads} <= weights.keys()


def test_variants_apply_in_order_and_overrides_last():
    overrides = {"train.epochs": "2", "model.heads": "x,s", "score.pooled": "true", "data.dir": "some/where"}
    config = resolve("configs/maven.py:subset,paper", overrides)
    assert (config.data.source, config.data.dir, config.score.pooled) == ("maven/subset", "some/where", True)
    assert (config.model.encoder, config.mask.scope, config.mask.site) == ("bilstm", "one_hop", "input")
    assert (config.train.epochs, config.model.heads) == (2, ("x", "s"))


@pytest.mark.parametrize("task", ["ner", "ed", "re"])
def test_own_files_get_the_recipe_best_unless_another_is_named(task):
    assert resolve(task) == resolve(f"{task}:best") and resolve(task).model.bert_frozen
    assert resolve(f"{task}:light").model.encoder != "bert" != resolve(f"{task}:focal").model.encoder


def test_overrides_get_a_workdir_of_their_own():
    assert default_workdir("configs/maven.py:subset", {"score.test": "false"}) == Path("runs/maven-subset")
    assert default_workdir("maven", {"seed": "1"}) != default_workdir("maven", {"seed": "2"})


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("mavn", {}, "Did you mean maven"),
        ("maven:subst", {}, "Did you mean subset"),
        ("ner", {"train.epoch": "1"}, "Did you mean train.epochs"),
        ("ner", {"epochs": "1"}, "Did you mean train.epochs"),
        ("ner", {"train.epochs": "1.5"}, "whole number"),
        ("ner", {"train.batch_size": "0"}, "above 0"),
        ("ner", {"train.learning_rate": "nan"}, "finite"),
        ("ner", {"model.input_dropout": "1"}, "below 1"),
        ("ner", {"model.edge": "gnc"}, "gcn"),
        ("ner:light", {"model.edge": "none"}, "cannot reach"),
        ("ner:bilstm_crf", {"rules.rule": "x_only"}, "read Y alone"),
        ("ner", {"mask.scope": "path"}, "needs the task re"),
        ("ner", {"model.prune": "1"}, "needs the task re"),
        ("re", {"mask.scope": "parent"}, "other than re. Otherwise choose from: none, token, path, context, null"),
        ("re", {"model.readout": "means"}, "model.arguments=marked"),
        ("re:aggcn", {"model.aggcn_heads": "7"}, "must divide"),
        ("ner", {"model.heads": "x,poss"}, "Did you mean pos"),
        ("ner", {"model.heads": "s"}, "must include x"),
        ("ner", {"model.crf": "yes"}, "true or false"),
        ("ner", {"seed": "2147483648"}, "below 2147483648"),
        ("ner", {"rules.rule": "tial"}, "Did you mean tail"),
        ("ner", {"rules.tried": "plain,released"}, "rules.tried=released needs the task re"),
        ("ner:bilstm", {"rules.rule": "tail"}, "needs s among model.heads"),
        ("ner:light", {"model.crf": "true"}, "model.crf=true needs model.heads=x"),
        ("pubmed", {"data.fold": "5"}, "counts from 0"),
        ("ner", {"mask.scope": "none", "rules.rule": "cfie"}, "needs a counterfactual"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(name, overrides, message):
    with pytest.raises(CfieError, match=message):
        resolve(name, overrides)


def test_a_fault_in_a_config_file_is_named_by_line(write):
    path = write("my.py", "import cfie_jax\ndef get_config():\n    cfie_jax.load_config().train.epoch = 1\n")
    with pytest.raises(CfieError, match=r"my\.py, line 3"):
        load_config(path)


def test_every_default_is_in_its_range():
    assert freeze(dataclasses.asdict(Config())) == Config()


@pytest.mark.parametrize("value", [True, "3", 3.0, None, [3]])
def test_a_value_of_another_type_is_not_converted(value):
    with pytest.raises(CfieError, match=r"train\.epochs must be a whole number"):
        freeze({"train.epochs": value})


def test_a_numpy_scalar_is_refused():
    with pytest.raises(CfieError, match="plain Python values"):
        freeze({"rules.alphas": [np.True_]})


def test_a_config_is_plain_data_that_replace_does_not_check():
    config = resolve("semeval:cgcn,coco")
    assert {pickle.loads(pickle.dumps(config))} == {freeze(json.loads(json.dumps(dataclasses.asdict(config))))}
    assert dataclasses.replace(config.train, epochs=0).epochs == 0


@pytest.mark.parametrize(
    ("name", "rule"),
    [("maven:x_only", "x_only"), ("maven:tde", "tde_zero"), ("maven:cfie", "cfie"), ("semeval:cfie", "tde")],
)
def test_a_variant_selects_the_rule_that_the_table_gives_it(name, rule):
    assert resolve(name).rules.rule == rule
