"""Running a model over a corpus: one jitted step for each batch, which gives the logits that are asked for."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from cfie_jax import hosts
from cfie_jax.batching.batches import Batch, Shape, into_rows, make_batch, shape_for, unit_positions
from cfie_jax.batching.buckets import group_by_width
from cfie_jax.batching.encoding import Sentences
from cfie_jax.causal import resumed
from cfie_jax.causal.factors import logits_without_factors
from cfie_jax.causal.fused import fused_pass
from cfie_jax.causal.paired import paired_pass
from cfie_jax.config import MaskConfig
from cfie_jax.effects import Logits
from cfie_jax.evaluation.decoding import Block
from cfie_jax.layers.dropout import Noise
from cfie_jax.mesh import COPIED, SPLIT, own_part, own_rows, per_shard, place
from cfie_jax.model.weights import Architecture, Weights

FULL_WIDTH = 128
"""Buckets wider than this get fewer rows, so that a batch's memory stays bounded."""
BLOCK_TOKENS = 16_384
"""The host takes logits in blocks of about this many tokens."""


@dataclass(frozen=True)
class Chunks:
    """How much runs side by side: chains on the resumed path, and tokens of masked copies otherwise."""

    chains: int
    tokens: int


CPU_CHUNKS = Chunks(chains=32, tokens=2048)
ACCELERATOR_CHUNKS = Chunks(chains=512, tokens=32_768)


def logits_step(
    architecture: Architecture,
    mask: MaskConfig,
    wanted: Collection[str],
    resume: bool,
    chunks: Chunks,
    weights: Weights,
    vectors: Array,
    batch: Batch,
) -> Logits:
    """One shard's logits. XLA drops the work that `wanted` does not need."""
    model, quiet, x_star = architecture.bind(weights), Noise(), None
    if {"y_star", "x_star"}.isdisjoint(wanted):
        s, x = model.factual(batch, vectors, quiet)
    elif model.readout is not None:
        s, x, x_star = paired_pass(model, batch, vectors, mask)
    elif resume:
        s, x, x_star = resumed.resumed_pass(model, batch, vectors, chunks.chains)
    else:
        s, x, x_star = fused_pass(model, batch, vectors, mask, chunks.tokens)
    x, context = model.read_out(x, batch, quiet), model.context(s, batch, quiet)
    y, branches = model.outcome(x, context)
    y_zero, _ = model.outcome(jnp.zeros_like(x[:1, :1]), context)
    if model.crf is not None:
        y = model.crf.max_marginals(y, batch.lengths)
    found = branches | {"features": x, "y": y, "y_zero": jnp.broadcast_to(y_zero, y.shape)}
    if "y_alone" in wanted:
        found["y_alone"] = model.outcome(x, model.context(s, batch, quiet, ("s", "pos", "ner")))[0]
    if "y_without" in wanted:
        found["y_without"] = logits_without_factors(model, batch, vectors, mask)
    if x_star is not None:
        context = model.context(s, batch, quiet, mask.features) if mask.features else context
        found["y_star"], branches = model.outcome(model.read_out(x_star, batch, quiet), context)
        found["x_star"] = branches["x"]
    return Logits(**{name: found[name] for name in wanted})


class Runner:
    """Holds the compiled steps of one model. The resumed path is taken wherever it applies.

    `general` forces the general step, which is the resumed path's oracle in tests and benchmarks.
    """

    def __init__(
        self,
        architecture: Architecture,
        mask: MaskConfig,
        widths: Sequence[int],
        batch_size: int,
        mesh: Mesh,
        general: bool = False,
    ) -> None:
        self.mesh = mesh
        self.resumes = resumed.applies(architecture.config, mask) and not general
        self._architecture, self._mask = architecture, mask
        self._widths, self._batch_size = widths, batch_size
        self._shapes: dict[tuple[int, int], Shape] = {}
        self._steps: dict[frozenset[str], Any] = {}

    def step(self, wanted: Collection[str]) -> Any:
        """The jitted function from weights, vectors and a Batch to Logits."""
        key = frozenset(wanted)
        if key not in self._steps:
            chunks = CPU_CHUNKS if self.mesh.devices.flat[0].platform == "cpu" else ACCELERATOR_CHUNKS
            function = partial(logits_step, self._architecture, self._mask, sorted(key), self.resumes, chunks)
            self._steps[key] = per_shard(function, self.mesh, (COPIED, COPIED, SPLIT), SPLIT)
        return self._steps[key]

    def plan(self, corpus: Sentences) -> list[tuple[np.ndarray, Shape]]:
        """The rows and the shape of each batch. A shape only ever grows, so later corpora mostly reuse it."""
        planned, shards = [], self.mesh.size
        for width, group in group_by_width(corpus.sizes, self._widths).items():
            rows = self._rows(width, len(group))
            batches = into_rows(group, rows, shards)
            shape = shape_for(corpus, batches, width, shards).covering(self._shapes.get((width, rows)))
            self._shapes[width, rows] = shape
            planned += [(each, shape) for each in batches]
        return planned

    def _rows(self, width: int, sentences: int) -> int:
        """The rows that split a bucket's sentences evenly, unless a shape within a factor of 2 is compiled."""
        most = max(1, self._batch_size * FULL_WIDTH // max(width, FULL_WIDTH))
        even = math.ceil(sentences / math.ceil(sentences / most))
        even += -even % self.mesh.size
        return next((rows for known, rows in self._shapes if known == width and even / 2 <= rows <= 2 * even), even)

    def blocks(self, weights: Weights, corpus: Sentences, wanted: Collection[str]) -> Iterator[Block]:
        """The logits of this host's sentences, once each. The device works on a batch while the host reads the last."""
        step, vectors = self.step(wanted), place(corpus.lexicon.vectors, self.mesh, COPIED)
        weights = place(weights, self.mesh, COPIED)
        waiting: list[tuple[np.ndarray, int, Logits]] = []
        for every_row, shape in self.plan(corpus):
            rows = own_rows(every_row)
            logits = step(weights, vectors, place(make_batch(corpus, rows, shape, hosts.count()), self.mesh, SPLIT))
            if sum(len(each) * width for each, width, _ in waiting) >= BLOCK_TOKENS:
                yield _to_host(corpus, waiting, wanted)
                waiting = []
            waiting.append((rows, shape.width, logits))
        if waiting:
            yield _to_host(corpus, waiting, wanted)


def _to_host(corpus: Sentences, batches: list[tuple[np.ndarray, int, Logits]], wanted: Collection[str]) -> Block:
    slots = [unit_positions(corpus, rows, width) for rows, width, _ in batches]
    ends, logits = np.cumsum([real.sum() for _, real in slots]), {}
    for name in wanted:
        padded = [own_part(getattr(each, name)) for _, _, each in batches]
        logits[name] = np.empty((ends[-1], padded[0].shape[-1]), padded[0].dtype)
        for values, (_, real), part in zip(padded, slots, np.split(logits[name], ends[:-1]), strict=True):
            # Any mode but the default lets `take` write straight into the block.
            values.reshape(real.size, -1).take(np.flatnonzero(real), axis=0, out=part, mode="clip")
    return Block(
        positions=np.concatenate([positions[real] for positions, real in slots]),
        lengths=np.concatenate([real.sum(1)[real.any(1)] for _, real in slots]),
        logits=Logits(**logits),
    )
