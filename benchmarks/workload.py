"""Real batches, and the jobs that run our model and PyTorch's over them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence

import jax
import numpy as np
import torch

from benchmarks.measuring import Job, in_rounds, say
from benchmarks.pytorch_relations import PyTorchRelations
from benchmarks.pytorch_tagger import PyTorchTagger, PyTorchTrainer, Tuning, to_tensors, total
from cfie_jax.batching.batches import FILLER, make_batch
from cfie_jax.batching.encoding import Sentences
from cfie_jax.causal.inference import Runner
from cfie_jax.config import Config
from cfie_jax.corpus.splits import load_splits
from cfie_jax.effects import READS
from cfie_jax.fitting import make_trainer, untrained_model
from cfie_jax.mesh import COPIED, make_mesh, place
from cfie_jax.preparation import prepare
from cfie_jax.tagger import Tagger

Output = dict[str, np.ndarray]
"""Logits on the host, for the real tokens, by the names that `Logits` gives them."""


class Workload:
    """The first `steps` training batches, and every `stride`-th batch of dev, on one device.

    The weights are the initial ones: no step's cost depends on their values. Every job builds its batches
    on the host, and an inference job brings the real tokens' logits back to it.
    """

    def __init__(self, config: Config, steps: int, stride: int) -> None:
        corpus = prepare(load_splits(config), config)
        self.config, self.steps, self.mesh = config, steps, make_mesh(jax.devices()[:1])
        self.tagger = Tagger(untrained_model(corpus, config), self.mesh)
        self.trainer = make_trainer(self.tagger, corpus, self.mesh)
        self.weights = place(self.tagger.architecture.initialise(config.seed), self.mesh, COPIED)
        self.device = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")

        dev = self.tagger.encode(corpus.splits["dev"])
        rows = np.concatenate([rows for rows, _ in self.runner().plan(dev)[::stride]])
        self.sample = _some_sentences(dev, rows[rows != FILLER])

    def runner(self, general: bool = False) -> Runner:
        widths, rows = self.tagger.model.widths, self.config.train.eval_batch_size
        return Runner(self.tagger.architecture, self.config.mask, widths, rows, self.mesh, general)

    def our_training(self) -> None:
        self.trainer.step = 0  # The same batches in every round.
        jax.block_until_ready([self.trainer.advance() for _ in range(self.steps)])

    def our_inference(self, runner: Runner, rule: str) -> list[Output]:
        blocks = runner.blocks(self.weights, self.sample, READS[rule])
        return [{name: getattr(block.logits, name) for name in READS[rule]} for block in blocks]

    def pytorch_training(self, tuning: Tuning, steps: int | None = None) -> Job:
        trainer, schedule = PyTorchTrainer(self._pytorch_model(tuning), self.config.train), self.trainer.schedule
        vectors = torch.as_tensor(schedule.corpus.lexicon.vectors).to(self.device)
        return lambda: [trainer.step(*schedule.batch(step), vectors) for step in range(steps or self.steps)][-1].item()

    def pytorch_inference(self, tuning: Tuning, rule: str, stride: int = 1) -> Callable[[], list[Output]]:
        model, runner = self._pytorch_model(tuning).eval(), self.runner()
        vectors = torch.as_tensor(self.sample.lexicon.vectors).to(self.device)

        @torch.inference_mode()
        def job() -> list[Output]:
            outputs = []
            for rows, shape in runner.plan(self.sample)[::stride]:
                batch = to_tensors(make_batch(self.sample, rows, shape), self.device)
                logits = model.counterfactual(batch, vectors) if rule == "cfie" else [total(model(batch, vectors))]
                outputs.append({name: each.cpu().numpy() for name, each in zip(READS[rule], logits, strict=True)})
            return outputs

        return job

    def _pytorch_model(self, tuning: Tuning) -> PyTorchTagger:
        return (PyTorchRelations if self.config.task == "re" else PyTorchTagger)(
            self.config.model, self.weights, tuning
        ).to(self.device)


def fastest(name: str, make_job: Callable[[Tuning], Job], tunings: Sequence[Tuning]) -> Tuning:
    """The tuning with the best time in two rounds of a short trial."""
    say(f"Tuning PyTorch's {name}")
    times = in_rounds({repr(tuning): make_job(tuning) for tuning in tunings}, 2)
    return min(tunings, key=lambda tuning: min(times[repr(tuning)]))


def check_differences(differences: Mapping[str, float]) -> None:
    if not all(value <= (1e-4 if jax.default_backend() == "cpu" else 3e-2) for value in differences.values()):
        raise RuntimeError(f"the logits differ from PyTorch's, so the times would mean nothing: {differences}")


def largest_difference(ours: Collection[Output], theirs: Collection[Output]) -> float:
    def joined(outputs: Collection[Output], name: str) -> np.ndarray:
        return np.concatenate([output[name] for output in outputs])

    return max(float(np.abs(joined(ours, name) - joined(theirs, name)).max()) for name in next(iter(ours)))


def _some_sentences(corpus: Sentences, chosen: np.ndarray) -> Sentences:
    arguments = None if corpus.arguments is None else corpus.arguments[chosen]
    return dataclasses.replace(
        corpus, starts=corpus.starts[chosen], lengths=corpus.lengths[chosen], arguments=arguments
    )
