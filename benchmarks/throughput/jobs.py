"""What is timed: a model's weights and batches, which both frameworks get."""

import dataclasses
import sys
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from benchmarks.throughput.flops import forward_flops
from benchmarks.throughput.padding import slot_counts, typical_start
from benchmarks.throughput.prepared import Prepared, some_sentences
from cfie_jax.batching.batches import FILLER
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.schedule import Schedule, training_widths
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.effects import Rule
from cfie_jax.inference.runner import Runner
from cfie_jax.inference.span_step import SpanRunner
from cfie_jax.model.weights import Architecture, Weights

LONGEST = 64
"""Longer sentences are left out, so that all the processes fit in one device's memory."""
TAGGED_SHARE = 0.1


@dataclass(frozen=True)
class Spec:
    """`work` is `training`, `inference`, `counterfactual` or its `general step`, over about so many batches."""

    model: str
    work: str
    batch: int
    batches: int
    seeds: int = 1

    @property
    def name(self) -> str:
        return f"{self.model} {self.work} at {self.batch}" + (f", {self.seeds} seeds" if self.seeds > 1 else "")


class Job:
    """A Spec's data. The corpus is repeated, so that batches are as full as on a large one, and has all its buckets."""

    def __init__(self, spec: Spec, model: Prepared, options: HardwareOptions, outside: float = 0.0) -> None:
        """`outside` is the bias on the tag O."""
        self.spec, self._outside, self.model = spec, outside, model
        self.config = model.changed(train={"batch_size": spec.batch, "epochs": 1}).config
        general = sys.maxsize if spec.work == "general step" else options.general_step_up_to
        options = dataclasses.replace(options, few_programs=False, general_step_up_to=general)
        self.architecture = dataclasses.replace(self.model.architecture(), hardware=options)
        self.rule = Rule("plain") if spec.work in ("training", "inference") else Rule("cfie", 1.5)
        self.mesh = make_mesh(jax.devices()[:1])
        short = np.flatnonzero(self.model.train.sizes <= LONGEST)
        chosen = np.resize(short, max(len(short), 100 * spec.batch))
        self._train = some_sentences(model.train, chosen)
        self._gold = model.tags if model.train.arguments is None and model.tags.ndim == 1 else model.tags[chosen]
        self.widths = training_widths(self.model.train.sizes[short], self.model.config.train)

    @cached_property
    def weights(self) -> Weights:
        weights = random_weights(self.architecture)
        weights["heads/x/bias"][0] = self._outside
        return weights

    @cached_property
    def schedules(self) -> list[Schedule]:
        train = self.config.train
        return [Schedule(self._train, self._gold, self.widths, train, seed, 1) for seed in range(self.spec.seeds)]

    @cached_property
    def steps(self) -> range:
        """The steps in a row that are padded most like the epoch."""
        count = min(self.spec.batches, self.schedules[0].steps_per_epoch)
        first = typical_start(slot_counts(self.schedules[0]), count)
        return range(first, first + count)

    @cached_property
    def sentences(self) -> Sentences:
        """Those of dev, for inference. Each copy has tokens of its own, so that its spans have places of their own."""
        dev = self.model.dev
        chosen = np.resize(np.flatnonzero(dev.sizes <= LONGEST), self.spec.batch * self.spec.batches)
        lengths = dev.lengths[chosen]
        starts = np.cumsum(lengths) - lengths
        tokens = np.arange(lengths.sum()) + np.repeat(dev.starts[chosen] - starts, lengths)
        columns = {name: getattr(dev, name)[tokens] for name in ("words", "pos", "entity_tags", "deprels", "heads")}
        return dataclasses.replace(some_sentences(dev, chosen), starts=starts, **columns)

    def runner(self) -> Runner:
        kind = SpanRunner if self.model.vocabulary.shapes else Runner
        return kind(self.architecture, self.config.mask, self.widths, self.spec.batch, self.mesh)

    def sizes(self) -> dict[str, int]:
        """The real tokens of a round, and in training their matrix FLOPs."""
        if self.spec.work != "training":
            return {"real_tokens": int(self.sentences.lengths.sum())}
        rows = np.concatenate([each.rows(step)[1] for each in self.schedules for step in self.steps])
        flops = sum(forward_flops(self.architecture.shapes(), self.schedules[0].batch(step)[0]) for step in self.steps)
        tokens = {"real_tokens": int(self._train.lengths[rows[rows != FILLER]].sum())}
        return tokens | ({} if self.model.vocabulary.shapes else {"flops": 3 * self.spec.seeds * flops})


def random_weights(architecture: Architecture) -> Weights:
    """The same in every process. No step's cost depends on their values."""
    rng, weights = np.random.default_rng(0), {}
    for name, like in architecture.shapes().items():
        if "bias" in name or name.endswith("scale"):
            weights[name] = np.full(like.shape, name.endswith("scale"), np.float32)
        else:
            spread = like.shape[-2] ** -0.5 if "kernel" in name else 0.3
            weights[name] = np.float32(spread) * rng.standard_normal(like.shape, np.float32)
    return weights


def outside_bias(model: Prepared) -> float:
    """The bias on O with which the random weights tag about as many tokens as a trained model does."""
    architecture, sample = (
        model.architecture(),
        some_sentences(model.dev, np.flatnonzero(model.dev.sizes <= LONGEST)[:64]),
    )
    runner = Runner(architecture, model.config.mask, [int(sample.sizes.max())], 64, make_mesh())
    y = np.concatenate([block.logits.y for block in runner.blocks(random_weights(architecture), sample, ["y"])])
    return float(np.quantile(y[:, 1::2].max(1) - y[:, 0], 1 - TAGGED_SHARE))
