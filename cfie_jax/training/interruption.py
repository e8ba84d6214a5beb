"""Pre-emption: SIGTERM is noted, so that the loop can save at a step on which all hosts agree."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def noting_sigterm() -> Iterator[threading.Event]:
    """Only the main thread can take signals. In any other, the event is never set."""
    noted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield noted
        return
    before = signal.signal(signal.SIGTERM, lambda *_: noted.set())
    try:
        yield noted
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
