"""Fetching an encoder or an exported model from the Hugging Face hub. Weights come last, once the rest has passed.

An encoder is downloaded once into the cache, and opened from there without the network ever after. For a model, the hub
is asked each time which commit the name stands for, and the cache answers if the hub does not.
"""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PureWindowsPath

import filelock

from cfie_jax.pretrained.checkpoints import (
    INDEX,
    SMALL_FILES,
    WEIGHTS,
    require_config,
    require_tokenizer_and_weights,
    weight_files,
)
from cfie_jax.pretrained.configs import CONFIG
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import PathLike, write_bytes
from cfie_jax.support.messages import CfieError, inform, warn

DESCRIPTION = "model.json"
_TIMEOUT = 10
"""How many seconds the hub may take to say whether it has a model."""


def fetch_encoder(name: str, check_config: Callable[[Path, str], None]) -> Path:
    """Returns the encoder's folder in the cache. `check_config` gets that folder once config.json is in it."""
    folder = cache_folder() / "encoders" / name.replace("/", "--")
    complete = folder / ".complete"
    if not complete.exists():
        inform(f"Fetching the encoder {name}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            if not complete.exists():
                _download(name, folder, check_config)
                write_bytes(complete, b"")
    return folder


def _download(name: str, folder: Path, check_config: Callable[[Path, str], None]) -> None:
    import huggingface_hub

    try:
        with _reaching(name):
            repository = huggingface_hub.model_info(name)
    except CfieError:
        if all((folder / file).is_file() for file in weight_files(folder)):  # It was copied into the cache.
            return
        raise
    listed = {file.rfilename for file in repository.siblings or ()}

    def fetch(files: Collection[str]) -> None:
        with _reaching(name):
            for file in files:
                huggingface_hub.hf_hub_download(name, file, revision=repository.sha, local_dir=folder)

    require_config(listed, name)
    fetch([CONFIG])
    check_config(folder, name)
    require_tokenizer_and_weights(listed, name, None)
    fetch([file for file in SMALL_FILES if file in listed and file != CONFIG])
    if WEIGHTS in listed:
        fetch([WEIGHTS])
    else:
        fetch([INDEX])
        fetch(weight_files(folder))


def is_hub_name(path: PathLike) -> bool:
    """Returns whether a string reads `owner/name` or `owner/name@revision`, and is not evidently a local path.

    It is one if its first folder exists, or is `runs`, where run folders go by default.
    """
    match = isinstance(path, str) and re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?", path, re.ASCII)
    return bool(match and match[1] != "runs" and not os.path.lexists(match[1]))


def is_inside(name: str) -> bool:
    """Returns whether a path stays inside any folder that it is joined to, on any system."""
    return not PureWindowsPath(name).anchor and ".." not in PureWindowsPath(name).parts


def fetch_model(name: str, choose: Callable[[Path, Collection[str]], Collection[str]]) -> Path:
    """Returns a model's folder in the cache.

    `choose` gets that folder once model.json is in it, and the repository's files. It returns those to fetch.
    """
    import huggingface_hub

    repository, _, revision = name.partition("@")
    api, cache = huggingface_hub.HfApi(), cache_folder() / "models"
    try:
        with _reaching(name, "model"):
            found = api.model_info(repository, revision=revision or None, timeout=_TIMEOUT)
    except CfieError as error:
        cached = huggingface_hub.try_to_load_from_cache(repository, DESCRIPTION, cache, revision or None)
        if not isinstance(cached, str):
            raise
        warn(f"{error} Its copy in the cache is used.")
        return Path(cached).parent
    listed = [file.rfilename for file in found.siblings or () if is_inside(file.rfilename)]
    if DESCRIPTION not in listed:
        raise CfieError(f"{name} on the hub holds no model: it has no {DESCRIPTION}, which cfie export writes.")

    def fetch(file: str, revision: str) -> Path:
        with _reaching(name, "model"):
            return Path(api.hf_hub_download(repository, file, revision=revision or None, cache_dir=cache))

    folder = fetch(DESCRIPTION, revision).parent  # It is named after the commit.
    if missing := [file for file in choose(folder, listed) if not (folder / file).exists()]:
        inform(f"Fetching the model {name}")
    for file in missing:
        fetch(file, folder.name)
    return folder


@contextlib.contextmanager
def _reaching(name: str, kind: str = "encoder") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client's errors, and its HTTP library's, have no common base.
        raise CfieError(
            f"The {kind} {name!r} is not a folder and cannot be fetched from the hub "
            f"({type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]})."
        ) from error
