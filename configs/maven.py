"""Event detection on MAVEN, with the settings of the CFIE paper (its Tables 5 and 7).

    cfie --config maven                  all of MAVEN; downloads it, and writes the official submission
    cfie --config maven:subset           a fifth of the training data, with a recipe chosen on its dev split
    cfie --config maven:subset,best      our recipe for rare labels, which tunes an encoder
    cfie --config maven:subset,paper     the model and the mask as the paper's text describes them

docs/results.md has the scores.
"""

from ml_collections import ConfigDict

from cfie_jax import load_config


def get_config() -> ConfigDict:
    config = load_config()
    config.task = "ed"
    config.data.source = "maven/official"
    config.model.heads = ("x", "s", "pos", "ner")
    config.model.scheme = "bioes"
    config.train.schedule = "exponential"
    config.rules.alpha = 1.5
    config.score.update(few=100, many=1000, count="tokens")
    return config


def subset(config: ConfigDict) -> None:
    """Trains on a fifth of the data, with settings chosen on its dev split."""
    config.data.source = "maven/subset"
    config.model.update(scheme="bio", hidden_dropout=0.2)
    config.train.update(epochs=10, learning_rate=4e-3, schedule="cosine", patience=0)
    config.rules.metric = "mean_f1"
    config.score.update(few=20, many=200, count="mentions")


VARIANTS = {"subset": subset}
