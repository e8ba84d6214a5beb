"""Our side of a job: the product's own trainer, runner and decoder, with the host's work inside the timing."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from benchmarks.common.measuring import machine, seconds
from benchmarks.throughput import prepared
from benchmarks.throughput.jobs import Job, Spec
from cfie_jax.devices import timings
from cfie_jax.devices.hardware import ACCELERATOR
from cfie_jax.devices.mesh import REPLICATED, place
from cfie_jax.devices.programs import fetch, wait_for_compilers
from cfie_jax.effects import RULES
from cfie_jax.inference.decoding.on_device import DecodingPrograms, DeviceDecoder
from cfie_jax.training.trainer import Trainer


def job_for(job: Job) -> Callable[[], Any]:
    """Returns what is timed. Inference ends with spans in the accelerator's options, and otherwise with the logits."""
    if job.spec.work == "training":
        return _training(job)
    return _to_spans(job) if job.architecture.hardware.decodes_on_device else _to_logits(job)


def measure(spec: Spec, models: Path, outside: float, rounds: int, wait: Callable[[], None]) -> dict[str, Any]:
    """As on an accelerator: compiles, waits for its turn, and then runs one round untimed and `rounds` timed."""
    job, started = Job(spec, prepared.load(models)[spec.model], ACCELERATOR, outside), time.perf_counter()
    with timings.recording() as spent:
        run = job_for(job)
        wait_for_compilers()
    compiled = {"programs": len(spent.programs), "seconds": round(time.perf_counter() - started, 1)}
    sizes = job.sizes()
    wait()
    output = run()
    with timings.recording() as spent:
        times = [seconds(run) for _ in range(rounds)]
    to_host = sum(spent.bytes_to_host.values()) // rounds
    return sizes | {
        "seconds": times,
        "compiled": compiled,
        "bytes_to_host": to_host,
        "output": output,
        "machine": machine(),
    }


def _training(job: Job) -> Callable[[], None]:
    trainer = Trainer(job.architecture, job.schedules, job.config.train, job.mesh, job.weights)
    trainer.compile()

    def run() -> None:
        trainer.seek(job.steps.start, job.steps.stop)
        jax.block_until_ready([trainer.train_step()[0] for _ in job.steps])

    return run


def _to_logits(job: Job) -> Callable[[], Any]:
    runner, wanted = job.runner(), RULES[job.rule.name].reads
    weights = place(job.weights, job.mesh, REPLICATED)

    def run() -> dict[str, list] | None:
        if job.model.vocabulary.shapes:
            fetch(
                [(each.logits, each.link_logits) for each in runner.logits(weights, runner.load(job.sentences), wanted)]
            )
            return None
        blocks = list(runner.blocks(weights, job.sentences, wanted))
        return {name: [getattr(block.logits, name) for block in blocks] for name in wanted}

    return run


def _to_spans(job: Job) -> Callable[[], Any]:
    vocabulary, runner, sentences, rule = job.model.vocabulary, job.runner(), job.sentences, job.rule
    tags = vocabulary.tags(job.config.model.scheme)
    programs = DecodingPrograms(tags, vocabulary.log_prior(tags), job.mesh, job.architecture.hardware.unroll)
    weights, loaded = place(job.weights, job.mesh, REPLICATED), runner.load(sentences)
    runner.compile(loaded, RULES[rule.name].reads)
    DeviceDecoder(programs, sentences, loaded.plan, None).compile([rule])

    def run() -> Any:
        loaded = runner.load(sentences)
        decoder = DeviceDecoder(programs, sentences, loaded.plan, None)
        findings = decoder(runner.logits(weights, loaded, RULES[rule.name].reads), [rule], confident=True)
        return findings.predictions(rule)[0]

    return run
