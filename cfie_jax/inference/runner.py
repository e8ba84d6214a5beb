"""Running a model over a corpus: planning the batches, compiling a step for each shape, and yielding the logits."""

import dataclasses
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.batches import FILLER, Shape, shape_for
from cfie_jax.batching.buckets import coarser_widths, few_widths
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.planning import Planner
from cfie_jax.config.schema import MaskConfig
from cfie_jax.devices.mesh import REPLICATED, SHARDED, place
from cfie_jax.devices.programs import Program
from cfie_jax.devices.staging import Feed, Planned, Tables
from cfie_jax.effects import COUNTERFACTUAL, Logits
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.decoding.numpy_viterbi import Block
from cfie_jax.inference.decoding.on_host import blocks
from cfie_jax.inference.logits_step import logits_step
from cfie_jax.model.members import average, split_members, stacked
from cfie_jax.model.weights import Architecture, Weights
from cfie_jax.support.messages import progress

FULL_WIDTH, FULL_TAGS = 128, 1024
"""A batch gets fewer rows if it is wider than this or has more tags, so that its memory stays bounded."""
LARGE_CORPUS = 500_000
"""A corpus of at least this many tokens uses every bucket, even where compiling is costly."""
IN_FLIGHT = 3
"""How many batches the host may dispatch ahead of the devices."""


@dataclass(frozen=True)
class Loaded:
    """A corpus with its batches planned, ready for any number of passes."""

    feed: Feed
    plan: Sequence[Planned]

    @property
    def corpus(self) -> Sentences:
        return self.feed.corpus


def most_rows(architecture: Architecture, batch_size: int | None, shards: int, width: int) -> int:
    """Returns the most rows that an inference batch of this width may have on each device."""
    hardware, vocabulary = architecture.hardware, architecture.vocabulary
    rows, slots = (
        (batch_size, batch_size * FULL_WIDTH) if batch_size else (hardware.inference_rows, hardware.inference_slots)
    )
    tags = 0 if vocabulary.pairing else vocabulary.tags(architecture.config.scheme).size
    weight = max(1, tags / FULL_TAGS, width / FULL_WIDTH if vocabulary.shapes else 0)  # Spans take width ** 2.
    rows = max(1, min(rows, int(slots / width / weight)))
    return math.ceil(rows / shards) if batch_size or hardware.shares_rows else rows


