"""Our side of a job: the product's own trainer, runner and decoder, with the host's work inside the timing."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from benchmarks.accelerator.jobs import Job, Spec
from benchmarks.measuring import machine, seconds
from cfie_jax.decoding.on_device import DecodingPrograms, DeviceDecoder
from cfie_jax.devices import timings
from cfie_jax.devices.mesh import REPLICATED, place
from cfie_jax.devices.programs import wait_for_compilers
from cfie_jax.effects import RULES, Rule
from cfie_jax.training.trainer import Trainer


def measure(spec: Spec, models: Path, outside: float, rounds: int, wait: Callable[[], None]) -> dict[str, Any]:
    """Compiles, waits for its turn, and then runs one round untimed and `rounds` timed."""
    job, started = Job(spec, models, outside), time.perf_counter()
    with timings.recording() as spent:
        run = _training(job) if spec.work == "training" else _inference(job)
        wait_for_compilers()
    compiled = {"programs": len(spent.programs), "seconds": round(time.perf_counter() - started, 1)}
    sizes = job.sizes()
    wait()
    spans = run()
    with timings.recording() as spent:
        times = [seconds(run) for _ in range(rounds)]
    to_host = sum(spent.bytes_to_host.values()) // rounds
    return sizes | {
        "seconds": times,
        "compiled": compiled,
        "bytes_to_host": to_host,
        "spans": spans,
        "machine": machine(),
    }


def _training(job: Job) -> Callable[[], None]:
    trainer = Trainer(job.architecture, job.schedules, job.config.train, job.mesh, job.weights)
    trainer.compile()

    def run() -> None:
        trainer.seek(job.steps.start, job.steps.stop)
        jax.block_until_ready([trainer.train_step()[0] for _ in job.steps])

    return run


def _inference(job: Job) -> Callable[[], Any]:
    vocabulary, runner, sentences = job.model.vocabulary, job.runner(), job.sentences
    tags, rule = (
        vocabulary.tags(job.config.model.scheme),
        Rule("plain" if job.spec.work == "inference" else "cfie", 1.5),
    )
    programs = DecodingPrograms(tags, vocabulary.log_prior(tags), job.mesh, job.architecture.forms.unroll)
    weights, loaded = place(job.weights, job.mesh, REPLICATED), runner.load(sentences)
    runner.compile(loaded, RULES[rule.name].reads)
    DeviceDecoder(programs, sentences, loaded.plan, None).compile([rule])

    def run() -> Any:
        loaded = runner.load(sentences)
        decoder = DeviceDecoder(programs, sentences, loaded.plan, None)
        return decoder(runner.logits(weights, loaded, RULES[rule.name].reads), [rule], confident=True).predictions(
            rule
        )[0]

    return run
