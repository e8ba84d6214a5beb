"""The training loop: steps, logging, dev scores, early stopping and resuming."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.sharding import Mesh

from cfie_jax import hosts
from cfie_jax.batching.batches import FILLER, Batch
from cfie_jax.batching.schedule import Schedule
from cfie_jax.config import Config
from cfie_jax.mesh import COPIED, SPLIT, place
from cfie_jax.messages import Stopped, inform, progress, warn
from cfie_jax.model.weights import Architecture, Weights
from cfie_jax.training.checkpoints import Checkpoint
from cfie_jax.training.interruption import noting_sigterm
from cfie_jax.training.log import Log
from cfie_jax.training.step import TrainState, initial_state, make_optimiser, make_update

IN_FLIGHT = 8
"""The steps that the host may be ahead of the devices. It builds their batches while they work."""


@dataclass(frozen=True)
class Best:
    step: int
    score: float
    reached: int
    """The first step with this score. A tie takes the later weights, and does not renew the patience."""


class Trainer:
    """Owns the state and the compiled update. Steps are only dispatched here; nothing waits for them."""

    def __init__(
        self, architecture: Architecture, schedule: Schedule, config: Config, mesh: Mesh, given: Weights | None = None
    ) -> None:
        train = config.train
        if train.batch_size % mesh.size:
            warn(
                f"train.batch_size is {train.batch_size}, which {mesh.size} devices do not divide. "
                f"Each batch is padded with {-train.batch_size % mesh.size} empty row(s)."
            )
        if not 0 <= schedule.tags.min() <= schedule.tags.max() < architecture.shapes()["heads/x/bias"].size:
            raise ValueError("a gold tag lies outside the model's tags")
        self.schedule, self.mesh = schedule, mesh
        optimiser = make_optimiser(train, schedule.steps_per_epoch)
        self.state = initial_state(architecture.initialise(config.seed, given), optimiser, mesh)
        self.update = make_update(architecture, optimiser, train, mesh)
        self.step = 0
        self._constants = place((np.uint32(config.seed), schedule.corpus.lexicon.vectors), mesh, COPIED)

    def advance(self) -> tuple[jax.Array, int]:
        """Takes a step. Gives its loss, still on the device, and the real tokens of its batch."""
        batch, tags = self.schedule.batch(self.step, hosts.index(), hosts.count())
        _, rows = self.schedule.rows(self.step)
        self.state, loss = self.update(*self.arguments(batch, tags))
        self.step += 1
        return loss, int(self.schedule.corpus.lengths[rows[rows != FILLER]].sum())

    def arguments(self, batch: Batch, tags: np.ndarray) -> tuple:
        return (self.state, *self._constants, *place((batch, tags), self.mesh, SPLIT))

    def resume(self, checkpoint: Checkpoint) -> None:
        self.state = checkpoint.restore(self.state)
        self.step = int(self.state.step)


def fit(
    trainer: Trainer, config: Config, dev_score: Callable[[Weights], float], workdir: epath.Path
) -> tuple[Weights, int]:
    """Trains from wherever the workdir's checkpoints stand. Gives the best weights on dev, and their epoch."""
    train, per_epoch = config.train, trainer.schedule.steps_per_epoch
    with contextlib.ExitStack() as stack:
        latest, kept = (
            stack.enter_context(contextlib.closing(Checkpoint(workdir / "checkpoints" / name)))
            for name in ("latest", "best")
        )
        if latest.step is not None:
            trainer.resume(latest)
            inform(f"Resuming from step {trainer.step}.")
        # `best` is saved first, so after a crash it can be ahead of `latest` but never behind.
        best = Best(0, -np.inf, 0)
        if kept.step is not None:
            notes = kept.notes()
            best = Best(kept.step, notes["score"], notes.get("reached", kept.step))
        log, total = stack.enter_context(contextlib.closing(Log(workdir, trainer.step))), train.epochs * per_epoch
        told_to_stop, unprofiled = stack.enter_context(noting_sigterm()), train.profile and hosts.leads()
        # Hosts must stop at the same step, so several of them do so only where they read the loss.
        cut_short = told_to_stop.is_set if hosts.count() == 1 else lambda: False
        warm = trainer.step + per_epoch if total - trainer.step > per_epoch else trainer.step
        bar = stack.enter_context(progress("training", total, " steps", initial=trainer.step, delay=0))

        def out_of_patience() -> bool:
            return 0 < train.patience * per_epoch <= trainer.step - best.reached

        shown: dict[str, float] = {}
        while trainer.step < total and not out_of_patience():
            intervals = (train.log_steps, train.checkpoint_steps, per_epoch)
            steps = min(interval - trainer.step % interval for interval in intervals)
            profiles = unprofiled and trainer.step >= warm
            with jax.profiler.trace(str(workdir / "tensorboard")) if profiles else contextlib.nullcontext():
                measured = _run(trainer, steps, bar.update, cut_short)
            unprofiled &= not profiles
            ends_epoch, stops = trainer.step % per_epoch == 0, any(hosts.gathered(told_to_stop.is_set()))
            saves = stops or ends_epoch or trainer.step % train.checkpoint_steps == 0
            if not np.isfinite(measured["loss"]) or (saves and not _all_finite(trainer.state)):
                raise hosts.SharedError(
                    f"Training diverged before step {trainer.step}: the loss or the weights are not finite. "
                    "Nothing of that was saved. Lower train.learning_rate and use a new workdir."
                )
            if ends_epoch:
                measured["dev"] = dev_score(trainer.state.weights)
                if (measured["dev"] >= best.score or train.keep == "last") and trainer.step > best.step:
                    best = Best(
                        trainer.step, measured["dev"], trainer.step if measured["dev"] > best.score else best.reached
                    )
                    kept.save(trainer.step, trainer.state.weights, score=best.score, reached=best.reached)
            log.add(trainer.step, epoch=round(trainer.step / per_epoch, 3), **measured)
            if saves:
                latest.save(trainer.step, trainer.state)
            if stops or (saves and any(hosts.gathered(told_to_stop.is_set()))):
                bar.close()
                inform(f"Told to stop, and saved at step {trainer.step}. Run the same command to resume.")
                raise Stopped
            shown |= {name: round(measured[name], 3) for name in ("loss", "dev") if name in measured}
            bar.set_postfix(shown, epoch=-(-trainer.step // per_epoch), refresh=False)
        bar.close()
        if trainer.step < total:
            inform(f"Stopped early: dev has not improved for {train.patience} epoch(s).")
        return kept.restore(trainer.state.weights), best.step // per_epoch


def _run(trainer: Trainer, steps: int, tick: Callable[[], object], cut_short: Callable[[], bool]) -> dict[str, float]:
    """Takes some steps, and only then reads their losses from the device."""
    started, losses, tokens = time.perf_counter(), [], 0
    for _ in range(steps):
        loss, count = trainer.advance()
        losses.append(loss)
        tokens += count
        tick()
        if cut_short():
            break
        if len(losses) > IN_FLIGHT:
            losses[-IN_FLIGHT - 1].block_until_ready()
    mean = float(np.mean(jax.device_get(losses)))
    return {"loss": mean, "tokens_per_second": round(tokens / (time.perf_counter() - started))}


@jax.jit
def _all_finite(state: TrainState) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()
