"""The training batches, as a pure function of the seed and the step: resuming needs no replay."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from cfie_jax.batching.batches import FILLER, Batch, Shape, batch_gold, into_rows, make_batch, shape_for
from cfie_jax.batching.buckets import choose_widths, group_by_width
from cfie_jax.batching.encoding import Sentences
from cfie_jax.config.schema import TrainConfig

TRIAL_SENTENCES = 1 << 16
MAX_PASSES = 10
"""The most passes over a small corpus in one epoch, when `train.min_epoch_steps` asks for more than one."""
FULL_WIDTH = 256
"""Only a tagger has full batches in wider buckets: the other models' memory grows with the square of the width."""
BATCHES_PER_BUCKET = 16
FEW_SHAPES, LONG_RUN = 3, 1_000_000
"""Where compiling is costly, a run that sees fewer than LONG_RUN sentences pads its buckets to FEW_SHAPES widths."""


def training_widths(sizes: np.ndarray, train: TrainConfig, members: int = 1) -> Sequence[int]:
    """Returns the bucket widths. A small corpus gets fewer, since compiling one would cost more than it saves."""
    worth_compiling = math.ceil(members * len(sizes) / (BATCHES_PER_BUCKET * train.batch_size))
    return choose_widths(sizes.tolist(), min(train.buckets, worth_compiling))


def passes_per_epoch(sentences: int, train: TrainConfig) -> int:
    return min(MAX_PASSES, math.ceil(train.min_epoch_steps * train.batch_size / max(1, sentences)) or 1)


class Schedule:
    """The batch of each training step. An epoch shuffles the sentences within their buckets, and then the batches.

    The sentences of a batch do not depend on the number of shards, nor on `few_programs`. The order in which the
    buckets come does not depend on the seed, so that several seeds can take their steps in one program.

    The sentences that are marked in `left_out` become empty rows, so the members of a model can share a program too.
    """

    def __init__(
        self,
        corpus: Sentences,
        tags: np.ndarray,
        widths: Sequence[int],
        train: TrainConfig,
        seed: int,
        shards: int,
        few_programs: bool = False,
        left_out: np.ndarray | None = None,
    ) -> None:
        self.corpus = corpus
        self.tags = tags
        self._left_out = np.zeros(len(corpus.sizes), bool) if left_out is None else left_out
        passes = passes_per_epoch(len(corpus.sizes), train)
        self._groups = {width: np.tile(group, passes) for width, group in group_by_width(corpus.sizes, widths).items()}
        self.seed, self._shards, self._parts = seed, shards, shards * train.accumulate
        self._sizes = dict.fromkeys(self._groups, train.batch_size)
        if corpus.arguments is not None or tags.ndim > 1:
            for width, group in self._groups.items():
                self._sizes[width] = max(1, min(len(group), train.batch_size * FULL_WIDTH // max(width, FULL_WIDTH)))
        self._order = functools.lru_cache(4)(self._epoch)  # Batches are staged ahead, perhaps in a later epoch.
        self._bucket_steps = [math.ceil(len(group) / self._sizes[width]) for width, group in self._groups.items()]
        self.steps_per_epoch = sum(self._bucket_steps)
        # Room for the fullest batch of the whole run gives each bucket one shape, and so one compilation.
        self.shapes = {width: self._likely_shape(width, train.epochs) for width in self._groups}
        for epoch in range(train.epochs):
            for width, batches in self._shuffled(epoch).items():
                self.shapes[width] = shape_for(corpus, batches, width, shards).covering(self.shapes[width])
        if few_programs and train.epochs * passes * len(corpus.sizes) < LONG_RUN:
            self._share_shapes()

    def rows(self, step: int) -> tuple[int, np.ndarray]:
        """Returns the bucket width of a step's batch, and the sentence in each of its rows."""
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._order(epoch)[index]

    def _epoch(self, epoch: int) -> list[tuple[int, np.ndarray]]:
        batches = [(width, rows) for width, bucket in self._shuffled(epoch).items() for rows in bucket]
        return [batches[position] for position in np.random.default_rng([0, epoch, 1]).permutation(len(batches))]

    def step_of_each_width(self, steps: int | None = None, start: int = 0) -> dict[int, int]:
        """Returns the first step of each bucket width within `steps` steps from `start`, by default an epoch."""
        return {self.rows(step)[0]: step for step in reversed(range(start, start + (steps or self.steps_per_epoch)))}

    def widest_step(self, steps: int | None = None) -> int:
        return max(self.step_of_each_width(steps).items())[1]

    def batch(self, step: int) -> tuple[Batch, np.ndarray]:
        """Returns a step's inputs and gold tags. Padding has the tag O, and no weight in the loss."""
        width, rows = self.rows(step)
        shape = self.shapes[width]
        return make_batch(self.corpus, rows, shape), batch_gold(self.corpus, self.tags, rows, shape.width)

    def _share_shapes(self) -> None:
        """Pads neighbouring buckets to one shape, if their batches have the same number of rows."""
        widths = np.array(choose_widths(np.repeat(list(self._groups), self._bucket_steps).tolist(), FEW_SHAPES))
        kinds = {width: (widths[widths >= width][0], self._sizes[width]) for width in self._groups}
        shared: dict[tuple[int, int], Shape] = {}
        for width, kind in kinds.items():
            shared[kind] = self.shapes[width].covering(shared.get(kind))
        self.shapes = {width: shared[kind] for width, kind in kinds.items()}

    def _likely_shape(self, width: int, epochs: int) -> Shape:
        """Returns a shape that holds many trial shuffles with a fixed seed, so that most seeds share programs."""
        group, rng = self._groups[width], np.random.default_rng(0)
        shuffles = max(1, min(8 * epochs, TRIAL_SENTENCES // len(group)))
        trials = [into_rows(rng.permutation(group), self._sizes[width], self._parts) for _ in range(shuffles)]
        return shape_for(self.corpus, np.concatenate(trials), width, self._shards)

    def _shuffled(self, epoch: int) -> dict[int, np.ndarray]:
        rng = np.random.default_rng([self.seed, epoch, 0])
        seen = {width: np.where(self._left_out[group], FILLER, group) for width, group in self._groups.items()}
        return {
            width: into_rows(rng.permutation(group), self._sizes[width], self._parts) for width, group in seen.items()
        }
