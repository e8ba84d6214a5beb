"""The training loop. It only takes steps: `fit` and `Monitor` log, score, save and stop."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from cfie_jax.training.trainer import Trainer

IN_FLIGHT = 8
"""How many steps the host may be ahead of the devices."""


@dataclass(frozen=True)
class Interval:
    """Some consecutive steps. Their losses may still be on the devices, and have a value for each seed."""

    end: int
    losses: list[jax.Array]
    tokens_per_second: np.ndarray


def intervals(trainer: Trainer, periods: Sequence[int], after_step: Callable[[], bool]) -> Iterator[Interval]:
    """Trains to the last step. It yields at each multiple of a period, and at once if `after_step` returns true."""
    in_flight: deque[jax.Array] = deque()
    while trainer.step < trainer.total:
        started, losses, tokens = time.perf_counter(), [], []
        for _ in range(min(period - trainer.step % period for period in periods)):
            loss, counts = trainer.train_step()
            losses.append(loss)
            tokens.append(counts)
            in_flight.append(loss)
            if after_step():
                break
            if len(in_flight) > IN_FLIGHT:
                in_flight.popleft().block_until_ready()
        if not trainer.hardware.overlap:
            losses[-1].block_until_ready()
        yield Interval(trainer.step, losses, np.sum(tokens, 0) / (time.perf_counter() - started))
