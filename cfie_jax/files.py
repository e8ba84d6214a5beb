"""Stored files: written whole or not at all, and read with their format version checked."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from etils import epath

from cfie_jax.messages import CfieError, warn

PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def absolute(path: PathLike) -> epath.Path:
    """A local path made absolute, as Orbax requires. An address such as `gs://...` is left alone."""
    return epath.Path(path if is_remote(path) else os.path.abspath(os.path.expanduser(path)))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    target = epath.Path(path if is_remote(path) else os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with draft.open("wb") as stream:
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_to_cache(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """A cache that cannot be written costs time and nothing else, so it gets a warning and not an error."""
    try:
        with replacing(path) as stream:
            write(stream)
    except OSError as error:
        warn(f"The cache in {path.parent} cannot be written ({error.strerror}), so this work will be repeated.")


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def write_json(path: PathLike, value: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(value, indent=indent) + "\n").encode())


def read_versioned(path: PathLike, newest: int) -> dict[str, Any]:
    """A JSON object of ours, whose `format` must be one that this release knows."""
    try:
        value = json.loads(epath.Path(path).read_bytes())
    except ValueError as error:
        raise CfieError(f"{path} is damaged: it is not valid JSON ({error}).") from error
    check_format(value, newest, path)
    return value


def check_format(value: Any, newest: int, path: PathLike) -> None:
    if not isinstance(value, dict) or not isinstance(value.get("format"), int):
        raise CfieError(f"{path} was not written by cfie_jax: it has no format version.")
    if value["format"] > newest:
        raise CfieError(
            f"{path} has format {value['format']}, and this release reads up to {newest}. Upgrade cfie_jax."
        )


def digest(value: Any) -> str:
    """The SHA-256 of a value's JSON form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: PathLike) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
