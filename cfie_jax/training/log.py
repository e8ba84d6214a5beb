"""`log.jsonl` and TensorBoard's events: what training has measured so far. The first host writes them."""

import contextlib
import hashlib
import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from etils import epath

from cfie_jax.devices import hosts
from cfie_jax.support.files import is_remote, write_bytes, writing
from cfie_jax.support.messages import warn

FORMAT = 1
FILE = "log.jsonl"
UPLOAD_SECONDS, LEAST_SECONDS = 10, 1
"""The usual time between two writes to a bucket, and the least that it allows for one object."""


def read_log(folder: epath.Path) -> list[dict[str, Any]]:
    """Returns the entries of the lines that are whole."""
    return [entry for line in _content(folder).splitlines() if (entry := _parsed(line))]


def _content(folder: epath.Path) -> bytes:
    return (folder / FILE).read_bytes() if (folder / FILE).exists() else b""


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except ValueError:
        return None
    return entry if isinstance(entry, dict) and isinstance(entry.get("step"), int) else None


def _mend(folder: epath.Path) -> None:
    """Removes any damaged lines from the log, and keeps the original beside it."""
    content = _content(folder)
    lines = [line for line in content.splitlines() if line.strip()]
    if len(whole := list(filter(_parsed, lines))) < len(lines):
        copy = folder / f"{FILE}.damaged-{hashlib.sha256(content).hexdigest()[:8]}"
        write_bytes(copy, content)
        write_bytes(folder / FILE, b"".join(line + b"\n" for line in whole))
        warn(f"{folder / FILE} has {len(lines) - len(whole)} damaged line(s), and goes on without them. See {copy}.")


def _tensorboard() -> Any:
    """Imports tensorboardX while hiding PyTorch, which it would spend seconds importing for a type annotation."""
    modules: dict[str, Any] = sys.modules
    hides = "torch" not in modules
    modules.setdefault("torch", None)
    try:
        from tensorboardX import event_file_writer
    finally:
        if hides:
            del modules["torch"]
    return event_file_writer


class _Events:
    """TensorBoard's file. SummaryWriter would write it in a thread, whose death on a full disk hangs the run."""

    def __init__(self, folder: epath.Path, first_step: int) -> None:
        self._folder, self._library = folder, _tensorboard()
        with writing(folder):
            if not is_remote(folder):
                folder.mkdir(parents=True, exist_ok=True)
            self._writer = self._library.EventsWriter(str(folder / "events"))
        self.add(first_step, session_log={"status": "START"})  # TensorBoard drops earlier events from this step on.

    def add(self, step: int, **content: Any) -> None:
        with writing(self._folder):
            self._writer.write_event(self._library.event_pb2.Event(wall_time=time.time(), step=step, **content))

    def flush(self) -> None:
        with writing(self._folder):
            self._writer.flush()

    def close(self) -> None:
        with writing(self._folder):
            self._writer.close()


class _Uploads:
    """Writes to a bucket in a thread, and only the latest of what has been asked for since the last time."""

    def __init__(self, write: Callable[[], None]) -> None:
        self._write, self._thread, self._closing = write, ThreadPoolExecutor(1), threading.Event()
        self._last: Future | None = None

    def ask(self) -> None:
        if self._last and self._last.done():
            self._last.result()
        if not self._last or self._last.running() or self._last.done():
            self._last = self._thread.submit(self._write_and_rest)

    def _write_and_rest(self) -> None:
        self._write()
        time.sleep(LEAST_SECONDS)
        self._closing.wait(UPLOAD_SECONDS - LEAST_SECONDS)

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()
        if self._last:
            self._last.result()


class Log:
    """A run's log. Opening it drops the lines after `step`, since a resumed run takes those steps again.

    Every host opens it and adds to it, so that all of them stop if the first cannot write.
    """

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._folder = folder
        self._lines: list[str] = []
        self._events: _Events | None = None
        self._uploads = _Uploads(self._store) if is_remote(folder) else None
        hosts.from_leader(lambda: self._open(step))

    def _open(self, step: int) -> None:
        _mend(self._folder)
        self._lines = [json.dumps(entry) + "\n" for entry in read_log(self._folder) if entry["step"] <= step]
        self._events = _Events(self._folder / "tensorboard", step + 1)

    def add(self, step: int, **values: Any) -> None:
        hosts.from_leader(lambda: self._write(step, values))

    def _write(self, step: int, values: dict[str, Any]) -> None:
        assert self._events is not None
        self._lines.append(json.dumps({"format": FORMAT, "step": step} | values) + "\n")
        self._events.add(step, summary={"value": [{"tag": tag, "simple_value": each} for tag, each in values.items()]})
        (self._uploads.ask if self._uploads else self._store)()

    def _store(self) -> None:
        assert self._events is not None
        write_bytes(self._folder / FILE, "".join(self._lines).encode())
        self._events.flush()

    def close(self) -> None:
        with contextlib.closing(self._events) if self._events else contextlib.nullcontext():
            if self._uploads:
                self._uploads.close()
