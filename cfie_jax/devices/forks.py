"""Working in a process that was forked after JAX had started.

JAX's threads do not survive a fork, so any computation in such a child would wait for ever. The child hands its work
to a new Python process instead.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from typing import IO, Any, cast

from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.support.messages import CfieError, logger

_started_in: list[int] = []
"""The processes that had started JAX when they forked, on the way to this one."""


def _note_fork() -> None:
    """JAX has no public way to say whether it has started. Without its private one, it is taken to have."""
    has_started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", lambda: True)
    if not _started_in and "jax" in sys.modules and has_started():
        _started_in.append(os.getpid())


def share_gpu() -> None:
    """Makes JAX take a GPU's memory as it needs it. By default the first of several processes claims three quarters."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork, after_in_child=share_gpu)


def jax_is_unusable() -> bool:
    return bool(_started_in) and _started_in[0] != os.getpid()


class Worker:
    """A copy of an object in a new process, which ends with this one."""

    def __init__(self, original: Any) -> None:
        self._owner, self._turn, self._is_broken = os.getpid(), threading.Lock(), False
        variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables
        )
        self._requests, self._answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        weakref.finalize(self, _end, self._process, self._owner)
        self._original = pickle.dumps((original, logger.getEffectiveLevel()))

    @property
    def is_usable(self) -> bool:
        """It is not in a process forked from its owner, nor once a call has failed to get its answer."""
        return self._owner == os.getpid() and not self._is_broken

    def call(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the copy. Returns its result, or raises its CfieError."""
        request, answer = pickle.dumps((method, arguments)), None
        with self._turn:
            try:
                self._requests.write(self._original + request)
                self._requests.flush()
                self._original = b""
                answer = pickle.load(self._answers)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise CfieError("The process that predicts for this forked one has ended. See stderr.") from error
            finally:
                self._is_broken = answer is None
        result, message = answer
        if message is not None:
            raise CfieError(message)
        return result


def _end(process: subprocess.Popen, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(OSError), process:
            process.kill()


def _serve() -> None:
    """Answers a Worker's calls until its process closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_freed_memory()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not get among the answers.
    with contextlib.suppress(EOFError, BrokenPipeError):
        copy, level = pickle.load(sys.stdin.buffer)
        logger.setLevel(level)
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, str | None] = (getattr(copy, method)(*arguments), None)
            except CfieError as error:
                answer = (None, str(error))
            answers.write(pickle.dumps(answer))
            answers.flush()


if __name__ == "__main__":
    _serve()
