"""The run folder: its files, and keeping any other run out of it."""

import contextlib
import dataclasses
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from importlib import metadata
from typing import Any, ParamSpec, TypeVar

import filelock
import jax
from etils import epath

from cfie_jax.config.schema import Config
from cfie_jax.corpus.readers import read_stored
from cfie_jax.corpus.records import Record, write_records
from cfie_jax.corpus.splits.first_splitter import split_as_first_released
from cfie_jax.corpus.splits.loading import SplitCorpus, split_corpus
from cfie_jax.devices import hosts, timings
from cfie_jax.evaluation import metrics
from cfie_jax.experiment.identity import COMMIT, DATA_FILES, GENERATED, START, data_hashes, differences
from cfie_jax.experiment.preparation import parser_path, with_encoder_at
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import save_model
from cfie_jax.support.files import absolute, is_remote, read_versioned, write_bytes, write_json, writing
from cfie_jax.support.messages import CfieError, inform, silence, some
from cfie_jax.support.ownership import RUN_FILES, RUN_FORMAT, matches, owner_of
from cfie_jax.training.recovery import set_damage_aside
from cfie_jax.version import __version__

GENERATION_FORMAT = 1
SPLITTER = 4
"""The version of the way in which a corpus is split. 2 draws other held-out splits than 1, which is the version of a
config.json that names none. 3 lets `data.sentences` choose how sentences are found, which spaCy did before. 4 may
take sentences out of training, where dev or test has too few of its own."""
CONFIG, METRICS, REPORT = "config.json", "metrics.json", "report.html"
GENERATED_RECORDS, GENERATION_COUNTS, REVIEW_PAGE = (f"counterfactuals.{end}" for end in ("jsonl", "json", "html"))
BACKBONE, FIRST, TEACHER, PARSER = _WITHIN = ("backbone", "first", "teacher", "parser")
"""The folders of the runs that may serve this one."""
_BOOKKEEPING = (CONFIG, ".lock", "tensorboard")
_AFTER_GENERATING = ("model.", "mask.", "train.", "rules.", "score.", GENERATED, START)
_RESULTS = sorted({"model.json", *(name.partition("/")[0].rstrip("*") for name in RUN_FILES)} - {*_BOOKKEEPING})

P = ParamSpec("P")
T = TypeVar("T")


def _on_leader(method: Callable[P, T]) -> Callable[P, T]:
    """Only the first host runs the method. Every host must call it, and gets its result or its error."""
    return wraps(method)(lambda *arguments, **options: hosts.from_leader(partial(method, *arguments, **options)))


