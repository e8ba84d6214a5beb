"""The model folder: `model.json` and `weights.safetensors`. It refers to the pretrained parts, or bundles them."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Config, flatten, freeze
from cfie_jax.corpus.readers.tags import TagOptions
from cfie_jax.corpus.splits.seen_texts import seen_file
from cfie_jax.effects import Rule
from cfie_jax.evaluation.calibration import Calibration
from cfie_jax.model.members import join_members, split_members
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import Weights
from cfie_jax.pretrained.encoders import Pretrained, open_pretrained
from cfie_jax.pretrained.hub import at_commit, is_hub_name, is_inside
from cfie_jax.pretrained.vectors import Vectors, cached_vectors, load_vectors, stored_vectors
from cfie_jax.storage.hub_models import CODE, TREES, fetch_export
from cfie_jax.storage.model_sources import ENCODER, PARSER, VECTORS, find, not_found, remember, without_paths
from cfie_jax.support.checksums import first_damaged, folder_checksums
from cfie_jax.support.files import PathLike, absolute, digest, read_versioned, write_bytes, write_json
from cfie_jax.support.messages import CfieError, some
from cfie_jax.support.ownership import is_run
from cfie_jax.syntax.pipelines import BLANK, pipeline_key
from cfie_jax.version import __version__

FORMAT = 5

_BUNDLED_KEYS = {"parser": PARSER, "encoder": ENCODER}
_FINISH = "Run its command again, with --finish if it is to take its best epoch so far"
_OWN_HASH = "sha256"
_WORD_TABLE = "inputs/tuned"


def save_model(model: Model, folder: epath.Path, bundled: dict[str, str] | None = None) -> None:
    """Writes a model folder. `bundled` has the subfolders of the `parser`, `encoder` and `vectors`, if any."""
    model, config, parsers = _sorted_by_hash(model), model.config, list(model.parsers)
    if bundled:  # The copy gives the trees that the original gave.
        original, copy = (pipeline_key(str(each)) for each in (config.data.spacy_model, folder / bundled["parser"]))
        parsers += [copy] if original in parsers and copy not in parsers else []
    hashes = {PARSER: pipeline_key(config.data.spacy_model)}
    hashes |= {key: part.sha256 for key, part in ((ENCODER, model.encoder), (VECTORS, model.vectors)) if part}
    integer_labels: Sequence[str] = ()
    with contextlib.suppress(CfieError):  # A file that has gone must not cost the model. --labels can name them.
        integer_labels = TagOptions(labels=model.integer_labels).names()
    if model.parser and not (bundled and TREES in bundled):
        save_model(_as_carried(model.parser) if shares_parts(model) else model.parser, folder / TREES)
    weights = model.stored_weights()
    write_bytes(folder / "weights.safetensors", weights)
    description = {
        "format": FORMAT,
        "version": __version__,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "vectors": model.vectors and {"key": model.vectors.key, "sha256": model.vectors.sha256},
        "encoder": model.encoder and _described(model.encoder),
        "local": {} if bundled else remember(config, hashes),
        "bundled": bundled or {},
        "checksums": _checksums(Path(folder), bundled) if bundled else {},
        "parsers": parsers,
        TREES: model.parser and {"name": model.parser.parser_name, "shares_parts": shares_parts(model)},
        "widths": model.widths,
        "rule": model.rule,
        "rules": {name: rule.values() for name, rule in model.rules.items()},
        "calibrations": {name: calibration.weights for name, calibration in model.calibrations.items()},
        "config": dataclasses.asdict(without_paths(config)),
        "integer_labels": integer_labels,
        "vocabulary": dataclasses.asdict(model.vocabulary),
    }
    write_json(folder / "model.json", description | {_OWN_HASH: digest(description)})


def shares_parts(model: Model) -> bool:
    """Returns whether the parser that a model carries reads nothing pretrained but that model's own vectors."""
    parser, own = model.parser, model.vectors and model.vectors.sha256
    return bool(parser and not parser.encoder and (not parser.vectors or parser.vectors.sha256 == own))


def _as_carried(parser: Model) -> Model:
    """Returns a parser that names no source of its own: its tokens and its vectors are those of its model."""
    data = dataclasses.replace(parser.config.data, spacy_model=f"{BLANK}xx", vectors="auto")
    return dataclasses.replace(parser, config=dataclasses.replace(parser.config, data=data))


