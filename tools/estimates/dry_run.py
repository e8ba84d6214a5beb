"""Running a whole command while its programs are compiled for absent GPUs, and answer with zeros at once.

The command's results then mean nothing. What is left of its time is the host's.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax.devices import hardware
from cfie_jax.devices.mesh import REPLICATED, make_mesh, place
from cfie_jax.devices.programs import Program
from cfie_jax.inference import word_states
from tools.estimates.kernels import estimate


@contextlib.contextmanager
def on_absent_devices(devices: Sequence[Any]) -> Iterator[list[dict[str, Any]]]:
    """Yields a list that gets each program's figures: its estimate, `calls`, and processor seconds spent on it."""
    programs: list[dict[str, Any]] = []
    mesh: Mesh = make_mesh(devices[:1])

    def compiled(program: Program, *arguments: Any) -> Future:
        clock = [time.process_time()]
        lowered = program.on(mesh).trace(*arguments).lower()
        clock.append(time.process_time())
        executable = lowered.compile()
        clock.append(time.process_time())
        figures: dict[str, Any] = {"name": program.name, "calls": 0, **estimate(executable.as_text())}
        zeros = jax.tree.map(lambda out: np.full(out.shape, out.dtype == bool, out.dtype), lowered.out_info)
        answer = place(zeros, make_mesh(), REPLICATED)
        clock.append(time.process_time())
        spent = zip(("trace_seconds", "compile_seconds", "estimate_seconds"), np.diff(clock).tolist(), strict=True)
        figures.update(spent)
        programs.append(figures)

        def call(*_: Any) -> Any:
            figures["calls"] += 1
            return answer

        done: Future = Future()
        done.set_result(call)
        return done

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(word_states, "cache_folder", lambda: Path(scratch)),  # No real run may find these zeros.
        mock.patch.object(Program, "_compile", compiled),
        mock.patch.object(hardware, "CPU", hardware.ACCELERATOR),
    ):
        yield programs


def totals(programs: Sequence[dict[str, Any]], processor_seconds: float) -> dict[str, float]:
    """Returns a command's seconds: the device's estimate, and the host's in tracing, compiling and all the rest."""
    traced, compiled, estimated = (
        sum(each[f"{stage}_seconds"] for each in programs) for stage in ("trace", "compile", "estimate")
    )
    return {
        "device": sum(each["calls"] * each["seconds"] for each in programs),
        "tracing": traced,
        "compiling": compiled,
        "host": processor_seconds - traced - compiled - estimated,
    }
