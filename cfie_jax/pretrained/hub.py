"""Fetching an encoder from the Hugging Face hub. Its weights come last, once its config and its list of files pass.

A name is downloaded once into the cache, and opened from there without the network ever after.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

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
from cfie_jax.support.files import write_bytes
from cfie_jax.support.messages import CfieError, inform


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


@contextlib.contextmanager
def _reaching(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client's errors, and its HTTP library's, have no common base.
        raise CfieError(
            f"The encoder {name!r} is not a folder and cannot be fetched from the hub "
            f"({type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]})."
        ) from error
