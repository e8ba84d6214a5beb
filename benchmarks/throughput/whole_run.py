"""A whole run by the command line, from parsed data: first with nothing compiled, and then again."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cfie_jax.evaluation.scores import figure_in


def whole_runs(folder: Path, limit: float | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """The figures of the `cold` run and of the `warm` one, each in a new workdir and within `limit` seconds."""
    variables = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    variables |= {"CFIE_CACHE": str(folder / "cache"), "CFIE_OFFLINE": "1"}

    def cfie(verb: str, *flags: str) -> None:
        command = [sys.executable, "-m", "cfie_jax.main", verb, "--config", str(folder / "run.json"), *flags]
        subprocess.run(command, env=variables, stdout=sys.stderr, check=True, timeout=limit)

    for name in ("cold", "warm"):
        try:
            if name == "cold":
                cfie("prepare")  # It converts the vectors, which is no part of a run from parsed data.
            started = time.perf_counter()
            cfie("train", "--workdir", str(folder / name))
        except subprocess.SubprocessError as error:
            yield name, {"error": type(error).__name__}
            return
        seconds = round(time.perf_counter() - started, 1)
        metrics, timings = (
            json.loads((folder / name / each).read_bytes()) for each in ("metrics.json", "timings.json")
        )
        report = metrics["test"][metrics["rule"]]
        scores = {figure: figure_in(report, figure) for figure in ("few.macro_f1", "macro_f1", "micro_f1")}
        yield name, {"seconds": seconds, "test": scores, "timings": timings}


def same_bits(folder: Path) -> bool | None:
    """Whether the two runs, which have one seed, ended with the same weights. None unless both ended."""
    files = [folder / name / "model" / "weights.safetensors" for name in ("cold", "warm")]
    return files[0].read_bytes() == files[1].read_bytes() if all(each.exists() for each in files) else None
