"""What a run keeps of its data, so that a later one can start from it: its records, and its texts' hashes.

Neither is in the model folder, which must not reveal a text. The hashes are also noted in `CFIE_CACHE`, where a copy or
an export of the model finds them on this machine.
"""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

from cfie_jax.batching.pairing import originals
from cfie_jax.config.schema import Config, freeze
from cfie_jax.corpus.readers import read_stored
from cfie_jax.corpus.records import COLUMNS, Record, write_records
from cfie_jax.corpus.splits import Splits
from cfie_jax.devices import hosts
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.held_out import OUT_OF_FOLD
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.run_folder import CONFIG, RunFolder
from cfie_jax.experiment.seen_texts import SeenTexts
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import PathLike, absolute, digest, read_versioned, write_json, write_to_cache
from cfie_jax.support.messages import CfieError, silence
from cfie_jax.support.ownership import LEARNT_FROM, RUN_FORMAT, is_run
from cfie_jax.syntax.annotate import annotate

FORMAT = 1
TEXTS = f"{LEARNT_FROM}/texts.json"
_SPLITS = ("train", "dev", "test")


class Past(NamedTuple):
    """What is known of a trained model's data."""

    seen: SeenTexts
    splits: Splits
    """Its labelled records, where they can be had."""


def keep_data(folder: RunFolder, corpus: Corpus, folds: Folds | None, config: Config) -> None:
    """Writes a run's records and their hashes. Trees that spaCy gave are left out, as are generated records."""

    def write() -> None:
        dropped = dict.fromkeys((*COLUMNS, "parser") if config.data.trees == "spacy" else ())
        for name in (name for name in _SPLITS if name in corpus.splits):
            records = (dataclasses.replace(each, **dropped) for each in originals(corpus.splits[name]))  # type: ignore[arg-type]
            write_records(folder.path / LEARNT_FROM / f"{name}.jsonl.gz", records)
        seen = _with_run(corpus.seen, corpus.splits, folds)
        content = dataclasses.asdict(seen) | {"format": FORMAT, "roles": dict(sorted(seen.roles.items()))}
        write_json(folder.path / TEXTS, content, indent=None)

    hosts.from_leader(write)


def note_in_cache(folder: RunFolder) -> None:
    """Notes a finished run's hashes under its model's."""
    if hosts.is_leader():
        weights = json.loads((folder.path / "model" / "model.json").read_bytes())["weights_sha256"]
        write_to_cache(_note(weights), lambda stream: stream.write((folder.path / TEXTS).read_bytes()))


def read_past(path: PathLike, weights_sha256: str, config: Config) -> Past:
    """Returns what is known of the data of the model at `path`, whose weights have this hash."""
    root = absolute(path)
    run = RunFolder(root.parent if root.name == "model" and (root / "model.json").exists() else root)
    if (run.path / TEXTS).exists():
        files = {name: run.path / LEARNT_FROM / f"{name}.jsonl.gz" for name in _SPLITS}
        splits = {name: _labelled(read_stored(file, config.task)) for name, file in files.items() if file.exists()}
        return Past(_read_texts(run.path / TEXTS), splits)
    if _note(weights_sha256).exists():
        return Past(_read_texts(_note(weights_sha256)), {})
    unknown = SeenTexts(weights_sha256[:32], complete=False)
    return _of_earlier_release(run, unknown) if is_run(run.path) else Past(unknown, {})


def _of_earlier_release(run: RunFolder, unknown: SeenTexts) -> Past:
    """Such a run kept no records. Its files are read again if unchanged, or else its predictions give the texts."""
    stored = read_versioned(run.path / CONFIG, RUN_FORMAT)
    config = freeze(stored["config"])
    with silence(), contextlib.suppress(CfieError):
        corpus, hashes = run.split_corpus(config)
        if hashes.items() <= stored["data"].items():
            splits = {name: corpus.splits[name] for name in _SPLITS if name in corpus.splits}
            folds = None
            if (run.path / "members").exists():
                splits["train"] = annotate(splits["train"], run.as_begun(config), "train", frozenset())
                folds = Folds.of(splits["train"], config)
            return Past(_with_run(None, splits, folds), {name: list(originals(each)) for name, each in splits.items()})
    predicted = {
        name: run.read_predictions(file, config)
        for name, file in (("train", OUT_OF_FOLD), ("test", "test"))
        if (run.path / "predictions" / f"{file}.jsonl").exists()
    }
    return Past(dataclasses.replace(unknown, complete="train" in predicted).with_run(predicted), {})


def _with_run(earlier: SeenTexts | None, splits: Splits, folds: Folds | None) -> SeenTexts:
    seen = earlier or SeenTexts(digest([record.text for record in splits["train"]])[:32])
    return seen.with_run(splits, folds.left_out.argmax(0).tolist() if folds else (), folds.members if folds else 1)


def _read_texts(path: PathLike) -> SeenTexts:
    stored = read_versioned(path, FORMAT)
    try:
        return SeenTexts(str(stored["salt"]), dict(stored["roles"]), bool(stored["complete"]))
    except (KeyError, TypeError, ValueError) as error:
        raise CfieError(f"{path} is damaged ({type(error).__name__}: {error}). Put back a whole copy.") from error


def _labelled(records: list[Record]) -> list[Record]:
    return [dataclasses.replace(record, labelled=True) for record in records]


def _note(weights_sha256: str) -> Path:
    return cache_folder() / LEARNT_FROM / f"{weights_sha256[:32]}.json"
