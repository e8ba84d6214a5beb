"""Fetching an encoder or an exported model from the Hugging Face hub. Weights come last, once the rest has passed.

An encoder comes through the hub's own cache, and is linked into ours, which can be copied to another host. It is opened
from there without the network ever after. For a model, the hub is asked each time which commit the name stands for, and
the cache answers if the hub does not.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

import filelock

from cfie_jax.pretrained.checkpoints import (
    INDEX,
    SMALL_FILES,
    WEIGHTS,
    lacks,
    require_tokenizer_and_weights,
    weight_files,
)
from cfie_jax.pretrained.configs import CONFIG
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import PathLike, draft_folder, writing
from cfie_jax.support.messages import CfieError, inform, warn

DESCRIPTION = "model.json"
_COMPLETE = ".complete"
"""The file that ends an encoder's download, and has its commit."""
_TIMEOUT = 10
"""How many seconds the hub may take to list a repository's files."""
_NO_MODEL = "{name} on the hub holds no model: it has no model.json, which cfie export writes."
Choose = Callable[[Path, Collection[str] | None], Iterable[str]]
"""Gets a repository's folder and, if the hub has answered, its list of files."""


def fetch_encoder(name: str, check_config: Callable[[Path, str], None]) -> Path:
    """Returns the folder of `repository[@revision]` in the cache. `check_config` gets one that has its config.json."""
    repository, _, revision = name.partition("@")
    plain, folder = (cache_folder() / "encoders" / each.replace("/", "--") for each in (repository, name))
    if revision and revision == fetched_commit(plain):
        return plain
    is_copied = folder.is_dir() and all((folder / file).is_file() for file in weight_files(folder))
    if not (folder / _COMPLETE).exists() and not is_copied:
        inform(f"Fetching the encoder {name}")
        snapshot = _download(name, "encoder", CONFIG, partial(_encoder_files, name, check_config))
        with writing(folder), filelock.FileLock(f"{folder}.lock"), draft_folder(folder, is_cache=True) as draft:
            _link(snapshot, draft)
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
    return folder


def fetched_commit(folder: Path) -> str | None:
    return (folder / _COMPLETE).read_text() or None if (folder / _COMPLETE).is_file() else None


def at_commit(name: str, commit: str | None) -> str:
    """Returns the name under which the hub has an encoder as it was, wherever its branch has moved since."""
    return f"{name.partition('@')[0]}@{commit}" if commit and not Path(name).expanduser().is_dir() else name


def _download(name: str, kind: str, first: str, choose: Choose, cache: Path | None = None) -> Path:
    """Returns a repository's folder in the hub's cache, with the file `first` and then those that `choose` yields.

    The library retries, and answers from the cache when the hub does not.
    """
    import huggingface_hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    repository, _, revision = name.partition("@")

    def fetch(file: str, revision: str) -> Path | None:
        with _reaching(name, kind), contextlib.suppress(RemoteEntryNotFoundError):
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision or None, cache_dir=cache))
        return None

    if (fetched := fetch(first, revision)) is None:
        raise lacks(name, first) if kind == "encoder" else CfieError(_NO_MODEL.format(name=name))
    snapshot, listed = fetched.parent, None  # It is named after the commit.
    with contextlib.suppress(CfieError), _reaching(name, kind):
        found = huggingface_hub.HfApi().model_info(repository, revision=snapshot.name, timeout=_TIMEOUT)
        listed = [file.rfilename for file in found.siblings or () if is_inside(file.rfilename)]
    for file in choose(snapshot, listed):
        if not (snapshot / file).is_file():
            fetch(file, snapshot.name)
    return snapshot


def _encoder_files(
    name: str, check_config: Callable[[Path, str], None], snapshot: Path, listed: Collection[str] | None
) -> Iterator[str]:
    """Yields the files in turn, so that the index of shards is read once it is there. The list only saves requests."""
    check_config(snapshot, name)
    if listed is not None:
        require_tokenizer_and_weights(listed, name, None)
    elif all((snapshot / file).is_file() for file in weight_files(snapshot)):
        return
    for file in (*SMALL_FILES, WEIGHTS, INDEX):
        if (listed is None or file in listed) and not (file == INDEX and (snapshot / WEIGHTS).is_file()):
            yield file
    for file in weight_files(snapshot):
        yield file
        if not (snapshot / file).is_file():
            raise lacks(name, file)


def _link(snapshot: Path, folder: Path) -> None:
    folder.mkdir()
    for file in (file for file in (*SMALL_FILES, INDEX, *weight_files(snapshot)) if (snapshot / file).is_file()):
        try:
            os.link((snapshot / file).resolve(), folder / file)
        except OSError:  # The caches are on different disks.
            shutil.copyfile(snapshot / file, folder / file)
    (folder / _COMPLETE).write_text(snapshot.name)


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

    def files(folder: Path, listed: Collection[str] | None) -> Collection[str]:
        if listed is None:
            warn(f"The hub does not say what {name} holds now. Its copy in the cache is used.")
        if missing := [file for file in choose(folder, listed or ()) if not (folder / file).exists()]:
            inform(f"Fetching the model {name}")
        return missing

    return _download(name, "model", DESCRIPTION, files, cache_folder() / "models")


@contextlib.contextmanager
def _reaching(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client's errors, and its HTTP library's, have no common base.
        raise CfieError(
            f"The {kind} {name!r} is not a folder and cannot be fetched from the hub "
            f"({type(error).__name__}: {' '.join(str(error).split())[:1000]})."
        ) from error
