"""The models that are timed on raw text. Their weights are random, since no step's cost depends on the values."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from etils import epath

from benchmarks.throughput.jobs import random_weights
from cfie_jax.config.schema import Config
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.effects import Rule
from cfie_jax.experiment.fitting import untrained_model
from cfie_jax.experiment.preparation import prepare
from cfie_jax.inference.extractor import Extractor
from cfie_jax.storage.model_folder import save_model

_SCIERC = {"data.source": "scierc"}
_AS_TUNED = {"train.cross_fit": "0"}
"""The default recipe ends with one tuned member, which predicts as fast as one on the frozen encoder."""
CONFIGS = {
    "ner": ("ner:frozen", _SCIERC | {"model.span_model": "never"} | _AS_TUNED),
    "maven:subset": ("maven:subset", {}),
    "joint": ("joint:frozen", _SCIERC | _AS_TUNED),
    "re": ("re:frozen", _SCIERC | _AS_TUNED),
}
"""Each task's default model, with SciERC's labels, and CFIE's tagger."""
SPANS_PER_WORD, LINKS_PER_WORD = 0.1, 0.05


def write_model(config: Config, texts: Sequence[str], folder: Path) -> Path:
    """Writes an untrained model whose offsets make it predict about as much in the texts as a trained one does."""
    corpus = prepare({"train": load_splits(config)["train"]}, config)
    model = untrained_model(corpus, config)
    weights = random_weights(model.architecture())
    rule = Rule(model.task.default_rule)
    model = dataclasses.replace(model, weights=weights, rules={rule.name: rule}, rule=rule.name)
    extractor = Extractor(model)

    def tune(offset: str, layer: str, per_word: float) -> None:
        low, high = -32.0, 32.0
        for _ in range(10):
            middle = (low + high) / 2
            model.rules[rule.name] = dataclasses.replace(model.rules[rule.name], **{offset: middle})  # type: ignore[arg-type]
            found, words = np.sum([(len(getattr(each, layer)), len(each.tokens)) for each in extractor(texts)], axis=0)
            low, high = (middle, high) if found > per_word * words else (low, middle)

    if config.task != "re":
        tune("offset", "spans", SPANS_PER_WORD)
    if config.task in ("re", "joint"):
        tune("offset" if config.task == "re" else "link_offset", "relations", LINKS_PER_WORD)
    save_model(model, epath.Path(folder))
    return folder