@dataclass(frozen=True)
class RunFolder:
    """The workdir of one run, on a disk or in a bucket. docs/formats.md describes its files."""

    path: epath.Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "RunFolder":
        """Returns the folder of a run within this one, such as a fold's."""
        return RunFolder(self.path / name)

    def of_member(self, member: int) -> "RunFolder":
        """Returns where a member of a cross-fitted model has its log and checkpoints. The first has the run's."""
        return self / f"members/{member}" if member else self

    def check(self, config: Config, hashes: Mapping[str, str]) -> None:
        """Refuses a folder that holds the work of a run with other settings, or with other data among `hashes`."""
        if self.path.exists() and not self.path.is_dir():
            raise CfieError(f"The workdir {self} is a file.")
        if owner := owner_of(self.path):
            raise CfieError(f"The workdir {self} belongs to {owner}. Choose another --workdir.")
        self._check_inputs(config)
        if (stored := self._read(CONFIG, RUN_FORMAT)) is None:
            if taken := [name for name in _RESULTS if (self.path / name).exists()]:
                raise CfieError(f"{self} has {some(taken)} but no {CONFIG}. Choose another --workdir.")
        elif "config" not in stored or "data" not in stored:
            raise CfieError(f"{self.path / CONFIG} is not that of a run. Choose another --workdir.")
        elif (unlike := self._differences(stored, config, hashes)) and not _left_nothing(self.path):
            raise CfieError(
                f"{self} holds another config's run: {some(unlike)}. Nothing was changed. Choose another --workdir, "
                f"or go on with that run's settings: --config {self.path / CONFIG}"
            )

    @contextlib.contextmanager
    def claim(self, config: Config, hashes: Mapping[str, str], waits: bool = False) -> Iterator[None]:
        """Checks the folder and writes config.json. On a local disk, other processes are refused or wait meanwhile."""
        with contextlib.ExitStack() as locks:
            self._take(config, hashes, locks, waits)
            yield

    def split_corpus(self, config: Config) -> tuple[SplitCorpus, dict[str, str]]:
        """Returns the run's splits and their hashes. A run that splitter 1 began keeps the training set that it had."""
        if (stored := self._earlier_run()) and stored.get("splitter", 1) == 1:
            with silence():
                hashes = data_hashes(split_as_first_released(config).hashed)
            if hashes.items() <= stored["data"].items():
                inform("This run keeps the training set that an earlier release gave it.")
                return split_as_first_released(config), hashes
        corpus = split_corpus(config, merges_conflicts=self.began_earlier())
        return corpus, data_hashes(corpus.hashed)

    def as_begun(self, config: Config) -> Config:
        """Returns the config with which to prepare the corpus, so that a stored run keeps its sentences and encoder."""
        if not (stored := self._earlier_run()):
            return config
        if stored.get("splitter", 1) < 3:
            config = dataclasses.replace(config, data=dataclasses.replace(config.data, sentences="spacy"))
        return with_encoder_at(config, stored["data"].get(COMMIT))

    @_on_leader
    def settings(self, config: Config) -> Config:
        """Returns the config with which the run trains: with the earlier values of ADDED_DEFAULTS, if it had them."""
        if not self.began_earlier():
            return config
        model, train = (
            dataclasses.replace(config.model, recase=False, tree_features=True),
            dataclasses.replace(config.train, tune_encoder="never"),
        )
        return dataclasses.replace(config, model=model, train=train)

    def began_earlier(self) -> bool:
        """Returns whether a stored run began before splitter 4, and so resumes as `Corpus.began_earlier` says."""
        return bool(stored := self._earlier_run()) and stored.get("splitter", 1) < 4

    def begun_with(self) -> dict[str, str] | None:
        """Returns the hashes of a run that has begun to train here."""
        begun = any((self.path / name).exists() for name in ("checkpoints", FIRST, "model"))
        return stored["data"] if begun and (stored := self._earlier_run()) else None

    @_on_leader
    def set_damage_aside(self) -> None:
        set_damage_aside(self.path)

    def read_metrics(self) -> dict[str, Any]:
        """Returns the content of metrics.json, which is empty until the run has finished. It does not start JAX."""
        return self._read(METRICS, metrics.FORMAT) or {}

    @_on_leader
    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        write_json(self.path / name, content)

    @_on_leader
    def write_files(self, render: Callable[[], Mapping[str, bytes]]) -> list[str]:
        """Writes the files that `render` returns, and returns their names. The other hosts do not render them."""
        files = render()
        for name, content in files.items():
            write_bytes(self.path / name, content)
        return list(files)

    @_on_leader
    def write_model(self, model: Model) -> None:
        save_model(model, self.path / "model")

    def read_predictions(self, split: str, config: Config) -> list[Record]:
        return read_stored(self.path / "predictions" / f"{split}.jsonl", config.task)

    @_on_leader
    def write_predictions(self, split: str, records: Sequence[Record]) -> None:
        write_records(self.path / "predictions" / f"{split}.jsonl", records)

    @_on_leader
    def copy_predictions(self, split: str, source: "RunFolder") -> None:
        if (file := source.path / "predictions" / f"{split}.jsonl").exists():
            write_bytes(self.path / "predictions" / file.name, file.read_bytes())

    def kept_predictions(self, split: str, config: Config, predict: Callable[[], Sequence[Record]]) -> list[Record]:
        """Returns the predictions that the folder has, which are made and written first if it has none."""
        if not (file := self.path / "predictions" / f"{split}.jsonl").exists():
            write_records(file, predict())
        return self.read_predictions(split, config) if file.stat().length else []

    @_on_leader
    def read_generation_counts(self) -> dict[str, Any] | None:
        """Returns the content of counterfactuals.json, if the CoCo stage has run to its end."""
        return self._read(GENERATION_COUNTS, GENERATION_FORMAT) if (self.path / GENERATED_RECORDS).exists() else None

    @_on_leader
    def read_generated(self) -> list[Record]:
        """Returns the generated records as they now stand in their file, from which a reviewer may have struck some."""
        path = self.path / GENERATED_RECORDS
        return read_stored(path, "re") if path.read_bytes().strip() else []

    @_on_leader
    def write_generated(self, records: Sequence[Record]) -> None:
        write_records(self.path / GENERATED_RECORDS, records)

    def write_metrics(self, content: Mapping[str, Any]) -> None:
        self.write_json(METRICS, content)

    def write_timings(self, content: Mapping[str, Any]) -> None:
        self.write_json(timings.FILE, content)

    def _read(self, name: str, newest_format: int) -> dict[str, Any] | None:
        return read_versioned(self.path / name, newest_format) if (self.path / name).exists() else None

    def _differences(self, stored: Mapping[str, Any], config: Config, hashes: Mapping[str, str]) -> list[str]:
        """A run that has only generated its records may still be trained in any way, and on any part of them."""
        unlike = differences(stored, config, hashes)
        if unlike and _left_nothing(self.path, but=(GENERATED_RECORDS, GENERATION_COUNTS, REVIEW_PAGE)):
            return [words for key, words in unlike.items() if not key.startswith(_AFTER_GENERATING)]
        return list(unlike.values())

    def _earlier_run(self) -> dict[str, Any]:
        """Returns the config.json of a run that has left work here, or an empty dictionary."""
        stored = self._read(CONFIG, RUN_FORMAT) or {}
        return stored if "data" in stored and not _left_nothing(self.path) else {}

    @_on_leader
    def _take(self, config: Config, hashes: Mapping[str, str], locks: contextlib.ExitStack, waits: bool) -> None:
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                if not is_remote(self.path):
                    locks.enter_context(filelock.FileLock(self.path / ".lock", blocking=waits))
            except filelock.Timeout as error:
                raise CfieError(f"Another process is training in {self}.") from error
        self.check(config, hashes)
        earlier = self._earlier_run()
        description = {
            "format": RUN_FORMAT,
            "splitter": earlier.get("splitter", 1) if earlier else SPLITTER,
            "versions": _versions(),
            "config": dataclasses.asdict(config),
            "data": {**earlier.get("data", {}), **hashes},
            "devices": [device.device_kind for device in jax.devices()],
        }
        write_json(self.path / CONFIG, description)

    def _check_inputs(self, config: Config) -> None:
        """Refuses a run that would write over a file that it reads."""
        inside = f"{absolute(self.path)}/"
        own = [f"{inside}{run}{model}" for run in ("", *(f"{name}/" for name in _WITHIN)) for model in ("", "model/")]
        models = {"train.start_from": config.train.start_from, "train.teacher": config.train.teacher}
        for key, path in (models | {"data.trees": parser_path(config)}).items():
            if path and f"{absolute(path)}/" in own and (key, path) != ("train.teacher", "best"):
                raise CfieError(
                    f"{key} is {path}, which this run would write over. Choose another --workdir. To resume a "
                    "stopped run, repeat the command that began it."
                )
        inputs = {f"data.{name}": getattr(config.data, name) for name in (*DATA_FILES, "labels", "vectors")}
        for key, path in (inputs | {"coco.graphs": config.coco.graphs}).items():
            place = str(absolute(path)) if path else ""
            if place.startswith(inside) and matches(place.removeprefix(inside), RUN_FILES):
                raise CfieError(f"{key} is {path}, which this run would write over. Choose another --workdir.")


def _left_nothing(folder: epath.Path, but: Sequence[str] = ()) -> bool:
    """Whether a run ended before it logged or saved anything. A bucket has no lock, so there it may still be going."""
    return not is_remote(folder) and all(
        each.name in (*_BOOKKEEPING, *but) or (each.is_dir() and _left_nothing(each)) for each in folder.iterdir()
    )


def _versions() -> dict[str, Any]:
    versions = {"cfie_jax": __version__, "python": platform.python_version()}
    for package in ("jax", "flax", "optax", "orbax-checkpoint", "numpy", "spacy"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
