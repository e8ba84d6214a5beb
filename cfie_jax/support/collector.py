"""Pausing Python's garbage collector while libraries and models load."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For a block that makes many objects that will stay. Searching them for garbage again and again takes a second."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # These two calls make the new objects old ones, without a search.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
