"""`log.jsonl` and TensorBoard's events: what training has measured so far. The first host writes them."""

import json
import sys
from typing import Any

from etils import epath

from cfie_jax import hosts
from cfie_jax.files import write_bytes

FORMAT = 1


def read_log(folder: epath.Path) -> list[dict[str, Any]]:
    path = folder / "log.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _summary_writer() -> Any:
    """Where PyTorch is installed, tensorboardX would spend seconds importing it, for a type annotation."""
    modules: dict[str, Any] = sys.modules
    hides = "torch" not in modules
    modules.setdefault("torch", None)
    try:
        from tensorboardX import SummaryWriter
    finally:
        if hides:
            del modules["torch"]
    return SummaryWriter


class Log:
    """Lines after `step` are dropped on opening, since a resumed run takes those steps again."""

    def __init__(self, folder: epath.Path, step: int) -> None:
        self._path, self._events = folder / "log.jsonl", None
        lines = self._path.read_text().splitlines(keepends=True) if hosts.leads() and self._path.exists() else []
        self._lines = [line for line in lines if json.loads(line)["step"] <= step]
        if hosts.leads():
            self._events = _summary_writer()(str(folder / "tensorboard"), purge_step=step + 1, flush_secs=20)

    def add(self, step: int, **values: Any) -> None:
        if self._events is None:
            return
        self._lines.append(json.dumps({"format": FORMAT, "step": step} | values) + "\n")
        write_bytes(self._path, "".join(self._lines).encode())
        for name, value in values.items():
            self._events.add_scalar(name, value, step)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