def _described(encoder: Pretrained) -> dict[str, Any]:
    tokenizer = {"splitting": encoder.splitting, "transformers": metadata.version("transformers")}
    return {"sha256": encoder.sha256, "files": encoder.file_hashes, "commit": encoder.commit} | tokenizer


def _checksums(folder: Path, bundled: dict[str, str]) -> dict[str, str]:
    """Returns the checksums of an export's parser and vectors. The weights and the encoder have hashes of their own."""
    parts = {bundled[part] for part in ("parser", "vectors") if part in bundled}
    files = {f"{part}/{name}": each for part in parts for name, each in folder_checksums(folder / part).items()}
    return {name: files[name] for name in sorted(files) if not name.endswith(CODE)}


def _sorted_by_hash(model: Model) -> Model:
    """Sorts the word table by the words' hashes. Training's alphabetical order would help to guess the words."""
    words = model.vocabulary.words
    if not words:
        return model
    order = np.append(np.argsort(np.array(words)), len(words) + np.arange(model.vocabulary.shared_rows))
    members = [
        member | {_WORD_TABLE: np.asarray(member[_WORD_TABLE])[np.append(0, order + 1)]}
        for member in split_members(model.weights)
    ]
    vocabulary = dataclasses.replace(model.vocabulary, words=sorted(words))
    return dataclasses.replace(model, vocabulary=vocabulary, weights=join_members(members))


def find_model(path: PathLike) -> epath.Path:
    """Returns the model folder that a run folder, a model folder or a name on the Hugging Face hub stands for."""
    if is_hub_name(path):
        return absolute(fetch_export(str(path), FORMAT))
    root = absolute(path)
    folder = next((each for each in (root / "model", root) if each.is_dir() and (each / "model.json").exists()), None)
    if folder is None:
        unfinished = root.is_dir() and is_run(root)
        remedy = f"Its run has not finished. {_FINISH}" if unfinished else "Give a run folder"
        if root.is_dir() and (root / "fold0").exists():
            remedy = f"Each fold has its own, such as {root / 'fold0'}"
        raise CfieError(f"{path} holds no model. {remedy}.")
    return folder


def load_model(path: PathLike) -> Model:
    """Returns the model in a run folder or a model folder, or the export of that name on the Hugging Face hub."""
    return _load(find_model(path), path)


