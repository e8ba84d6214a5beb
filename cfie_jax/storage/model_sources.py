"""Keeping local paths out of a model folder, and finding the vectors, encoder and parser again without them.

For a source that was given as a local path, the model stores only its base name and a hash. The full path is noted in
`CFIE_CACHE`, which stays on the machine.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path

from etils import epath

from cfie_jax.config.schema import CocoConfig, CompareConfig, Config, ModelConfig, flatten
from cfie_jax.corpus.text import existing
from cfie_jax.model.trained import Model
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import PathLike, absolute, digest, input_path, is_remote, write_to_cache
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.pipelines import is_folder

PARSER, ENCODER, VECTORS = "data.spacy_model", "model.bert", "data.vectors"
_TRAINING_FILES = ("dir", "train", "dev", "test", "augment", "unlabelled", "labels", "descriptions")


def local_sources(config: Config) -> dict[str, str]:
    """Returns the absolute path of each of the parser, the encoder and the vectors that is local, by config key."""
    data, model = config.data, config.model
    local = {
        PARSER: (data.spacy_model, is_folder(data.spacy_model)),
        ENCODER: (model.bert, model.encoder == "bert" and input_path(model.bert).is_dir()),
        VECTORS: (data.vectors, data.vectors not in ("spacy", "auto", "none") and not is_remote(data.vectors)),
    }
    return {key: str(absolute(path)) for key, (path, is_local) in local.items() if is_local}


def sources_of(*models: Model | None) -> list[PathLike]:
    """Returns the files and folders that these models' vectors, encoders and parsers are read from."""
    cached = [cache_folder() / name for name in ("vectors", "encoders", "spacy")]
    return [
        source
        for model in filter(None, models)
        for source in (*local_sources(model.config).values(), *(sources_of(model.parser) or cached))
    ]


def without_paths(config: Config) -> Config:
    """Returns the config to store: without training files or a start model, and with local sources' base names."""
    names = {key: Path(path).name for key, path in local_sources(config).items()}
    bert = config.model.bert if config.model.encoder == "bert" else ModelConfig.bert
    data = dataclasses.replace(
        config.data,
        source=config.data.source if config.data.is_benchmark else None,  # Or it would seem not to be replaced.
        spacy_model=names.get(PARSER, config.data.spacy_model),
        trees="learnt" if config.data.has_own_parser else config.data.trees,
        vectors=names.get(VECTORS, config.data.vectors),
        **dict.fromkeys(_TRAINING_FILES),  # type: ignore[arg-type]
    )
    return dataclasses.replace(
        config,
        data=data,
        model=dataclasses.replace(config.model, bert=names.get(ENCODER, bert)),
        train=dataclasses.replace(config.train, start_from=None, teacher=config.train.teacher and "best"),
        coco=dataclasses.replace(
            config.coco, graphs=None, masked_lm=CocoConfig.masked_lm, language_model=CocoConfig.language_model
        ),
        compare=CompareConfig(),
    )


def remember(config: Config, hashes: Mapping[str, str]) -> dict[str, str]:
    """Notes each local source's path in the cache, under a name made from its hash. Returns those names."""
    notes = {}
    for key, path in local_sources(config).items():
        if key in hashes:
            notes[key] = digest([key, hashes[key]])[:32]
            write_to_cache(_note(notes[key]), lambda stream, path=path: stream.write(os.fsencode(path)))  # type: ignore[misc]
    return notes


def find(key: str, name: str, note: str, folder: epath.Path) -> str | None:
    """Looks for a source in the model folder, the cache's note, the run's config.json and the current folder."""
    places = [] if is_remote(folder) else [str(folder / name)]
    with contextlib.suppress(OSError):
        places.append(os.fsdecode(_note(note).read_bytes()))
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        places.append(flatten(json.loads((folder.parent / "config.json").read_bytes())["config"])[key])
    return next((str(absolute(each)) for each in (*places, name) if existing(input_path(each))), None)


def not_found(key: str, name: str, folder: epath.Path) -> CfieError:
    return CfieError(
        f"The model was trained with {key} set to a local {name}, which cannot be found. Copy or link {name} into "
        f"{folder} or the current folder, or run cfie export where the model was trained."
    )


def _note(name: str) -> Path:
    return cache_folder() / "places" / name
