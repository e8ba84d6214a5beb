"""A model's encoded sentences, and their file: all that a host without spaCy, a tokenizer or a network needs.

The file has the sizes of the pretrained vectors and encoder but not their values, on which no step's cost depends.
"""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cfie_jax.batching.encoding import Lexicon, Pieces, Sentences
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config, flatten, freeze
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.experiment.preparation import prepare
from cfie_jax.model.weights import Architecture
from cfie_jax.pretrained.encoders import BertSpec
from cfie_jax.support.messages import CfieError
from cfie_jax.tasks import learn_vocabulary, task_of

FORMAT = 1


@dataclass(frozen=True)
class Prepared:
    config: Config
    vocabulary: Vocabulary
    bert: BertSpec | None
    train: Sentences
    tags: np.ndarray
    dev: Sentences

    @classmethod
    def of(cls, config: Config) -> "Prepared":
        corpus = prepare(load_splits(config), config)
        vocabulary = learn_vocabulary(corpus.splits["train"], config)
        task = task_of(config, vocabulary, corpus.vectors, corpus.encoder)
        bert = corpus.encoder.spec if corpus.encoder else None
        train, tags = task.training_set(corpus.splits["train"])
        return cls(config, vocabulary, bert, train, tags, task.encode(corpus.splits["dev"]))

    def changed(self, **sections: Mapping[str, Any]) -> "Prepared":
        own = {name: dataclasses.replace(getattr(self.config, name), **values) for name, values in sections.items()}
        return dataclasses.replace(self, config=dataclasses.replace(self.config, **own))

    def architecture(self) -> Architecture:
        return Architecture(self.config.model, self.vocabulary, self.train.lexicon.vectors.shape[1], self.bert)


def some_sentences(corpus: Sentences, chosen: np.ndarray) -> Sentences:
    arguments = None if corpus.arguments is None else corpus.arguments[chosen]
    return dataclasses.replace(
        corpus, starts=corpus.starts[chosen], lengths=corpus.lengths[chosen], arguments=arguments
    )


def save(models: Mapping[str, Prepared], path: Path) -> None:
    arrays: dict[str, Any] = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            return {"random": value.shape}
        if isinstance(value, np.ndarray):
            arrays[str(len(arrays))] = value
            return {"array": str(len(arrays) - 1)}
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}

    header = json.dumps({"format": FORMAT, "models": models}, default=described)
    with path.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def load(path: Path) -> dict[str, Prepared]:
    rng = np.random.default_rng(0)

    def restored(value: dict[str, Any]) -> Any:
        if value.keys() == {"random"}:
            return 0.3 * rng.standard_normal(value["random"], np.float32)
        return arrays[value["array"]] if value.keys() == {"array"} else value

    try:
        with np.load(path) as arrays:
            header = json.loads(arrays["header"].tobytes(), object_hook=restored)
    except (OSError, ValueError, KeyError) as error:
        raise CfieError(f"{path} is not a file that --prepare wrote ({error}).") from error
    if header["format"] != FORMAT:
        raise CfieError(f"{path} has format {header['format']}. Write it again with --prepare.")
    return {name: _from_fields(each) for name, each in header["models"].items()}


def _from_fields(stored: dict[str, Any]) -> Prepared:
    def sentences(own: dict[str, Any]) -> Sentences:
        own.update(lexicon=Lexicon(**own["lexicon"]), pieces=own["pieces"] and Pieces(**own["pieces"]))
        return Sentences(**own)

    return Prepared(
        freeze(flatten(stored["config"])),
        Vocabulary.from_json(stored["vocabulary"]),
        stored["bert"] and BertSpec(**stored["bert"]),
        sentences(stored["train"]),
        stored["tags"],
        sentences(stored["dev"]),
    )
