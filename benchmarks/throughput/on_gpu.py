"""The steps and a whole run on one GPU, in under 8 minutes. Each job compiles in a process of its own."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.throughput import bundle, ours, theirs
from benchmarks.throughput.figures import aims, job_figures
from benchmarks.throughput.jobs import Spec
from benchmarks.throughput.turns import TaskFailed, in_turns
from benchmarks.throughput.whole_run import same_bits, whole_runs

BATCHES = {"tagger": (32, 2048), "bert": (32, 256)}
SMALL_BATCHES = dict.fromkeys(BATCHES, (8, 8))
ALL_SECONDS, READY_SECONDS, TURN_SECONDS, RUN_SECONDS = 460, 170, 80, 100
"""The limits of the whole benchmark, of compiling the jobs, of each process's timings, and of each whole run."""


def specs_of(batches: dict[str, tuple[int, int]], small: bool) -> list[Spec]:
    counts = (2, 2) if small else (100, 20)
    found = [
        Spec(model, work, batch, count)
        for model, sizes in batches.items()
        for work in ("training", "inference", "counterfactual")[: 3 if model == "tagger" else 2]
        for batch, count in zip(sizes, counts, strict=True)
        if (model, work) != ("bert", "training") or batch == sizes[1]
    ]
    return list(dict.fromkeys([*found, *([] if small else [Spec("tagger", "training", 32, 100, seeds=8)])]))


def measure(path: Path, folder: Path, small: bool) -> Iterator[dict[str, Any]]:
    """All the figures so far, after each part."""
    started, contents = time.monotonic(), bundle.unpack(path, folder)
    batches, rounds = (SMALL_BATCHES, 1) if small else (BATCHES, 3)
    runs: dict[str, Any] = {}
    our_results: dict[str, Any] = {}
    their_results: dict[str, dict] = defaultdict(dict)

    def figures() -> dict[str, Any]:
        jobs = {name: job_figures(own, their_results[name]) for name, own in our_results.items()}
        machines = [own["machine"] for own in our_results.values() if "machine" in own]
        return dict(zip(["machine"], machines, strict=False)) | {
            "data": contents["config"]["data"]["source"],
            "seed": contents["config"]["seed"],
            "seconds": round(time.monotonic() - started),
            "aims": aims(runs, jobs, batches),
            "same_bits": same_bits(folder),
            "whole_runs": runs,
            "jobs": jobs,
        }

    for name, run in whole_runs(folder, None if small else RUN_SECONDS):
        runs[name] = run
        yield figures()

    def task(side: Callable, model: str, *arguments: Any) -> partial:
        return partial(side, *arguments, folder / bundle.MODELS, contents["outside_bias"][model], rounds)

    specs = specs_of(batches, small)
    compared = [spec for spec in specs if spec.seeds == 1 and spec.work != "counterfactual"]
    groups = [list(own) for _, own in itertools.groupby(compared, lambda spec: (spec.model, spec.work))]
    kinds = (False, True) if torch.cuda.is_available() else (False,) if small else ()
    tasks = [task(ours.measure, spec.model, spec) for spec in specs]
    tasks += [task(theirs.measure, own[0].model, own, compiled) for compiled in kinds for own in groups]
    left = ALL_SECONDS - (time.monotonic() - started)
    results = (each(lambda: None) for each in tasks) if small else in_turns(tasks, READY_SECONDS, TURN_SECONDS, left)
    for each, result in zip(tasks, results, strict=True):
        failed = {"error": str(result)} if isinstance(result, TaskFailed) else None
        if each.func is ours.measure:
            our_results[each.args[0].name] = failed or result
        else:
            for spec in each.args[0]:
                kind = "compiled setups" if each.args[1] else "other setups"
                their_results[spec.name] |= {kind: failed} if failed else result[spec.name]
        yield figures()
