"""Which run, comparison or model a file belongs to, so that no output replaces it."""

import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from cfie_jax.support.files import PathLike, absolute, input_path

RUN_FORMAT = 1
"""The format of a run's config.json."""
LEARNT_FROM = "learnt_from"
"""The folder in which a run keeps its records and their hashes."""
RUN_FILES = (
    "config.json",
    ".lock",
    "model",
    "model/model.json",
    "model/weights.safetensors",
    "model/trees/*",
    "checkpoints",
    "checkpoints/*",
    "tensorboard/*",
    "log.jsonl*",
    "members/*",
    f"{LEARNT_FROM}/*",
    "predictions/test.jsonl",
    "predictions/out_of_fold.jsonl",
    "predictions/unlabelled.jsonl",
    "predictions/model_labelled.jsonl",
    "submission/*",
    "metrics.json",
    "timings.json",
    "report.html",
    "counterfactuals.jsonl",
    "counterfactuals.json",
    "counterfactuals.html",
)
COMPARISON_FILES = ("comparison.json", "comparison.md", "comparison.svg")
_MODEL_FILES = ("model.json", "weights.safetensors", "model", "parser/*", "encoder/*", "vectors/*", "trees/*")


def owner_of(path: PathLike) -> str | None:
    """The run, comparison or model that has a file at this place, or will write one there, in words."""
    target = absolute(path)
    for folder in target.parents:
        name = str(target).removeprefix(str(folder)).lstrip("/")
        if not name or not folder.name:
            break
        if matches(name, RUN_FILES) and is_run(folder):
            return f"the run in {folder}"
        if matches(name, _MODEL_FILES) and all((folder / each).exists() for each in _MODEL_FILES[:2]):
            return f"the model in {folder}"
        if name in COMPARISON_FILES and (folder / "systems").is_dir():
            return f"the comparison in {folder}"
    return None


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_run(path: PathLike) -> bool:
    """Returns whether a folder is a run's. Other programs have a config.json too."""
    folder = input_path(path)
    try:
        return {"format", "config", "data"} <= set(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return (folder / "checkpoints" / "latest").is_dir()


def model_files(path: PathLike) -> list[Path]:
    """Returns the places where a run or a model folder has its weights, whether or not they exist."""
    return [input_path(path) / name for name in ("weights.safetensors", "model/weights.safetensors")]
