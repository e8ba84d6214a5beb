"""What the user is told: errors, warnings and progress. All of it goes to stderr."""

import difflib
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("cfie_jax")


class CfieError(Exception):
    """A mistake that the user can mend. The command line prints its message and exits with 2."""


class Stopped(SystemExit):
    """Training was told to stop, and has saved. Like SIGTERM itself, it ends the process with 143."""

    def __init__(self) -> None:
        super().__init__(143)


def warn(message: str) -> None:
    logger.warning("warning: %s", message)


def inform(message: str) -> None:
    logger.info("%s", message)


def progress(description: str, total: int | None, unit: str, **options: Any) -> tqdm:
    """A progress bar. It waits a second before it shows, and is redrawn rarely when stderr is a file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    options["disable"] = logger.level >= logging.ERROR
    return tqdm(desc=description, total=total, unit=unit, mininterval=interval, miniters=1, **{"delay": 1, **options})


def some(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `word`, or all of them if none is near."""
    options = list(choices)
    near = difflib.get_close_matches(word, options, n=1, cutoff=0.7)
    return f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(options) or '(none)'}."
