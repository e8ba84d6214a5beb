"""Training from start to end, for one seed or several at once: resuming, the loop, profiling and pre-emption."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence

import jax
from etils import epath

from cfie_jax.config.schema import TrainConfig
from cfie_jax.devices import hosts, timings
from cfie_jax.model.weights import Weights
from cfie_jax.support.messages import Stopped, inform, progress
from cfie_jax.training.history import History
from cfie_jax.training.loop import Interval, intervals
from cfie_jax.training.monitor import DevScore, Monitor
from cfie_jax.training.trainer import Trainer


def fit(
    trainer: Trainer,
    train: TrainConfig,
    dev_score: DevScore,
    workdirs: Sequence[epath.Path],
    while_compiling: Callable[[], object] = lambda: None,
) -> list[tuple[Weights, int]]:
    """Trains each seed, resuming from its workdir's checkpoint. Returns each one's best weights, and their epoch.

    The checkpoints must all be at the same step.
    """
    with contextlib.ExitStack() as stack:
        histories = [stack.enter_context(History(folder, train, trainer.steps_per_epoch)) for folder in workdirs]
        [step] = {history.step for history in histories}
        if step:
            inform(f"{'Finishing' if train.finish else 'Resuming'} from step {step}.")
        if unfinished := not train.finish and not all(history.finished for history in histories):
            if step:
                with timings.stage("checkpoints"):
                    trainer.resume([history.latest.restore(trainer.abstract_state) for history in histories])
            trainer.compile()
        while_compiling()
        if unfinished and _train(trainer, train, Monitor(trainer, train, dev_score, histories), workdirs[0]):
            saved = max(history.step for history in histories)
            inform(f"Told to stop, and saved at step {saved}. Run the same command to resume, or add --finish.")
            raise Stopped
        if not train.finish and any(history.step < trainer.total for history in histories):
            inform(f"Stopped early: dev has not improved for {train.patience} epoch(s).")
        with timings.stage("checkpoints"):
            return [history.best_weights(trainer.abstract_state.weights) for history in histories]


def _train(trainer: Trainer, train: TrainConfig, monitor: Monitor, workdir: epath.Path) -> bool:
    """Runs the loop until the monitor ends it. Returns whether some host got SIGTERM."""
    bar = progress("training", trainer.total, " steps", initial=trainer.step, delay=0)
    with _noting_sigterm() as sigterm, bar:
        single_host = hosts.count() == 1  # Several must stop at the same step, so they do so only between intervals.

        def after_step() -> bool:
            bar.update()
            return single_host and sigterm.is_set()

        loop = intervals(trainer, (train.log_steps, train.checkpoint_steps, trainer.steps_per_epoch), after_step)
        for interval in _profiled(loop, trainer, workdir) if train.profile and hosts.is_leader() else loop:
            if not monitor.record(interval, sigterm.is_set):
                break
            bar.set_postfix(monitor.latest, epoch=-(-trainer.step // trainer.steps_per_epoch), refresh=False)
        monitor.finish_saving()
    return any(hosts.all_gather(sigterm.is_set()))


def _profiled(loop: Iterator[Interval], trainer: Trainer, workdir: epath.Path) -> Iterator[Interval]:
    """Traces one interval for TensorBoard: the first after a whole epoch, when every program has been compiled."""
    warm = trainer.step + trainer.steps_per_epoch
    while trainer.step < warm < trainer.total:
        yield next(loop)
    with jax.profiler.trace(str(workdir / "tensorboard")):
        interval = next(loop)
        jax.block_until_ready(interval.losses)
    yield interval
    yield from loop


@contextlib.contextmanager
def _noting_sigterm() -> Iterator[threading.Event]:
    """Yields an event that SIGTERM sets. Only the main thread can take signals, so in any other it is never set."""
    received = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda *_: received.set())
            stack.callback(signal.signal, signal.SIGTERM, previous or signal.SIG_DFL)
        yield received