class Runner:
    """Runs one model's inference steps, and keeps them compiled. `batch_size` counts rows over all devices."""

    INPUTS = (REPLICATED, REPLICATED, SHARDED, REPLICATED)

    def __init__(
        self, architecture: Architecture, mask: MaskConfig, widths: Sequence[int], batch_size: int | None, mesh: Mesh
    ) -> None:
        self.mesh, self._hardware = mesh, architecture.hardware
        self._architecture, self._mask, self._widths = architecture, mask, widths
        self.most_rows = partial(most_rows, architecture, batch_size, mesh.size)
        self._shapes: dict[tuple[int, int], Shape] = {}
        self._steps: dict[frozenset[str], Program] = {}
        self._shared: frozenset[str] = frozenset()
        self._expected: Planner | None = None
        self._min_tables: Tables | None = None
        self._average = Program("average", lambda outputs: average(stacked(outputs)), mesh, (SHARDED,), SHARDED)

    def expect(self, corpora: Sequence[Sentences], wanted: Collection[str]) -> None:
        """Announces the corpora and logits to come, so that their passes share one program for each bucket."""
        self._shared = frozenset(wanted)
        sizes = np.concatenate([corpus.sizes for corpus in corpora])
        widths = few_widths(sizes) if 0 < sizes.sum() < LARGE_CORPUS else self._widths
        self._expected = self._planner(widths, sizes.max(initial=0), max(len(corpus.sizes) for corpus in corpora))
        for corpus in corpora:
            self._min_tables = self.load(corpus).feed.abstract_tables

    def load(self, corpus: Sentences) -> Loaded:
        return Loaded(Feed(corpus, self.mesh, self._hardware, least=self._min_tables), self.plan(corpus))

    def plan(self, corpus: Sentences) -> list[Planned]:
        """Returns the rows and the shape of each batch. A shape only ever grows, so later corpora mostly reuse it."""
        is_few, shards = self._hardware.few_programs and corpus.lengths.sum() < LARGE_CORPUS, self.mesh.size
        planner, longest = self._expected, corpus.sizes.max(initial=0)
        if planner is None or planner.grids[-1][1] < longest:
            planner = self._planner(
                coarser_widths(self._widths) if is_few else self._widths, longest, len(corpus.sizes)
            )
        folds = np.zeros(len(corpus.sizes), int) if corpus.folds is None else corpus.folds
        by_grid = defaultdict(list)
        for group in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):  # A batch has one member.
            for rows, width in planner.deal(corpus.sizes[group]):
                by_grid[width, len(rows)].append(np.where(rows == FILLER, FILLER, group[rows]))
        planned = []
        for grid, batches in sorted(by_grid.items()):
            compiled = self._shapes.get(grid)
            shape = shape_for(corpus, np.array(batches), grid[0], shards).covering(compiled)
            if self._hardware.few_programs and compiled not in (None, shape) and not self._shared:
                # It has to be compiled again, so leave room to spare for the next corpus.
                shape = dataclasses.replace(shape, words=shape.words * 5 // 4, chars=shape.chars * 5 // 4)
            self._shapes[grid] = shape
            planned += [(batch, shape) for batch in batches]
        return planned

    def _planner(self, buckets: Sequence[int], longest: int, sentences: int) -> Planner:
        """Beyond the widest bucket the widths are powers of two. A batch has few more rows than there are sentences."""
        widths = list(buckets)
        while widths[-1] < longest:
            widths.append(1 << widths[-1].bit_length())
        enough = 1 << (math.ceil(sentences / self.mesh.size) - 1).bit_length()
        return Planner([(min(enough, self.most_rows(width)), width) for width in widths], self.mesh.size)

    def step(self, wanted: Collection[str]) -> Program:
        """Returns the `logits_step` program for these logits, or the one from `expect` if that covers them."""
        key = self._shared if self._shared.issuperset(wanted) else frozenset(wanted)
        if key not in self._steps:
            function, inputs = self._function(sorted(key))
            self._steps[key] = Program("logits", function, self.mesh, inputs, SHARDED)
        return self._steps[key]

    def _function(self, wanted: Sequence[str]) -> tuple[Callable, tuple]:
        """Returns the step, and how each of its arguments is sharded."""
        return partial(logits_step, self._architecture, self._mask, wanted), self.INPUTS

    def compile(self, loaded: Loaded, wanted: Collection[str]) -> None:
        """Starts compiling the step for each of the corpus's shapes, in the background."""
        one_of_each_shape = {(len(rows), shape): (rows, shape) for rows, shape in loaded.plan}
        for planned in one_of_each_shape.values():
            self.step(wanted).start(*self.abstract_arguments(loaded.feed, planned))

    def abstract_arguments(self, feed: Feed, planned: Planned) -> tuple:
        """Returns the step's arguments as shapes and dtypes, for compiling ahead of time."""
        return self._architecture.shapes(), feed.abstract_tables, feed.abstract_batch(*planned), np.True_

    def logits(self, weights: Weights, loaded: Loaded, wanted: Collection[str]) -> Iterator[BatchLogits]:
        """Yields each batch's logits, on the devices and in the plan's order. They may include unwanted fields.

        They are the mean over the model's members, which all run one program, unless the corpus has `folds`.
        """
        self.compile(loaded, wanted)
        weights, masking = place((weights, np.bool_(not COUNTERFACTUAL.isdisjoint(wanted))), self.mesh, REPLICATED)
        step, running, members = self.step(wanted), deque[Logits](), split_members(weights)
        unit = " pairs" if self._architecture.vocabulary.pairing else " sentences"
        with progress("predicting", len(loaded.corpus.lengths), unit, leave=False) as bar:
            for (rows, shape), staged in zip(loaded.plan, loaded.feed.batches(loaded.plan), strict=True):
                asked = members if loaded.corpus.folds is None else [members[loaded.corpus.folds[rows[0]]]]
                batch = self._batch_logits(step, asked, (loaded.feed.tables, staged, masking), (rows, shape))
                running.append(batch.logits)
                if len(running) > IN_FLIGHT:
                    jax.block_until_ready(running.popleft())
                yield batch
                bar.update(np.count_nonzero(rows != FILLER))

    def _batch_logits(self, step: Program, members: Sequence[Weights], inputs: tuple, planned: Planned) -> BatchLogits:
        logits, lengths = zip(*(step(member, *inputs) for member in members), strict=True)
        mean = self._average(list(logits)) if len(members) > 1 else logits[0]
        return BatchLogits(planned[0], planned[1].width, mean, lengths[0])

    def blocks(self, weights: Weights, corpus: Sentences, wanted: Collection[str]) -> Iterator[Block]:
        """Yields the logits of this host's sentences as NumPy arrays, without padding."""
        return blocks(corpus, self.logits(weights, self.load(corpus), wanted), wanted)
