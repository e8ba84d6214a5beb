"""The CPU stage: download, read, parse and cache. Once it has run, training needs no spaCy and no network."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cfie_jax.batching.label_names import read_descriptions
from cfie_jax.config.schema import Config
from cfie_jax.corpus.graphs import Graphs, read_graphs
from cfie_jax.corpus.overlap import Overlap
from cfie_jax.corpus.splits import Splits
from cfie_jax.experiment.seen_texts import SeenTexts
from cfie_jax.pretrained.encoders import Pretrained, open_pretrained
from cfie_jax.pretrained.vectors import Vectors, load_vectors
from cfie_jax.support.files import digest
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.annotate import annotate

if TYPE_CHECKING:
    from cfie_jax.inference.model import Model


@dataclass(frozen=True)
class Corpus:
    """The parsed splits, with everything pretrained that the model needs."""

    splits: Splits
    vectors: Vectors | None
    encoder: Pretrained | None
    descriptions: dict[str, str]
    graphs: Graphs = field(default_factory=dict)
    overlap: Overlap = field(default_factory=dict)
    split_hashes: dict[str, str] = field(default_factory=dict)
    """A hash of each split, taken before parsing."""
    start: "Model | None" = None
    """The model of `train.start_from`."""
    seen: SeenTexts | None = None
    """The texts that it was trained on."""
    start_notes: dict[str, Any] = field(default_factory=dict)
    """The entry `start` of metrics.json."""

    def hashes(self) -> dict[str, str]:
        """Returns a hash of each input of a run."""
        hashes = self.split_hashes | {"vectors": self.vectors.sha256 if self.vectors else "none"}
        hashes |= {"encoder": self.encoder.sha256} if self.encoder else {}
        hashes |= {"graphs": digest(list(self.graphs.items()))} if self.graphs else {}
        return hashes | ({"descriptions": digest(self.descriptions)} if self.descriptions else {})


def pretrained_parts(config: Config) -> tuple[Vectors | None, Pretrained | None]:
    model = config.model
    encoder = open_pretrained(model.bert) if model.encoder == "bert" else None
    if encoder:
        encoder.spec.layer_numbers(model.bert_layers)
    vectors = load_vectors(config.data) if model.needs_vectors else None
    if model.is_blind(vectors is not None):
        raise CfieError("There are no word vectors, and with model.tune_words_from=0 none are trained. Change either.")
    return vectors, encoder


def prepare(splits: Splits, config: Config) -> Corpus:
    if config.data.trees == "file" and all(record.heads is None for record in splits["train"]):
        raise CfieError("data.trees is file, but the training data has no trees. Set data.trees=spacy.")
    descriptions = read_descriptions(config.data.descriptions)
    vectors, encoder = pretrained_parts(config)  # A fault in these is reported before the parsing.
    graphs = read_graphs(config.coco.graphs) if config.coco.graphs else {}
    parsed = {name: annotate(records, config, name, scored=name != "train") for name, records in splits.items()}
    return Corpus(parsed, vectors, encoder, descriptions, graphs)
