"""Real batches, and the jobs that run our model and PyTorch's over them."""

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import torch
from torch._dynamo.exc import TorchDynamoException

from benchmarks.measuring import Job, say, seconds
from benchmarks.padding import slot_counts, typical_start
from benchmarks.prepared import Prepared, some_sentences, with_general_step
from benchmarks.pytorch_bert import PyTorchBert
from benchmarks.pytorch_relations import PyTorchRelations
from benchmarks.pytorch_tagger import PyTorchTagger, PyTorchTrainer, Tuning, Yardstick, to_tensors, total
from cfie_jax.batching.batches import FILLER, make_batch
from cfie_jax.batching.schedule import Schedule, training_widths
from cfie_jax.causal.runner import Runner
from cfie_jax.causal.span_step import SpanRunner
from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.devices.programs import wait_for_compilers
from cfie_jax.effects import RULES
from cfie_jax.model.weights import BERT
from cfie_jax.training.trainer import Trainer

Output = dict[str, np.ndarray]
"""Logits on the host, for the real tokens, by the names that `Logits` gives them."""


class Workload:
    """`steps` training batches in a row, and every `stride`-th batch of dev, on one device.

    The weights are the initial ones: no step's cost depends on their values. Every job builds its batches
    on the host, and an inference job brings the real tokens' logits back to it.
    """

    def __init__(self, prepared: Prepared, steps: int, stride: int, copies: int = 1, typical: bool = False) -> None:
        """With `copies`, the corpus is repeated, so that large batches are as full as on a large corpus.

        The batches are the epoch's first, or with `typical` those that are padded most like the whole epoch.
        """
        config, train, dev = prepared.config, prepared.train, prepared.dev
        repeated = np.tile(np.arange(len(train.lengths)), copies)
        tags = prepared.tags if train.arguments is None and prepared.tags.ndim == 1 else prepared.tags[repeated]
        train, dev = (
            some_sentences(train, repeated),
            some_sentences(dev, np.tile(np.arange(len(dev.lengths)), copies)),
        )
        self.config, self.steps, self.mesh = config, steps, make_mesh(jax.devices()[:1])
        self.architecture, self.widths = prepared.architecture(), training_widths(train.sizes, config.train)
        rng, shapes = np.random.default_rng(config.seed), self.architecture.shapes()
        tables = [name for name in (f"{BERT}pieces", f"{BERT}positions") if name in shapes]
        given = {name: rng.standard_normal(shapes[name].shape, np.float32) for name in tables}
        schedule = Schedule(train, tags, self.widths, config.train, config.seed, 1)
        first = typical_start(slot_counts(schedule), steps) if typical else 0
        self.timed = range(first, first + steps)
        self.schedule, self.trainer = schedule, Trainer(self.architecture, [schedule], config.train, self.mesh, given)
        self.weights = self.trainer.snapshot(0)[0].weights
        self.device = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")

        plan = self.runner().plan(dev)
        rows = np.concatenate([rows for rows, _ in plan[min(stride, len(plan)) // 2 :: stride]])
        self.sample = some_sentences(dev, rows[rows != FILLER])

    def runner(self, general: bool = False) -> Runner:
        architecture = with_general_step(self.architecture) if general else self.architecture
        runner = SpanRunner if architecture.vocabulary.shapes else Runner
        return runner(architecture, self.config.mask, self.widths, self.config.train.eval_batch_size, self.mesh)

    def compile_training(self) -> None:
        """Compiles each bucket's step side by side, without running it and so without its memory."""
        self.trainer.compile()
        wait_for_compilers()

    def our_training(self) -> None:
        self.trainer.seek(self.timed.start, self.timed.stop)  # The same batches in every round.
        jax.block_until_ready([self.trainer.train_step()[0] for _ in self.timed])

    def our_inference(self, runner: Runner, rule: str) -> list[Output]:
        blocks = runner.blocks(self.weights, self.sample, RULES[rule].reads)
        return [{name: getattr(block.logits, name) for name in RULES[rule].reads} for block in blocks]

    def pytorch_training(self, tuning: Tuning, steps: int | None = None) -> Job:
        trainer, schedule = PyTorchTrainer(self._pytorch_model(tuning), self.config.train), self.schedule
        vectors = torch.as_tensor(schedule.corpus.lexicon.vectors).to(self.device)
        return lambda: [trainer.step(*schedule.batch(step), vectors) for step in self.timed[:steps]][-1].item()

    def pytorch_inference(self, tuning: Tuning, rule: str, stride: int = 1) -> Callable[[], list[Output]]:
        model: Any = self._pytorch_model(tuning).eval()
        runner = self.runner()
        vectors = torch.as_tensor(self.sample.lexicon.vectors).to(self.device)

        @torch.inference_mode()
        def job() -> list[Output]:
            outputs = []
            for rows, shape in runner.plan(self.sample)[::stride]:
                batch = to_tensors(make_batch(self.sample, rows, shape), self.device)
                logits = model.counterfactual(batch, vectors) if rule == "cfie" else [total(model(batch, vectors))]
                on_host = (each.to("cpu", non_blocking=True).numpy() for each in logits)
                outputs.append(dict(zip(RULES[rule].reads, on_host, strict=True)))
            if self.device.type == "cuda":
                torch.cuda.synchronize()
            return outputs

        return job

    def _pytorch_model(self, tuning: Tuning) -> Yardstick:
        if self.architecture.bert:
            return PyTorchBert(self.config.model, self.weights, tuning, self.architecture.bert).to(self.device)
        return (PyTorchRelations if self.config.task == "re" else PyTorchTagger)(
            self.config.model, self.weights, tuning
        ).to(self.device)


def fastest(name: str, make_job: Callable[[Tuning], Job], tunings: Sequence[Tuning]) -> Tuning:
    """The tuning with the best time in three rounds of a short trial, of which the first warms it up."""
    say(f"Tuning PyTorch's {name}")
    return min(tunings, key=lambda tuning: least_time(make_job, tuning, 3))


def least_time(make_job: Callable[[Tuning], Job], tuning: Tuning, rounds: int) -> float:
    job = make_job(tuning)
    try:
        return min(seconds(job) for _ in range(rounds))
    except TorchDynamoException as error:
        say(f"torch.compile does not work here ({type(error).__name__}).")
        return np.inf


def set_up_process() -> None:
    """For each process that takes timings, before JAX starts. PyTorch gets JAX's default precision: TF32 on a GPU."""
    keep_freed_memory()  # As the command line does. PyTorch gains from it too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs GPU memory too.
    torch.set_float32_matmul_precision("high" if jax.default_backend() == "gpu" else "highest")


def tuned(name: str, make_job: Callable[[Tuning], Job], forms: Sequence[Tuning], compiles: bool) -> Tuning:
    """The fastest form, and then with `torch.compile` if that is faster still."""
    best = fastest(name, make_job, forms) if len(forms) > 1 else forms[0]
    return (
        fastest(f"{name}, compiled", make_job, [best, dataclasses.replace(best, compiled=True)]) if compiles else best
    )


def check_differences(differences: Mapping[str, float], half: bool = False) -> None:
    allowed = 0.2 if half else 1e-4 if jax.default_backend() == "cpu" else 3e-2
    if not all(value <= allowed for value in differences.values()):
        raise RuntimeError(f"the logits differ from PyTorch's, so the times would mean nothing: {differences}")


def largest_difference(ours: Collection[Output], theirs: Collection[Output]) -> float:
    def joined(outputs: Collection[Output], name: str) -> np.ndarray:
        return np.concatenate([output[name] for output in outputs])

    return max(float(np.abs(joined(ours, name) - joined(theirs, name)).max()) for name in next(iter(ours)))
