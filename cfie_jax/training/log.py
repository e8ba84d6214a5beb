"""`log.jsonl`: what training has measured so far."""

import json
from typing import Any

from etils import epath

from cfie_jax.files import write_bytes

FORMAT = 1


class Log:
    """Lines after `step` are dropped on opening, since a resumed run takes those steps again."""

    def __init__(self, path: epath.Path, step: int) -> None:
        self._path = path
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        self._lines = [line for line in lines if json.loads(line)["step"] <= step]

    def add(self, step: int, **values: Any) -> None:
        self._lines.append(json.dumps({"format": FORMAT, "step": step} | values) + "\n")
        write_bytes(self._path, "".join(self._lines).encode())
