"""Checksums that notice a damaged or changed file, without reading a large one at every start."""

import contextlib
import functools
import hashlib
import json
import os
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import WriteError, digest, write_json

_REMEMBERED_FROM = 1 << 22
"""A file of fewer bytes is read each time."""
_DAY = 24 * 3600


def checksum(*parts: Any) -> str:
    """Returns the CRC-32 of some bytes, which is several times as fast as a hash and misses no flipped bit."""
    return f"{functools.reduce(lambda total, part: zlib.crc32(part, total), parts, 0):08x}"


def file_checksum(path: Path) -> str:
    """Returns a file's CRC-32. A large one is read again once anything has touched it, and otherwise once a day."""
    status = path.stat()
    if status.st_size < _REMEMBERED_FROM:
        return checksum(path.read_bytes())
    note = cache_folder() / "checksums" / f"{hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]}.json"
    stamp = [*_stamp(status), int(time.time() // _DAY)]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if (known := json.loads(note.read_bytes()))["stamp"] == stamp:
            return known["crc32"]
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    if time.time() - status.st_ctime > 2:  # A file system's clock may be too coarse to show a further change.
        with contextlib.suppress(WriteError):
            write_json(note, {"stamp": stamp, "crc32": f"{total:08x}"})
    return f"{total:08x}"


def folder_checksums(folder: Path) -> dict[str, str]:
    """Returns the checksum of each file under a folder, by its path there. Hidden files and Python's do not count."""
    return {path.relative_to(folder).as_posix(): file_checksum(path) for path in map(Path, _files_in(folder))}


def folder_stamp(folder: Path) -> str:
    """Returns what changes whenever one of those files does. It reads none of them."""
    return digest([(path, _stamp(os.stat(path))) for path in _files_in(folder)])


def first_damaged(folder: Path, checksums: Mapping[str, str]) -> str | None:
    """Returns the first of these files of a folder that is missing or has another checksum."""
    for name, expected in checksums.items():
        if not (folder / name).is_file() or file_checksum(folder / name) != expected:
            return name
    return None


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _files_in(folder: Path) -> list[str]:
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        files += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(os.path.isfile, files))
