"""The training state of one or several seeds, and the programs that initialise, update and copy it."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding

from cfie_jax.batching.batches import FILLER
from cfie_jax.batching.schedule import Schedule
from cfie_jax.config.schema import TrainConfig
from cfie_jax.devices.mesh import REPLICATED, SHARDED, place
from cfie_jax.devices.programs import Program, finished
from cfie_jax.devices.staging import Feed, Planned, Staged
from cfie_jax.model.weights import Architecture, Weights
from cfie_jax.support.messages import warn
from cfie_jax.training.partial_labels import UNSURE
from cfie_jax.training.step import TrainState, initial_state, make_optimiser, make_update


class Trainer:
    """Trains a model for each schedule, all in one program. Steps are only dispatched here; nothing waits for them.

    The schedules differ in their seeds alone, and with several, every array of `state` has them as its first axis.
    `pretrained` weights replace the random ones of every seed, and `starts` has each seed's own. `unannotated` are the
    labels that the gold's UNSURE may stand for. A trainer that is `like` this one but for its seeds and starts lends
    its compiled programs.
    """

    def __init__(
        self,
        architecture: Architecture,
        schedules: Sequence[Schedule],
        train: TrainConfig,
        mesh: Mesh,
        pretrained: Weights | None = None,
        starts: Sequence[Weights] = (),
        unannotated: Collection[str] = (),
        like: "Trainer | None" = None,
    ) -> None:
        first = schedules[0]
        if train.batch_size % mesh.size:
            warn(
                f"train.batch_size is {train.batch_size}, which {mesh.size} devices do not divide. "
                f"Each batch is padded with {-train.batch_size % mesh.size} empty row(s)."
            )
        lowest, tags = UNSURE if unannotated else 0, architecture.vocabulary.tags(architecture.config.scheme).size
        if first.tags.ndim == 1 and not lowest <= first.tags.min() <= first.tags.max() < tags:
            raise ValueError("a gold tag lies outside the model's tags")
        self.schedules, self.mesh, self.hardware, self.step = schedules, mesh, architecture.hardware, 0
        self.steps_per_epoch, self.total = first.steps_per_epoch, train.epochs * first.steps_per_epoch
        self.feed = Feed(first.corpus, mesh, self.hardware, first.tags)
        self._shapes = first.shapes
        for schedule in schedules[1:]:
            self._shapes = {width: shape.covering(schedule.shapes[width]) for width, shape in self._shapes.items()}

        optimiser, weights = make_optimiser(train, first.steps_per_epoch), architecture.shapes()
        self._seeds = np.array([each.seed for each in schedules], np.uint32)
        self._given = pretrained or {}, jax.tree.map(lambda *leaves: np.stack(leaves), *starts or [{}])
        initialise = partial(initial_state, architecture, optimiser)
        update = make_update(architecture, optimiser, train, mesh.size, unannotated)
        self._initialise = Program("initialise", initialise, mesh, (REPLICATED, REPLICATED, REPLICATED), REPLICATED)
        self.update = Program(
            "update", update, mesh, (REPLICATED, REPLICATED, REPLICATED, SHARDED), REPLICATED, donate=(0,)
        )
        self._snapshot = Program("snapshot", _snapshot, mesh, (REPLICATED, REPLICATED), REPLICATED)
        if like is not None:
            self._initialise, self.update, self._snapshot = like._initialise, like.update, like._snapshot
            self.feed = like.feed
        self._updates: dict[int, Future] = {}
        self._batches: Iterator[Staged] | None = None

        count: Any = jax.ShapeDtypeStruct((), np.int32)
        one = TrainState(count, weights, jax.eval_shape(optimiser.init, weights))
        self.abstract_state = _like(one, mesh, ())
        """The shapes and the placement of one seed's state."""
        self._abstract_states = _like(one, mesh, (len(schedules),) if len(schedules) > 1 else ())

    @cached_property
    def state(self) -> TrainState:
        return self._initialise(*place((self._seeds, *self._given), self.mesh, REPLICATED))

    def averaged_with_start(self, index: int, weights: Weights, share: float) -> Weights:
        """Returns a seed's trained weights, moved back by this share towards those that it was given."""
        given = self._given[0] | {name: stacked[index] for name, stacked in self._given[1].items()}
        return weights | {name: (1 - share) * np.asarray(weights[name]) + share * each for name, each in given.items()}

    def planned(self, step: int) -> Planned:
        widths, rows = zip(*(each.rows(step) for each in self.schedules), strict=True)
        return np.stack(rows), self._shapes[widths[0]]

    def abstract_arguments(self, step: int) -> tuple:
        """Returns the shapes and types of what `update` takes at a step."""
        return (
            self._abstract_states,
            self._seeds,
            self.feed.abstract_tables,
            self.feed.abstract_batch(*self.planned(step)),
        )

    def compile(self) -> None:
        """Starts to compile all that training needs, in the order in which it will be needed."""
        if "state" not in vars(self):
            self._initialise.start(self._seeds, *self._given)
        for step in sorted(self.schedules[0].step_of_each_width(start=self.step).values()):
            self._update_at(step)
        self._snapshot.start(self._abstract_states, np.int32(0))

    def _update_at(self, step: int) -> Future:
        """Returns the step's program. A lookup by bucket is faster than one by the shapes of all arguments."""
        width = self.schedules[0].rows(step)[0]
        if width not in self._updates:
            self._updates[width] = self.update.start(*self.abstract_arguments(step))
        return self._updates[width]

    @cached_property
    def _constants(self) -> tuple:
        return place(self._seeds, self.mesh, REPLICATED), self.feed.tables

    def train_step(self) -> tuple[jax.Array, list[int]]:
        """Takes a step. Returns each seed's loss, still on the device, and the real tokens of its batch."""
        staged = next(self._batches or self.seek(self.step))
        self.state, losses = finished(self._update_at(self.step))(self.state, *self._constants, staged)
        batches = [schedule.rows(self.step)[1] for schedule in self.schedules]
        self.step += 1
        return losses, [int(self.feed.corpus.lengths[rows[rows != FILLER]].sum()) for rows in batches]

    def seek(self, step: int, stop: int | None = None) -> Iterator[Staged]:
        """Makes `step` the next, and stages the batches from there to `stop`, or to the end of training."""
        self.step, self._batches = step, self.feed.batches(map(self.planned, range(step, stop or self.total)))
        return self._batches

    def snapshot(self, index: int) -> tuple[TrainState, jax.Array]:
        """Returns a copy of one seed's state, which later steps do not donate, and whether all of it is finite."""
        return self._snapshot(self.state, place(np.int32(index), self.mesh, REPLICATED))

    def close(self) -> None:
        """Frees the devices' memory now, and not when Python next looks for cycles."""
        self._batches = None
        vars(self).pop("state", None)

    def resume(self, states: Sequence[TrainState]) -> None:
        """Continues from a state for each seed, whose buffers the next step donates. All are at the same step."""
        self.seek(int(states[0].step))
        stack = Program("stack", _stacked, self.mesh, (REPLICATED,), REPLICATED)
        self.state = stack(states) if len(states) > 1 else states[0]


def _like(tree: Any, mesh: Mesh, leading: tuple[int, ...]) -> Any:
    sharding = NamedSharding(mesh, REPLICATED)
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leading + leaf.shape, leaf.dtype, sharding=sharding), tree)


def _stacked(states: Sequence[TrainState]) -> TrainState:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)


def _snapshot(states: TrainState, index: jax.Array) -> tuple[TrainState, jax.Array]:
    state = jax.tree.map(lambda leaf: leaf[index] if states.step.ndim else jnp.copy(leaf), states)
    return state, jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()
