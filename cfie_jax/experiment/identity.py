"""What tells one run from another: its settings, and the hashes of its data."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

from cfie_jax.config.overrides import lacking
from cfie_jax.config.schema import MAY_CHANGE_ON_RESUME, Config, MaskConfig, RulesConfig, flatten, freeze
from cfie_jax.corpus.records import json_lines
from cfie_jax.corpus.splits.loading import Splits
from cfie_jax.support.files import digest

GENERATED = "generated"
"""The name of the generated records' hash, which a run has only once its training has begun."""
START, CARRIED = "start", "carried"
"""The names of the hashes of the start model's weights, and of the splits as its own data changed them."""
COMMIT, TOKENIZER, PIPELINE = "encoder's commit", "tokenizer", "pipeline"
"""The names of the encoder's commit on the hub, and of the hashes of its `splitting` and of a spaCy folder's files."""
TUNED, PSEUDO_LABELLED, UNLABELLED = "encoder tuned", "model-labelled", "unlabelled text"
"""The names of the choice of `train.tune_encoder`, and of the hashes of model-labelled records and their source."""
TREES, GRAPH_PARSER = "parser", "graph parser"
"""The names of the hashes of the weights of `data.trees` and `coco.graphs`."""
_IF_BOTH_HAVE = (GENERATED, TOKENIZER, PIPELINE, TREES)
DATA_FILES = ("dir", "train", "dev", "test", "augment", "unlabelled", "descriptions")
_COVERED_BY_HASHES = ("source", *DATA_FILES, "empty_texts", "benchmark", "encoding")
_MAY_CHANGE = {*MAY_CHANGE_ON_RESUME, "hardware", "train.start_from", *(f"data.{name}" for name in _COVERED_BY_HASHES)}
ADDED_DEFAULTS = ("train.tune_encoder", "model.recase", "model.tree_features", "rules.offsets")
"""What the shipped configs have changed since splitter 4. A run that began earlier trains on as it did."""
_PRECISION = "model.bert_precision"
_DIFFERS = {START: "train.start_from gives another model", CARRIED: "the records replayed or held out differ"}
_DIFFERS |= {TOKENIZER: "transformers splits words otherwise", PIPELINE: "the files of data.spacy_model have changed"}
_DIFFERS |= {TREES: "data.trees gives another parser", GRAPH_PARSER: "coco.graphs gives another parser"}


def data_hashes(splits: Splits) -> dict[str, str]:
    """Returns a hash of each split's records, whatever file they were in."""
    hashes = {}
    for name, records in splits.items():
        hasher = hashlib.sha256()
        for line in json_lines(records):
            hasher.update(line)
        hashes[name] = hasher.hexdigest()
    return hashes


def identity(config: Config) -> dict[str, Any]:
    """Returns the settings that decide a run's result. Defaults are left out, so that new keys do not change it."""
    defaults = _fixed_settings(Config())
    return {key: value for key, value in _fixed_settings(config).items() if value != defaults[key]}


def training_name(config: Config, hashes: Mapping[str, str]) -> str:
    """Returns the name of the folder in which a comparison's systems share a trained model."""
    deciding = {name: each for name, each in hashes.items() if name not in (COMMIT, TOKENIZER, PIPELINE)}
    return digest(identity(training_config(config)) | deciding)[:12]


def training_config(config: Config) -> Config:
    """Returns the config without the settings that matter only after training, or only through generated records."""
    return Config(
        task=config.task,
        seed=config.seed,
        hardware=config.hardware,
        data=config.data,
        model=config.model,
        mask=MaskConfig(scope="none"),
        train=dataclasses.replace(config.train, second_stage="none", tune_encoder="never"),
        rules=RulesConfig(metric=config.rules.metric),
    )


def differences(stored: Mapping[str, Any], config: Config, hashes: Mapping[str, str]) -> dict[str, str]:
    """Returns how the run of a `stored` config.json differs from this one, in words, for each key or hash that does.

    Until the corpus is prepared, `hashes` lacks those of the pretrained parts, and only the given ones are compared.
    """
    theirs, ours = _fixed_settings(freeze(stored["config"])), _fixed_settings(config)
    if "hardware" not in stored["config"] and (theirs[_PRECISION], ours[_PRECISION]) == ("f32", "auto"):
        del ours[_PRECISION]  # A run without the key `hardware` has stored the default as f32.
    if stored.get("splitter", 1) < 4 and (theirs["mask.scope"], ours["mask.scope"]) == ("parent", "token"):
        del ours["mask.scope"]  # The generic configs had `parent` then. No weight depends on it.
    if stored.get("splitter", 1) < 4:
        ours = {key: value for key, value in ours.items() if key not in ADDED_DEFAULTS}
    keys = [key for key in ours if theirs[key] != ours[key] and not lacking(key, config)]
    names = sorted(hashes.keys() | stored["data"].keys()) if "vectors" in hashes else list(hashes)
    names = [name for name in names if name not in _IF_BOTH_HAVE or name in hashes.keys() & stored["data"].keys()]
    names = [name for name in names if hashes.get(name) != stored["data"].get(name) and name not in (COMMIT, TUNED)]
    return {key: f"{key} is {theirs[key]} there and {ours[key]} here" for key in keys} | {
        name: _DIFFERS.get(name, f"the {name} data differs") for name in names
    }


def _fixed_settings(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(dataclasses.asdict(config)).items() if key not in _MAY_CHANGE}
