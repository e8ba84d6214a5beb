"""An output that grows part by part, and that the same job takes up again after a kill or a full disk."""

import contextlib
import gzip
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO, Self

import filelock

from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import absolute, atomic_write, digest, is_remote, write_json, writing
from cfie_jax.support.messages import CfieError, inform
from cfie_jax.support.permissions import keep_permissions


class Draft(contextlib.ExitStack):
    """It lies in a hidden folder beside the output, or for a bucket in the cache, until it is whole.

    `job` is a hash of all that decides the output. A draft of another job, or of none, is begun again.
    """

    def __init__(self, output: str, job: str | None) -> None:
        super().__init__()
        self._output, self._job, target = output, job, absolute(output)
        place = cache_folder() / "drafts" / digest(output)[:32] if is_remote(output) else Path(target)
        self._folder = place.with_name(f".{place.name[:100]}.{digest(place.name)[:8]}.partial")
        self._file, self._note = self._folder / "rows", self._folder / "progress.json"
        self.rows = 0
        """How many of the input's rows it has."""

    def __enter__(self) -> Self:
        with writing(self._output):
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            try:
                self.enter_context(filelock.FileLock(self._folder / "lock", blocking=False))
            except filelock.Timeout as error:
                raise CfieError(f"Another process is writing {self._output}.") from error
            self.callback(self._remove_if_useless)
            self.rows, size = self._progress()
            self._stream = self.enter_context(open(self._file, "ab", buffering=0))
            self._stream.truncate(size)
        return self

    def _progress(self) -> tuple[int, int]:
        with contextlib.suppress(OSError, ValueError, KeyError):
            note = json.loads(self._note.read_bytes())
            if self._job and note["job"] == self._job and self._file.stat().st_size >= note["bytes"]:
                inform(f"Resuming {self._output} after {note['rows']:,} row(s).")
                return note["rows"], note["bytes"]
            inform(f"The unfinished {self._output} was of another input, model or setting, so it is begun again.")
        self._note.unlink(missing_ok=True)
        return 0, 0

    def append(self, content: bytes, rows: int) -> None:
        """The rows count only once they are on the disk."""
        if self._output.endswith(".gz") and not is_remote(self._output):
            content = gzip.compress(content, 3, mtime=0)
        with writing(self._output):
            rest = memoryview(content)
            while rest:
                rest = rest[self._stream.write(rest) :]
            os.fsync(self._stream.fileno())
            self.rows += rows
            if rows:
                write_json(self._note, {"job": self._job, "rows": self.rows, "bytes": self._file.stat().st_size})

    def finish(self, convert: Callable[[IO[bytes], IO[bytes]], object] | None) -> None:
        """Makes it the output, as it is or converted."""
        if convert or is_remote(self._output):
            with self._file.open("rb") as parts, atomic_write(self._output) as output:
                (convert or shutil.copyfileobj)(parts, output)
        else:
            with writing(self._output):
                keep_permissions(absolute(self._output), self._file)
                self._file.replace(absolute(self._output))
        self.rows = 0

    def _remove_if_useless(self) -> None:
        if not (self.rows and self._job):
            shutil.rmtree(self._folder, ignore_errors=True)
