"""PyTorch's side of a job, in each of its setups. Its batches are planned outside the timing, and built inside it."""

import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.common.measuring import say, seconds
from benchmarks.pytorch.accelerated import inference_job, setups, training_job
from benchmarks.pytorch.bert import PyTorchBert
from benchmarks.pytorch.tagger import PyTorchTagger, PyTorchTrainer, Tuning, to_tensors, total
from benchmarks.throughput import prepared
from benchmarks.throughput.jobs import Job, Spec
from cfie_jax.batching.batches import make_batch
from cfie_jax.devices.hardware import ACCELERATOR
from cfie_jax.devices.staging import THREADS
from cfie_jax.effects import RULES


def cpu_tunings(job: Job) -> list[Tuning]:
    """Returns the setups to try on a CPU. Only CFIE's tagger and BERT have a twin in PyTorch."""
    if job.spec.model not in ("tagger", "bert"):
        return []
    copies = (128,) if job.rule.name == "plain" else (64, 256, 1024)
    setups = itertools.product((False, True), (True, False) if len(copies) == 1 else (True,), copies)
    return [Tuning()] if job.model.bert else [Tuning(*each) for each in setups]


def cpu_job(job: Job, tuning: Tuning, trial: int | None = None) -> Callable[[], Any]:
    """Returns what is timed on a CPU, or a `trial` of so many batches. Inference ends with the real tokens' logits."""
    parts, cpu = (job.config.model, job.weights, tuning), torch.device("cpu")
    model: Any = PyTorchBert(*parts, job.model.bert) if job.model.bert else PyTorchTagger(*parts)
    if job.spec.work == "training":
        trainer, schedule = PyTorchTrainer(model, job.config.train), job.schedules[0]
        table = torch.as_tensor(schedule.corpus.lexicon.vectors)

        def train() -> None:
            for step in job.steps[:trial]:
                trainer.step(*schedule.batch(step), table)

        return train
    plan, vectors = job.runner().plan(job.sentences), torch.as_tensor(job.sentences.lexicon.vectors)
    plan, wanted = plan[:: max(1, len(plan) // trial)] if trial else plan, RULES[job.rule.name].reads
    model.eval()

    @torch.inference_mode()
    def run() -> dict[str, list]:
        batches = (to_tensors(make_batch(job.sentences, *planned), cpu) for planned in plan)
        logits = [
            model.counterfactual(each, vectors) if len(wanted) > 1 else [total(model(each, vectors))]
            for each in batches
        ]
        return {name: [each[at].numpy() for each in logits] for at, name in enumerate(wanted)}

    return run


def measure(
    specs: Sequence[Spec], compiled: bool, models: Path, outside: float, rounds: int, wait: Callable[[], None]
) -> dict[str, dict[str, Any]]:
    """For a GPU: for each spec, the figures of each setup with or without `torch.compile`, or its error.

    The largest batch comes first, since the compiled kernels are tuned for the first that they see.
    """
    jax.config.update("jax_platforms", "cpu")
    torch.set_float32_matmul_precision("high")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    jobs = [
        Job(spec, prepared.load(models)[spec.model], ACCELERATOR, outside)
        for spec in sorted(specs, key=lambda spec: -spec.batch)
    ]
    chosen = [setup for setup in setups(device, jobs[0].model.bert) if ("compiled" in setup) == compiled]
    for job in jobs if "compiled" in chosen else ():
        _tried("compiled", job, device, 0)
    wait()
    return {job.spec.name: {setup: _tried(setup, job, device, rounds) for setup in chosen} for job in jobs}


def _tried(setup: str, job: Job, device: torch.device, rounds: int) -> dict[str, Any]:
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            run, spans = _in_setup(setup, job, device, pool)
            found = spans(run())
            return {"seconds": [seconds(run) for _ in range(rounds)], "output": found, "torch": str(torch.__version__)}
    except Exception as error:  # Any setup may fail on a given card or version, and the others still count.
        say(f"PyTorch's setup {setup} failed for {job.spec.name}: {error}")
        return {"error": f"{type(error).__name__}: {error}"[:500]}
    finally:
        gc.collect()
        torch.cuda.empty_cache()


def _in_setup(setup: str, job: Job, device: torch.device, pool: ThreadPoolExecutor) -> tuple[Callable, Callable]:
    """The job, and a function from its result to spans over the corpus."""
    model = (setup, job.config, job.model.bert, job.weights)
    if job.spec.work == "training":
        schedule, steps = job.schedules[0], job.steps
        vectors = schedule.corpus.lexicon.vectors
        return training_job(*model, vectors, lambda: pool.map(schedule.batch, steps), device, True), lambda _: None
    sentences, plan = job.sentences, job.runner().plan(job.sentences)

    def batches() -> Iterator:
        return pool.map(lambda planned: make_batch(sentences, *planned), plan)

    def in_corpus(found: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        pairs = zip(plan, found, strict=True)
        return np.vstack([own[:, 1:] + sentences.starts[rows[own[:, :1]]] * [1, 1, 0] for (rows, _), (own, _) in pairs])

    return inference_job(*model, sentences.lexicon.vectors, batches, device, True), in_corpus
