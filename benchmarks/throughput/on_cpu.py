"""The steps on a CPU, in f32. All of a model's jobs run once in each round, in one process, beside PyTorch's."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from torch._dynamo.exc import TorchDynamoException

from benchmarks.common.measuring import compilations, in_rounds, say, seconds, settle_heap, spread
from benchmarks.pytorch.tagger import Tuning
from benchmarks.throughput import ours, theirs
from benchmarks.throughput.figures import job_figures
from benchmarks.throughput.flops import large_product
from benchmarks.throughput.jobs import Job, Spec
from benchmarks.throughput.prepared import Prepared
from cfie_jax.devices.hardware import CPU

TRIAL_BATCHES = 4
"""How many batches each of PyTorch's setups is tried on."""
TAGGER = (
    Spec("tagger", "training", 32, 32),
    Spec("tagger", "inference", 64, 12),
    Spec("tagger", "counterfactual", 64, 12),
)
OTHERS = (
    (Spec("tagger", "general step", 64, 12),),
    (Spec("bert", "training", 32, 4), Spec("bert", "inference", 32, 6)),
    *((Spec(name, "training", 50, 12), Spec(name, "inference", 64, 12)) for name in ("cgcn", "aggcn")),
    (Spec("joint", "training", 32, 12), Spec("joint", "inference", 64, 4)),
)
"""The further jobs of `--full`, in groups that are timed together."""


def measure(
    model: Callable[[str], Prepared | None], full: bool, rounds: int, tagger: Sequence[Spec] = TAGGER
) -> Iterator[dict[str, Any]]:
    """Yields all the figures so far, after each group of jobs."""
    figures: dict[str, Any] = {"rounds": rounds, "jobs": {}}
    for specs in (tagger, *(OTHERS if full else ())):
        if (prepared := model(specs[0].model)) is None:
            continue
        found, times = side_by_side([Job(spec, prepared, CPU) for spec in specs], rounds, compiles=full)
        figures["jobs"] |= found
        if specs is tagger:
            training, plain, counterfactual = (spec.name for spec in tagger)
            figures |= {
                "counterfactual_over_plain": spread(np.divide(times[counterfactual], times[plain]).tolist())["median"],
                "train_over_pytorch_tuned": found[training]["over_pytorch"]["median"],
                "counterfactual_over_pytorch_tuned": found[counterfactual]["over_pytorch"]["median"],
                "train_share_of_peak": found[training]["share_of_peak"],
            }
        yield figures
        jax.clear_caches()


def side_by_side(jobs: Sequence[Job], rounds: int, compiles: bool) -> tuple[dict[str, Any], dict[str, list[float]]]:
    """Returns each job's figures, and the seconds of its rounds."""
    product, product_flops = large_product()
    timed: dict[str, Callable[[], Any]] = {"product": product}
    own, peers = {}, {}
    for job in jobs:
        say(f"Compiling {job.spec.name}, and tuning PyTorch's")
        with compilations() as durations:
            timed[job.spec.name] = ours.job_for(job)
            own[job] = job.sizes() | {"output": timed[job.spec.name]()}
        own[job]["compiled"] = {"programs": len(durations), "seconds": round(sum(durations), 1)}
        if tunings := theirs.cpu_tunings(job):
            best = _fastest(job, tunings)
            best = _fastest(job, [best, dataclasses.replace(best, compiled=True)]) if compiles else best
            timed[f"PyTorch: {job.spec.name}"] = run = theirs.cpu_job(job, best)
            peers[job] = repr(best), run()
    settle_heap(timed, most_rounds=1)
    times, found = in_rounds(timed, rounds), {}
    for job in jobs:
        name, setups = job.spec.name, {}
        if job in peers:
            setups[peers[job][0]] = {"seconds": times[f"PyTorch: {name}"], "output": peers[job][1]}
        found[name] = job_figures(own[job] | {"seconds": times[name]}, setups)
        if errors := [setup["error"] for setup in found[name]["pytorch"].values() if "error" in setup]:
            raise RuntimeError(f"PyTorch's {name} is not ours, so its time would mean nothing: {errors[0]}")
        if "tflops" in found[name]:
            found[name]["share_of_peak"] = found[name]["tflops"] * 1e12 * min(times["product"]) / product_flops
    return found, times


def _fastest(job: Job, tunings: Sequence[Tuning]) -> Tuning:
    """Returns the tuning with the best time in three rounds of a short trial, of which the first warms it up."""

    def least_time(tuning: Tuning) -> float:
        trial = theirs.cpu_job(job, tuning, TRIAL_BATCHES)
        try:
            return min(seconds(trial) for _ in range(3))
        except TorchDynamoException as error:
            say(f"torch.compile does not work here ({type(error).__name__}).")
            return np.inf

    return min(tunings, key=least_time) if len(tunings) > 1 else tunings[0]
