"""The CPU stage: download, read, parse and cache. Once it has run, training needs no spaCy and no network."""

from dataclasses import dataclass

from cfie_jax.batching.vectors import Vectors, load_vectors
from cfie_jax.config import Config
from cfie_jax.corpus.splits import Splits
from cfie_jax.messages import CfieError
from cfie_jax.syntax.annotate import annotate


@dataclass(frozen=True)
class Corpus:
    splits: Splits
    vectors: Vectors | None


def prepare(splits: Splits, config: Config) -> Corpus:
    if config.data.trees == "file" and all(record.heads is None for record in splits["train"]):
        raise CfieError("data.trees is file, but the training data has no trees. Set data.trees=spacy.")
    vectors = load_vectors(config.data)
    return Corpus({name: annotate(records, config, name) for name, records in splits.items()}, vectors)
