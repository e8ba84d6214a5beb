"""Tasks that get ready side by side, and are then timed one at a time."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

Task = Callable[[Callable[[], None]], Any]
"""Gets ready, calls what it was given, which waits for its turn, and then takes its timings."""


def in_turns(tasks: Sequence[Task]) -> Iterator[Any]:
    """The results, in order. A process ends before the next turn begins, which frees its memory on the device.

    A task that fails does not stop the others, and its error is raised at the end.
    """
    context, errors = multiprocessing.get_context("spawn"), []
    with ExitStack() as stack:
        manager = stack.enter_context(context.Manager())
        pools = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in tasks]
        signals = [(manager.Event(), manager.Event()) for _ in tasks]
        futures = [pool.submit(_run, task, *own) for pool, task, own in zip(pools, tasks, signals, strict=True)]
        for _, turn in signals:
            stack.callback(turn.set)  # Or leaving early would wait for ever.
        for future, (ready, _) in zip(futures, signals, strict=True):
            while not future.done() and not ready.wait(0.2):
                pass
        for pool, future, (_, turn) in zip(pools, futures, signals, strict=True):
            turn.set()
            pool.shutdown()
            if error := future.exception():
                errors.append(error)
            else:
                yield future.result()
    if errors:
        raise errors[0]


def _run(task: Task, ready: Any, turn: Any) -> Any:
    def wait() -> None:
        ready.set()
        turn.wait()

    return task(wait)