def _load(folder: epath.Path, path: PathLike, carrier: Model | None = None) -> Model:
    """A parser takes the vectors of its `carrier`."""
    stored = read_versioned(folder / "model.json", FORMAT)
    if (_OWN_HASH in stored or stored["format"] >= 5) and stored.pop(_OWN_HASH, None) != digest(stored):
        raise CfieError(f"{folder / 'model.json'} is damaged or was edited. Copy the model folder again.")
    run = folder.parent if folder.name == "model" else folder
    is_untuned = stored["format"] >= 3 and not stored.get("calibrations")  # Such a release saved it before tuning.
    if is_untuned and (run / "checkpoints").exists() and not (run / "metrics.json").exists():
        raise CfieError(f"{path} was stopped while tuning. {_FINISH}.")
    try:
        inside = _bundled(stored, folder)
        bundled = {key: str(inside[part]) for part, key in _BUNDLED_KEYS.items() if part in inside}
        local = _local_sources_of_format_1(stored) if stored["format"] == 1 else _local_sources(stored, folder)
        config = freeze(flatten(stored["config"]) | local | bundled)
        vocabulary = Vocabulary.from_json(stored["vocabulary"])
        model = Model(
            config=config,
            vocabulary=vocabulary.hashed() if stored["format"] == 1 else vocabulary,
            vectors=stored["vectors"]
            and (carrier.vectors if carrier else _verified_vectors(stored["vectors"], config, inside.get("vectors"))),
            encoder=_verified_encoder(stored["encoder"], config) if config.model.encoder == "bert" else None,
            widths=stored["widths"],
            parsers=stored["parsers"],
            weights=_read_weights(folder / "weights.safetensors", stored["weights_sha256"]),
            rules={name: Rule(name, **values) for name, values in stored["rules"].items()},
            calibrations={name: Calibration(weights) for name, weights in stored.get("calibrations", {}).items()},
            rule=stored["rule"],
            stored_labels=stored.get("integer_labels", ()),
            seen_file=seen_file(run, stored["weights_sha256"]),
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise CfieError(f"{folder / 'model.json'} is damaged ({type(error).__name__}: {error}).") from error
    expected = {(name, each.shape) for name, each in model.architecture().shapes().items()}
    for member in split_members(model.weights):
        if misfits := expected ^ {(name, each.shape) for name, each in member.items()}:
            raise CfieError(f"The weights in {folder} do not fit its config: {some(sorted(dict(misfits)))}.")
    if trees := stored.get(TREES):
        if not (folder / TREES / "model.json").exists():
            raise CfieError(f"{folder} lacks its parser, which was in {TREES}/. Copy the model folder again.")
        parser = _load(folder / TREES, folder / TREES, model if trees["shares_parts"] else None)
        if parser.parser_name != trees["name"]:
            raise CfieError(f"{folder / TREES} is another model's parser. Copy the model folder again.")
        model = dataclasses.replace(model, parser=parser)
    return model


def _bundled(stored: dict[str, Any], folder: epath.Path) -> dict[str, Path]:
    names = stored.get("bundled", {})
    if outside := [part for part, name in names.items() if not is_inside(name)]:
        raise CfieError(f"{folder / 'model.json'} is damaged: it puts its {outside[0]} outside its folder.")
    paths = {part: Path(folder, name) for part, name in names.items()}
    if missing := [part for part, path in paths.items() if not path.is_dir()]:
        raise CfieError(
            f"{folder} was exported with its {missing[0]}, which is not there. Copy all of it to a local disk."
        )
    checksums = {name: each for name, each in stored.get("checksums", {}).items() if is_inside(name)}
    if damaged := first_damaged(Path(folder), checksums):
        raise CfieError(f"{folder / damaged} is missing or damaged. Copy the export again.")
    return paths


def _local_sources(stored: dict[str, Any], folder: epath.Path) -> dict[str, str]:
    """Returns today's paths of the parser, the encoder and the vectors, where they were given as local files."""
    names, paths = flatten(stored["config"]), {}
    for key, note in stored["local"].items():
        if path := find(key, names[key], note, folder):
            paths[key] = path
        elif key != VECTORS or not cached_vectors(stored["vectors"]["key"]):
            raise not_found(key, names[key], folder)
    return paths


def _local_sources_of_format_1(stored: dict[str, Any]) -> dict[str, str]:
    """Format 1 stores paths. Returns the absolute form of each relative one that does not exist from here."""
    settings = flatten(stored["config"])
    return {
        key: path
        for key, path in stored.get("paths", {}).items()
        # Vectors that are in neither place may still be in the cache, under the name that was given.
        if not absolute(settings[key]).exists() and (key != "data.vectors" or absolute(path).exists())
    }


def _read_weights(path: epath.Path, sha256: str) -> Weights:
    content = path.read_bytes() if path.exists() else b""
    if hashlib.sha256(content).hexdigest() != sha256:
        raise CfieError(f"{path} is missing, damaged or another model's. Copy the model folder again.")
    return safetensors.numpy.load(content)


def _verified_encoder(stored: dict[str, Any], config: Config) -> Pretrained:
    """Two copies of one commit may differ in which of the tokenizer's alternative files they have."""
    encoder = open_pretrained(at_commit(config.model.bert, stored.get("commit")), allow_decoder=True)
    files, is_of_commit = stored.get("files", {}), encoder.commit and encoder.commit == stored.get("commit")
    agrees = all(files.get(name, own) == own for name, own in encoder.file_hashes.items())
    if encoder.sha256 != stored["sha256"] and not (is_of_commit and agrees):
        raise CfieError(
            f"The encoder in {encoder.folder} is not the one that the model was trained with. Put the original back."
        )
    if stored.get("splitting", encoder.splitting) != encoder.splitting:
        raise CfieError(
            f"The tokenizer of {config.model.bert} splits words otherwise than in training, so the model would predict "
            f"wrongly. It was trained with transformers {stored['transformers']}: install that, or train it again."
        )
    return encoder


def _verified_vectors(stored: dict[str, Any], config: Config, folder: Path | None) -> Vectors:
    vectors = stored_vectors(stored["key"], folder) if folder else cached_vectors(stored["key"])
    if folder and (vectors is None or vectors.sha256 != stored["sha256"]):
        raise CfieError(f"The vectors in {folder} are missing, damaged or another model's. Copy the export again.")
    vectors = vectors or load_vectors(config.data)
    if vectors is None or vectors.sha256 != stored["sha256"]:
        origin = config.data.spacy_model if config.data.vectors in ("spacy", "auto") else config.data.vectors
        raise CfieError(
            f"The vectors of {origin} are not those that the model was trained with. Put the original ones "
            f"back, or copy vectors/{stored['key']} from the CFIE_CACHE that trained it."
        )
    return vectors
