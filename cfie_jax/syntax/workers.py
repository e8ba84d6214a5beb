"""Running spaCy in worker processes, where that pays.

A worker takes seconds to load its pipeline. So jobs run in this process until they have proved costly, and go on to do
so while the workers start.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from tqdm import tqdm

from cfie_jax.support.lookahead import looking_ahead
from cfie_jax.support.messages import CfieError, collect_warnings, warn

Key = TypeVar("Key")
Result = TypeVar("Result")

COSTLY_SECONDS, COSTLY_SHARE = 1.0, 0.2
"""Workers start once the jobs have taken this long, and this share of all the time since the first."""
MAX_WORKERS = 8


def in_workers(
    jobs: Iterable[tuple[Key, Callable[[], Result]]], load: Callable[[], object]
) -> Iterator[tuple[Key, Result]]:
    """Yields each job's key and result, in order. Only a few jobs are taken ahead of the one that is yielded.

    The jobs are pickled, and the keys stay here. `load` makes a worker ready for them.
    """
    jobs, started, spent = iter(jobs), time.perf_counter(), 0.0
    pool, loading = None, list[Future]()
    try:
        for number, (key, job) in enumerate(jobs):
            if pool is None and spent > max(COSTLY_SECONDS, COSTLY_SHARE * (time.perf_counter() - started)):
                pool, loading = _start(load)
            before = time.perf_counter()
            result = job()
            spent += time.perf_counter() - before if number else 0  # The first job loads the pipeline too.
            yield key, result
            if any(each.done() for each in loading):
                break
        if pool is None:
            return
        submitted = ((key, pool.submit(_with_warnings, job)) for key, job in jobs)
        for key, running in looking_ahead(submitted, 2 * len(loading)):
            result, warnings = running.result()
            for warning in warnings:
                warn(warning)
            yield key, result
    except BrokenExecutor as error:
        raise CfieError("A process that runs spaCy has died, perhaps for lack of memory.") from error
    finally:
        if pool is not None:
            pool.shutdown(kill_workers=True)


def _start(load: Callable[[], object]) -> tuple[Any, list[Future]]:
    """Returns a pool, and a Future for each worker's loading. There is none on one core, or within a worker."""
    import joblib  # It would delay the start of every prediction.
    from joblib.externals.loky import ProcessPoolExecutor

    count = min(joblib.cpu_count(), MAX_WORKERS)
    if count == 1 or multiprocessing.parent_process() is not None:
        return None, []
    pool = ProcessPoolExecutor(count, initializer=_prepare, initargs=(load,))
    return pool, [pool.submit(int) for _ in range(count)]


def _prepare(load: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115  And it shows their progress and warnings.
    tqdm.set_lock(threading.RLock())  # Its usual lock is a semaphore, which a killed worker would leak.
    load()


def _with_warnings(job: Callable[[], Result]) -> tuple[Result, list[str]]:
    with collect_warnings() as warnings:
        return job(), warnings
