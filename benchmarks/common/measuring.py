"""Clocks, counters and the description of the machine."""

import contextlib
import platform
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import joblib

Job = Callable[[], object]
"""Does some work, and returns only when it is done."""


def seconds(job: Job) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def in_rounds(jobs: Mapping[str, Job], rounds: int) -> dict[str, list[float]]:
    """Every job runs once in each round, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times[name].append(seconds(job))
    return times


def settle_heap(jobs: Mapping[str, Job], most_rounds: int = 4) -> None:
    """Untimed rounds, until one needs no more memory. A step that gets fresh pages pays for faulting them in."""
    for _ in range(most_rounds):
        before = peak_resident_mb()
        in_rounds(jobs, 1)
        if peak_resident_mb() < 1.01 * before:
            return


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def peak_resident_mb(usage: resource.struct_rusage | None = None) -> float:
    """Of this process, or of the one whose usage is given."""
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def held_bytes(compiled: Any) -> int:
    """One device's arguments, outputs and scratch space, for a compiled program."""
    use = compiled.memory_analysis()
    return use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes - use.alias_size_in_bytes


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def compilations(name: str = "") -> Iterator[list[float]]:
    """Collects the seconds that XLA takes over each program that it compiles, if it has `name` in its name."""
    durations: list[float] = []

    def listen(event: str, duration_secs: float, **details: Any) -> None:
        if event.endswith("backend_compile_duration") and name in details.get("fun_name", ""):
            durations.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield durations
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def machine(*packages: str) -> dict[str, Any]:
    cpus = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.+)", cpus)
    return {
        "device": jax.devices()[0].device_kind,
        "cpu": name[1] if name else platform.machine(),
        "vector_instructions": next((each for each in ("avx512f", "avx2", "asimd") if f" {each} " in cpus), None),
        "cores": joblib.cpu_count(),
        "python": platform.python_version(),
        **{package: metadata.version(package) for package in ("jax", "flax", *packages)},
    }
