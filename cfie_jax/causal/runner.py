"""Running a model over a corpus: planning the batches, compiling a step for each shape, and yielding the logits."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.batches import FILLER, Shape, into_rows, shape_for
from cfie_jax.batching.buckets import coarser_widths, group_by_width
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.ladder import on_its_own, plan_on_ladder
from cfie_jax.causal.step import logits_step
from cfie_jax.config.schema import MaskConfig
from cfie_jax.decoding.findings import BatchLogits
from cfie_jax.decoding.on_host import blocks
from cfie_jax.devices.mesh import REPLICATED, SHARDED, place
from cfie_jax.devices.programs import Program
from cfie_jax.devices.staging import Feed, Planned, Staged, Tables
from cfie_jax.effects import COUNTERFACTUAL, Logits
from cfie_jax.evaluation.decoding import Block
from cfie_jax.model.members import average, split_members
from cfie_jax.model.weights import Architecture, Weights
from cfie_jax.support.messages import progress

FULL_WIDTH = 128
"""Buckets wider than this get fewer rows, so that a batch's memory stays bounded."""
CPU_ROWS = 64
ROW_VALUES = 1 << 17
"""A tagger's batch also gets fewer rows if width * tags exceeds this."""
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

    def feed_of(self, planned: Planned) -> tuple[Feed, Planned]:
        """Returns the feed that stages a batch of the plan, and the batch as that feed numbers its rows."""
        return self.feed, planned

    def inputs(self) -> Iterator[tuple[Tables, Staged]]:
        return ((self.feed.tables, staged) for staged in self.feed.batches(self.plan))


@dataclass(frozen=True)
class OnLadder(Loaded):
    """Each batch brings its own tables, so that no shape depends on the corpus."""

    def feed_of(self, planned: Planned) -> tuple[Feed, Planned]:
        alone, rows = on_its_own(self.corpus, *planned)
        return Feed(alone, self.feed.mesh, forms=None), (rows, planned[1])

    def inputs(self) -> Iterator[tuple[Tables, Staged]]:
        for feed, planned in map(self.feed_of, self.plan):
            yield feed.tables, feed.staged([planned])[0]


class Runner:
    """Runs one model's inference steps, and keeps them compiled. `batch_size` counts rows over all devices."""

    INPUTS = (REPLICATED, REPLICATED, SHARDED, REPLICATED)

    def __init__(
        self, architecture: Architecture, mask: MaskConfig, widths: Sequence[int], batch_size: int | None, mesh: Mesh
    ) -> None:
        self.mesh, self._forms = mesh, architecture.forms
        self._architecture, self._mask, self._widths = architecture, mask, widths
        self.batch_size = batch_size or (self._forms.inference_rows or 0) * mesh.size or CPU_ROWS
        vocabulary = architecture.vocabulary
        self._tags = None if vocabulary.pairing else vocabulary.tags(architecture.config.scheme).size
        self._shapes: dict[tuple[int, int], Shape] = {}
        self._steps: dict[frozenset[str], Program] = {}
        self._shared: frozenset[str] = frozenset()
        self._pinned_rows: dict[int, int] = {}
        self._min_tables: Tables | None = None
        self._average = Program("average", average, mesh, (SHARDED,), SHARDED)

    def expect(self, corpora: Sequence[Sentences], wanted: Collection[str]) -> None:
        """Announces the corpora and logits to come, so that their passes share one program for each bucket."""
        self._shared = frozenset(wanted)
        sizes = [(len(part), width) for corpus in corpora for width, parts in self._groups(corpus) for part in parts]
        for size, width in sorted(sizes):
            self._pinned_rows[width] = self._even_rows(width, size)
        for corpus in corpora:
            self._min_tables = self.load(corpus).feed.abstract_tables

    def load(self, corpus: Sentences) -> Loaded:
        if corpus.on_ladder:
            plan = plan_on_ladder(corpus, self.mesh.size, reads_chars=bool(self._architecture.config.char_size))
            return OnLadder(Feed(corpus, self.mesh, forms=None), plan)
        return Loaded(Feed(corpus, self.mesh, self._forms, least=self._min_tables), self.plan(corpus))

    def plan(self, corpus: Sentences) -> list[Planned]:
        """Returns the rows and the shape of each batch. A shape only ever grows, so later corpora mostly reuse it."""
        planned, shards = [], self.mesh.size
        for width, parts in self._groups(corpus):
            rows = self._rows(width, max(map(len, parts)))
            batches = np.concatenate([into_rows(part, rows, shards) for part in parts])
            compiled = self._shapes.get((width, rows))
            shape = shape_for(corpus, batches, width, shards).covering(compiled)
            if self._forms.few_programs and compiled not in (None, shape) and width not in self._pinned_rows:
                # It has to be compiled again, so leave room to spare for the next corpus.
                shape = dataclasses.replace(shape, words=shape.words * 5 // 4, chars=shape.chars * 5 // 4)
            self._shapes[width, rows] = shape
            planned += [(batch, shape) for batch in batches]
        return planned

    def _groups(self, corpus: Sentences) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Yields each bucket's width, and its sentences in parts that must not share a batch: one for each fold."""
        few = self._forms.few_programs and corpus.lengths.sum() < LARGE_CORPUS
        for width, group in group_by_width(corpus.sizes, coarser_widths(self._widths) if few else self._widths).items():
            folds = np.zeros_like(group) if corpus.folds is None else corpus.folds[group]
            yield width, [group[folds == fold] for fold in np.unique(folds)]

    def _rows(self, width: int, sentences: int) -> int:
        """Returns the batch size for a bucket: an even split, or an already compiled size within a factor of 2."""
        even = self._even_rows(width, sentences)
        near = (rows for known, rows in self._shapes if known == width and even / 2 <= rows <= 2 * even)
        return self._pinned_rows.get(width) or next(near, even)

    def _even_rows(self, width: int, sentences: int) -> int:
        """Returns the smallest multiple of the devices that needs no more batches than the largest size allowed."""
        values = 0 if self._tags is None else width * self._tags
        most = max(1, int(self.batch_size / max(1, width / FULL_WIDTH, values / ROW_VALUES)))
        even = math.ceil(sentences / math.ceil(sentences / most))
        return even + -even % self.mesh.size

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
            self.step(wanted).start(*self.abstract_arguments(*loaded.feed_of(planned)))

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
        unit = " pairs" if self._tags is None else " sentences"
        with progress("predicting", len(loaded.corpus.lengths), unit, leave=False) as bar:
            for (rows, shape), inputs in zip(loaded.plan, loaded.inputs(), strict=True):
                asked = members if loaded.corpus.folds is None else [members[loaded.corpus.folds[rows[0]]]]
                batch = self._batch_logits(step, asked, (*inputs, masking), (rows, shape))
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
