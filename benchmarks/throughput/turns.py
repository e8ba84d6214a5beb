"""Tasks that get ready side by side, and are then timed one at a time."""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

Task = Callable[[Callable[[], None]], Any]
"""Gets ready, calls what it was given, which waits for its turn, and then takes its timings."""

_DAY = 86_400.0


class TaskFailed(Exception):
    """A task raised an error, died or ran out of time."""


def in_turns(
    tasks: Sequence[Task], ready_seconds: float = _DAY, turn_seconds: float = _DAY, all_seconds: float = _DAY
) -> Iterator[Any]:
    """Each task's result, or a TaskFailed, in order. A task that fails does not stop the others.

    Each has a process, which ends before the next turn begins and so frees its memory on the device.
    """
    context, started = multiprocessing.get_context("spawn"), time.monotonic()
    with ExitStack() as stack:
        workers = []
        for task in tasks:
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(task, theirs))
            process.start()
            theirs.close()
            stack.callback(_end, process)
            workers.append((process, ours))
        failures = [_receive(*worker, started + ready_seconds, "getting ready") for worker in workers]
        for (process, pipe), result in zip(workers, failures, strict=True):
            if result is None:
                with suppress(OSError):  # It may have died while it waited.
                    pipe.send(None)
                result = _receive(
                    process, pipe, min(started + all_seconds, time.monotonic() + turn_seconds), "its turn"
                )
            _end(process)
            yield result


def _receive(process: Any, pipe: Connection, deadline: float, stage: str) -> Any:
    try:
        if pipe.poll(max(0, deadline - time.monotonic())):
            return pipe.recv()
        reason = "It ran out of time"
    except (EOFError, OSError):
        reason = "Its process died"
    _end(process)
    return TaskFailed(f"{reason} in {stage}.")


def _end(process: Any) -> None:
    process.kill()
    process.join()


def _work(task: Task, pipe: Connection) -> None:
    def wait() -> None:
        pipe.send(None)
        pipe.recv()

    try:
        pipe.send(task(wait))
    except Exception as error:
        traceback.print_exc()
        pipe.send(TaskFailed(f"{type(error).__name__}: {error}"[:500]))
