"""What a run keeps of its data, so that a later one can start from it: its records, and its texts' hashes.

Neither is in the model folder, which must not reveal a text. The hashes are also noted in `CFIE_CACHE`, where a copy or
an export of the model finds them on this machine.
"""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from cfie_jax.batching.pairing import originals
from cfie_jax.config.schema import Config, freeze
from cfie_jax.corpus.readers import read_stored
from cfie_jax.corpus.records import COLUMNS, GRAPH, NESTED_EVENTS, Record, write_records
from cfie_jax.corpus.splits.files import own_files
from cfie_jax.corpus.splits.loading import Splits
from cfie_jax.corpus.splits.seen_texts import FILE, FORMAT, SeenTexts, cached_file, read_seen, seen_file
from cfie_jax.devices import hosts
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.held_out import OUT_OF_FOLD
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.run_folder import CONFIG, RunFolder
from cfie_jax.experiment.warm_start.label_notes import MODEL_LABELLED, UNANNOTATED
from cfie_jax.support.files import PathLike, absolute, digest, read_versioned, write_json, write_to_cache
from cfie_jax.support.messages import CfieError, silence
from cfie_jax.support.ownership import LEARNT_FROM, RUN_FORMAT, is_run
from cfie_jax.syntax.annotate import annotate

READ_FROM = "read_from"
"""The key, among a kept Record's `extra`, of the files and folders that its run read."""
_KEPT_KEYS = (READ_FROM, UNANNOTATED, NESTED_EVENTS, GRAPH, "domain")
_SPLITS = ("train", "dev", "test")


class Past(NamedTuple):
    """What is known of a trained model's data."""

    seen: SeenTexts
    splits: Splits
    """Its labelled records, where they can be had."""


def keep_data(folder: RunFolder, corpus: Corpus, seen: SeenTexts, config: Config) -> None:
    """Writes a run's records and their hashes, without generated records, spaCy's trees and the user's other keys."""

    def write() -> None:
        dropped: dict[str, Any] = dict.fromkeys((*COLUMNS, "parser") if config.data.trees != "file" else ())
        origin = {READ_FROM: _files_of(config)}
        for name in (name for name in _SPLITS if name in corpus.splits):
            records = (_bare(each, origin, dropped) for each in originals(corpus.splits[name]))
            write_records(folder.path / LEARNT_FROM / f"{name}.jsonl.gz", records)
        content = dataclasses.asdict(seen) | {"format": FORMAT, "roles": dict(sorted(seen.roles.items()))}
        write_json(folder.path / FILE, content, indent=None)

    hosts.from_leader(write)


def _bare(record: Record, origin: dict[str, Any], dropped: dict[str, Any]) -> Record:
    def plain(items: Sequence[Any]) -> list[Any]:
        return [
            dataclasses.replace(each, extra={MODEL_LABELLED: True} if MODEL_LABELLED in each.extra else {})
            if each.extra
            else each
            for each in items
        ]

    extra = origin | {key: record.extra[key] for key in _KEPT_KEYS if key in record.extra}
    return dataclasses.replace(
        record, spans=plain(record.spans), relations=plain(record.relations), extra=extra, **dropped
    )


def _files_of(config: Config) -> list[str]:
    """Returns the user's own files that a run reads. Those of a public corpus do not change."""
    return [str(absolute(path)) for path in own_files(config.data)]


def note_in_cache(folder: RunFolder) -> None:
    """Notes a finished run's hashes under its model's."""
    if hosts.is_leader():
        weights = json.loads((folder.path / "model" / "model.json").read_bytes())["weights_sha256"]
        write_to_cache(cached_file(weights), lambda stream: stream.write((folder.path / FILE).read_bytes()))


def read_past(path: PathLike, weights_sha256: str, config: Config) -> Past:
    """Returns what is known of the data of the model at `path`, whose weights have this hash."""
    root = absolute(path)
    run = RunFolder(root.parent if root.name == "model" and (root / "model.json").exists() else root)
    if found := seen_file(run.path, weights_sha256):
        files = {name: run.path / LEARNT_FROM / f"{name}.jsonl.gz" for name in _SPLITS}
        kept = {name: read_stored(file, config.task) for name, file in files.items() if file.exists()}
        origin = {READ_FROM: _files_of_run(run)}  # For a run that did not note it on each record.
        return Past(read_seen(found), {name: _as_replayed(records, origin) for name, records in kept.items()})
    unknown = SeenTexts(weights_sha256[:32], complete=False)
    return _of_earlier_release(run, unknown) if is_run(run.path) else Past(unknown, {})


def _files_of_run(run: RunFolder) -> list[str]:
    """A relative path in its settings is taken to mean the same today only if the run is in the current folder."""
    with silence(), contextlib.suppress(CfieError, OSError, KeyError):
        config = freeze(read_versioned(run.path / CONFIG, RUN_FORMAT)["config"])
        if run.path.is_relative_to(absolute(".")) or all(path.is_absolute() for path in own_files(config.data)):
            return _files_of(config)
    return []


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
            return Past(with_run(None, splits, folds), {name: list(originals(each)) for name, each in splits.items()})
    predicted = {
        name: run.read_predictions(file, config)
        for name, file in (("train", OUT_OF_FOLD), ("test", "test"))
        if (run.path / "predictions" / f"{file}.jsonl").exists()
    }
    return Past(dataclasses.replace(unknown, complete="train" in predicted).with_run(predicted), {})


def with_run(earlier: SeenTexts | None, splits: Splits, folds: Folds | None) -> SeenTexts:
    """Returns the roles of a run's texts, and of those of the `earlier` runs that it started from."""
    seen = earlier or SeenTexts(digest([record.text for record in splits["train"]])[:32])
    return seen.with_run(splits, folds.left_out.argmax(0).tolist() if folds else (), folds.members if folds else 1)


def _as_replayed(records: list[Record], origin: dict[str, Any]) -> list[Record]:
    return [dataclasses.replace(record, labelled=True, extra=origin | record.extra) for record in records]


def without_origins(splits: Splits) -> Splits:
    """Returns the records as they are hashed, so that a run may resume after its start run's files have moved."""

    def without(record: Record) -> Record:
        return dataclasses.replace(record, extra={key: each for key, each in record.extra.items() if key != READ_FROM})

    return {name: [without(each) if READ_FROM in each.extra else each for each in own] for name, own in splits.items()}
