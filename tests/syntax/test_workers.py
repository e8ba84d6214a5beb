"""Jobs move to worker processes once they prove costly, and keep their order, their warnings and their errors."""

import itertools
import os
import subprocess
import sys
from functools import partial

import joblib
import pytest

from cfie_jax import CfieError
from cfie_jax.support.messages import collect_warnings, warn
from cfie_jax.syntax import workers
from cfie_jax.syntax.pipelines import pipeline_key


@pytest.fixture
def costly(monkeypatch):
    monkeypatch.setattr(workers, "COSTLY_SECONDS", 0)
    monkeypatch.setattr(workers, "COSTLY_SHARE", 0)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)


def test_cheap_jobs_stay_in_this_process():
    assert list(workers.in_workers(enumerate([os.getpid] * 50), int)) == list(enumerate([os.getpid()] * 50))


@pytest.mark.parametrize(
    ("last", "message"), [(partial(pipeline_key, "?"), "neither a pipeline's name"), (partial(os._exit, 1), "has died")]
)
def test_workers_take_over_a_few_jobs_at_a_time(costly, last, message):
    jobs, results, numbers = [os.getpid], [], itertools.count()
    stream = workers.in_workers(((next(numbers), jobs[-1]) for _ in itertools.count()), int)
    while not results or results[-1][1] == os.getpid():
        results.append(next(stream))
    jobs.append(partial(warn, "from afar"))
    with collect_warnings() as warnings:
        results += itertools.islice(stream, 8)
    assert [key for key, _ in results] == list(range(len(results))) and warnings == ["from afar"] * 4
    jobs.append(last)
    with pytest.raises(CfieError, match=message):
        list(stream)
    with pytest.raises(ProcessLookupError):
        os.kill(results[-9][1], 0)


def test_workers_draw_no_bars_and_leak_no_locks():
    script = """
import itertools, os, joblib
from cfie_jax.support.messages import progress
from cfie_jax.syntax import workers
workers.COSTLY_SECONDS, workers.COSTLY_SHARE, joblib.cpu_count, parent = 0, 0, lambda: 2, os.getpid()
job = lambda: os.getpid() != parent and progress("parsing", 1, "", delay=0).close() is None
assert any(in_worker for _, in_worker in workers.in_workers(enumerate(itertools.repeat(job)), int))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
