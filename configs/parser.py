"""A dependency parser, from CoNLL-U or SDP files. It also learns their tags, and their graphs if they have any.

    cfie --config parser --config.data.dir=treebank            a BiLSTM on word vectors and characters
    cfie --config parser:roberta --config.data.dir=treebank    a tuned encoder

docs/parser.md has the scores.
"""

from ml_collections import ConfigDict

from cfie_jax import load_config
from cfie_jax.config.variants import for_own_files


def get_config() -> ConfigDict:
    config = for_own_files(load_config())
    config.task = "parser"
    config.data.trees = "file"
    config.model.update(encoder="bilstm", encoder_layers=2, edge="none", heads=("x",), char_size=64)
    config.model.update(char_hidden_size=128, word_dropout=0.1, input_dropout=0.25, hidden_dropout=0.25)
    config.mask.scope = "none"
    config.train.update(epochs=20, learning_rate=3e-3, patience=0, buckets=6)
    return config
