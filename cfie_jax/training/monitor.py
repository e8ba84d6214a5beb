"""What happens between the steps: logging, dev scores, early stopping and checkpoints.

On an accelerator, an interval's results are read only after the next has been dispatched, so the device never waits.
Steps taken past an early stop are thrown away.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from cfie_jax.config.schema import TrainConfig
from cfie_jax.devices import hosts, timings
from cfie_jax.devices.allocator import release_freed_memory
from cfie_jax.model.weights import Weights
from cfie_jax.training.history import History
from cfie_jax.training.loop import Interval
from cfie_jax.training.step import TrainState
from cfie_jax.training.trainer import Trainer

DevScore = Callable[[Weights], Callable[[], float]]
"""Starts to score some weights on dev, and returns a function that waits for the score."""
_LARGE, _BYTES_A_SECOND = 1e8, 5e6
"""A state of more bytes, as a tuned encoder's is, is saved only so often that it comes to this many a second."""


@dataclass(frozen=True)
class _Snapshot:
    """A seed's model at the end of an interval. It has the whole state only if that may be saved."""

    weights: Weights
    state: TrainState | None
    finite: jax.Array
    dev_score: Callable[[], float] | None


@dataclass(frozen=True)
class _Unread:
    interval: Interval
    saves: bool
    snapshots: dict[int, _Snapshot]


class Monitor:
    """Enters each interval of a trainer in the histories of its seeds. All hosts must make the same calls."""

    def __init__(self, trainer: Trainer, train: TrainConfig, dev_score: DevScore, histories: Sequence[History]) -> None:
        self._trainer, self._train, self._dev_score, self._histories = trainer, train, dev_score, histories
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(trainer.abstract_state))
        self._is_large = size > _LARGE
        self._rest = max(trainer.hardware.checkpoint_seconds, size / _BYTES_A_SECOND if self._is_large else 0)
        self._saved_at = time.monotonic()
        self._unread: _Unread | None = None
        self.latest: dict[str, float] = {}
        """The last loss and dev score that were read."""

    def record(self, interval: Interval, told_to_stop: Callable[[], bool]) -> bool:
        """Takes note of an interval that has just ended. Returns whether training goes on."""
        self._read()
        rested = time.monotonic() - self._saved_at >= self._rest
        votes = hosts.all_gather((told_to_stop(), rested, any(history.writing for history in self._histories)))
        stops, rested, writing = np.any(votes, 0).tolist()
        if not writing:
            self._go_on_saving()
        ends_epoch = interval.end % self._trainer.steps_per_epoch == 0
        due = ends_epoch or interval.end % self._train.checkpoint_steps == 0
        if saves := stops or (due and rested and not writing):
            self._saved_at = time.monotonic()
        copies = ends_epoch or saves
        self._make_room(copies)
        self._unread = _Unread(interval, saves, self._snapshots(ends_epoch, saves) if copies else {})
        if stops or not self._trainer.hardware.overlap or interval.end == self._trainer.total:
            self._read()
            self.finish_saving()
            self._make_room(copies)
            stops = stops or (saves and any(hosts.all_gather(told_to_stop())))
        return not stops and bool(self._unfinished())

    def finish_saving(self) -> None:
        self._go_on_saving()
        with timings.stage("checkpoints"):
            for history in self._histories:
                history.finish_saving()

    def _make_room(self, copies: bool) -> None:
        """Keeps a large state's copies and the steps' scratch space, some GB each, from adding up in the heap."""
        if copies and self._is_large:
            release_freed_memory()

    def _go_on_saving(self) -> None:
        with timings.stage("checkpoints"):
            for history in self._histories:
                history.go_on_saving()

    def _unfinished(self) -> dict[int, History]:
        return {index: history for index, history in enumerate(self._histories) if not history.finished}

    def _snapshots(self, ends_epoch: bool, saves: bool) -> dict[int, _Snapshot]:
        """Copies each unfinished seed's state, and at the end of an epoch starts to score it on dev."""
        snapshots = {}
        for index, history in self._unfinished().items():
            state, finite = self._trainer.snapshot(index)
            with timings.stage("dev"):
                score = self._dev_score(state.weights) if ends_epoch else None
            may_save = saves or history.ends_at(self._trainer.step)
            snapshots[index] = _Snapshot(state.weights, state if may_save else None, finite, score)
        return snapshots

    def _read(self) -> None:
        """Waits for the unread interval's results, logs them, and starts the checkpoints that are due."""
        if self._unread is None:
            return
        unread, interval, histories, self._unread = self._unread, self._unread.interval, self._unfinished(), None
        timings.count_transfer(interval.losses)
        losses = np.mean(jax.device_get(interval.losses), 0)
        if not np.isfinite(losses[list(histories)]).all() or not all(each.finite for each in unread.snapshots.values()):
            self.finish_saving()
            raise hosts.SharedError(
                f"Training diverged before step {interval.end}: the loss or the weights are not finite. "
                "Nothing of that was saved. Lower train.learning_rate and use a new workdir."
            )
        for index, history in histories.items():
            snapshot = unread.snapshots.pop(index, None)
            measured = {"loss": float(losses[index]), "tokens_per_second": round(interval.tokens_per_second[index])}
            if snapshot and snapshot.dev_score:
                with timings.stage("dev"):
                    measured["dev"] = snapshot.dev_score()
            history.add(interval.end, measured, snapshot.weights if snapshot else None)
            if snapshot and snapshot.state and (unread.saves or history.finished):
                with timings.stage("checkpoints"):
                    history.save(snapshot.state)
            self.latest |= {name: round(measured[name], 3) for name in ("loss", "dev") if name in measured}
