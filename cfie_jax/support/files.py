"""Files on a disk or in a bucket: opening inputs, atomic writes, format versions and hashes."""

import contextlib
import errno
import gzip
import hashlib
import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Self, cast

from etils import epath
from etils.epath.gpath import PosixGPath

from cfie_jax.support.messages import CfieError, warn
from cfie_jax.support.permissions import PathLike as PathLike
from cfie_jax.support.permissions import keep_permissions


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


class WriteError(CfieError):
    """A file could not be written."""


def absolute(path: PathLike) -> epath.Path:
    """Returns a local path with `~` and links resolved. An address such as `gs://...` is unchanged."""
    return epath.Path(path if is_remote(path) else os.path.realpath(input_path(path)))


def input_path(path: PathLike) -> Path:
    """Returns the path of an input that the user named, on a disk or at an address such as `gs://...`.

    Either kind can be joined, renamed, listed, searched with `rglob` and opened with `open("rb")`.
    Do not pass the result to `Path`, which would make a local path of an address.
    """
    if not is_remote(path):
        return Path(os.path.expanduser(path))
    remote = _RemoteInput(path)
    try:
        remote.exists()
    except Exception as error:  # Storage libraries have errors of their own, for credentials above all.
        raise CfieError(f"{path} cannot be reached ({type(error).__name__}: {str(error)[:300]}).") from error
    return cast(Path, remote)


class _RemoteInput(PosixGPath):
    """An epath path, with the parts of `pathlib.Path` that readers need and epath lacks."""

    def iterdir(self) -> Iterator[Self]:
        """Skips the folder itself, which is listed too if it was made in a bucket's console."""
        return (child for child in super().iterdir() if child != self)

    def rglob(self, pattern: str) -> Iterator[Self]:
        for child in self.iterdir():
            if child.match(pattern):
                yield child
            if child.is_dir():
                yield from child.rglob(pattern)

    def open(self, mode: str = "rb", **options: Any) -> IO[Any]:
        """epath's own would be TensorFlow's nonstandard file, wherever that is installed."""
        import fsspec

        return fsspec.open(str(self), mode, **options).open()


def same_file(first: Path, second: Path) -> bool:
    """Returns whether two paths lead to one file, or would if it existed."""
    if absolute(first) == absolute(second):
        return True
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def is_stream(path: PathLike) -> bool:
    """Returns whether a path is a pipe, a device or an open descriptor, which is written to and never replaced."""
    if is_remote(path):
        return False
    local = input_path(path)
    special = os.path.exists(local) and not (local.is_file() or local.is_dir())
    return special or bool(re.fullmatch(r"/dev/(stdout|stderr|fd/\d+)", str(local)))


def file_stamp(path: Path) -> list[Any]:
    """Returns a file's size, times of change and location: a cheap way to notice that it has changed."""
    if is_remote(path):
        status = epath.Path(path).stat()
        return [status.length, status.mtime, str(path)]
    return [path.stat().st_size, path.stat().st_mtime_ns, path.stat().st_ctime_ns, str(path.resolve())]


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turns a failure to write into an error that names the file and the remedy."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)  # NumPy and shutil give no number.
        raise WriteError(
            f"{path} cannot be written: {error.strerror or str(error)[:300]}. "
            f"{'Make room' if full else 'Mend that'} and run the same command again."
        ) from error


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Opens a file that replaces `path` only once it is complete. It is gzipped if its name ends in `.gz`.

    A pipe or a device is written to directly.
    """
    with writing(path), open(input_path(path), "ab") if is_stream(path) else _draft_of(absolute(path)) as stream:
        if os.fspath(path).endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield stream


@contextlib.contextmanager
def _draft_of(target: epath.Path) -> Iterator[IO[bytes]]:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if os.path.exists(target):
            Path(draft).touch(0o600)  # Nobody else may open it before it has the target's permissions.
        with draft.open("wb") as stream:
            keep_permissions(target, draft)
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def draft_folder(target: Path, is_cache: bool = False) -> Iterator[Path]:
    """Yields a path in a scratch folder. The folder that the caller puts there becomes `target` once it is complete.

    In a cache, another process may have been faster, and its folder stays.
    """
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name[:50]}.") as scratch:
            yield (draft := Path(scratch, "draft"))
            try:
                draft.replace(target)
            except OSError:
                if not (is_cache and target.is_dir()):
                    raise


def write_to_cache(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """Writes a cache entry. A failure costs only time, so it is a warning and not an error."""
    try:
        with atomic_write(path) as stream:
            write(stream)
    except WriteError as error:
        reason = getattr(error.__cause__, "strerror", None) or error.__cause__
        warn(f"The cache in {path.parent} cannot be written ({reason}), so this work will be repeated.")


def write_bytes(path: PathLike, content: bytes) -> None:
    if is_remote(path) and not os.fspath(path).endswith(".gz"):  # An object appears whole, so it needs no draft.
        with writing(path):
            epath.Path(path).write_bytes(content)
        return
    with atomic_write(path) as stream:
        stream.write(content)


def write_json(path: PathLike, value: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(value, indent=indent) + "\n").encode())


def read_versioned(path: PathLike, newest: int) -> dict[str, Any]:
    """Reads a JSON object that cfie_jax wrote, and refuses it if its `format` is above `newest`."""
    try:
        value = json.loads(epath.Path(path).read_bytes())
    except ValueError as error:
        raise CfieError(
            f"{path} is damaged: it is not valid JSON ({error}). Put back a whole copy, or train in another workdir."
        ) from error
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
    """Returns the SHA-256 of a value's JSON form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: PathLike) -> str:
    with input_path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
