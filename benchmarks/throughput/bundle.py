"""The one file that an accelerator host needs: a parsed corpus with its words' vectors, and encoded sentences."""

import dataclasses
import json
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.throughput import prepared
from benchmarks.throughput.jobs import outside_bias
from benchmarks.throughput.prepared import Prepared
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.experiment.preparation import prepare
from cfie_jax.support.files import read_versioned, write_json
from cfie_jax.support.messages import CfieError
from cfie_jax.support.ownership import RUN_FORMAT

FORMAT = 1
MODELS = "models.npz"
CONFIGS = {
    "tagger": ("maven:subset", {}),
    "bert": ("maven:subset,bert", {}),
    "cgcn": ("nyt24:subset,cgcn", {}),
    "aggcn": ("nyt24:subset,aggcn", {}),
    "joint": ("joint:light", {"data.source": "scierc"}),
}
"""The models whose steps are timed. The file has the first two."""


def config_of(name: str) -> Config:
    from cfie_jax.config.loading import resolve  # A host that is given the file may lack ml-collections.

    return resolve(*CONFIGS[name])


def usual_configs() -> dict[str, Config]:
    return {name: config_of(name) for name in ("tagger", "bert")}


def models(path: Path | None, folder: Path) -> Callable[[str], Prepared | None]:
    """Returns what gives each model by its name: from its corpus, or from the file at `path` if that has it."""
    if path is None:
        return lambda name: Prepared.of(config_of(name))
    unpack(path, folder)
    return prepared.load(folder / MODELS).get


def write(path: Path, configs: Mapping[str, Config]) -> None:
    """`configs` has the `tagger`, which is also run whole, and `bert`. The vectors are rounded to 16 bits."""
    corpus = prepare(load_splits(configs["tagger"]), configs["tagger"])
    assert corpus.vectors is not None
    words = sorted({word for records in corpus.splits.values() for record in records for word in record.tokens})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for split, records in corpus.splits.items():
            write_records(folder / f"{split}.jsonl", records)
        np.save(folder / "vectors.npy", corpus.vectors.lookup(words).astype(np.float16))
        prepared.save({name: Prepared.of(config) for name, config in configs.items()}, folder / MODELS)
        biases = {name: outside_bias(model) for name, model in prepared.load(folder / MODELS).items()}
        contents = {"config": dataclasses.asdict(configs["tagger"]), "words": words, "outside_bias": biases}
        write_json(folder / "contents.json", {"format": FORMAT} | contents, indent=None)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(folder.iterdir()):
                archive.write(file, file.name)


def unpack(path: Path, folder: Path) -> dict[str, Any]:
    """Unpacks the file, and adds `run.json`, the config of the whole run. Returns the content of contents.json."""
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo("contents.json")
            archive.extractall(folder)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise CfieError(f"{path} is not a file that --prepare wrote ({error}).") from error
    contents = read_versioned(folder / "contents.json", FORMAT)
    with (folder / "vectors.txt").open("w", encoding="utf-8") as file:
        for word, vector in zip(contents["words"], np.load(folder / "vectors.npy").tolist(), strict=True):
            if word.split() == [word]:
                print(word, *vector, file=file)
    config = json.loads(json.dumps(contents["config"])) | {"hardware": "accelerator"}
    config["data"] |= {
        "source": None,
        "benchmark": True,
        "dir": str(folder),
        "trees": "file",
        "vectors": str(folder / "vectors.txt"),
    }
    write_json(folder / "run.json", {"format": RUN_FORMAT, "config": config})
    return contents
