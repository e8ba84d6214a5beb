"""How much of each training batch is padding, and which few batches can stand for the epoch."""

import numpy as np

from cfie_jax.batching.batches import FILLER
from cfie_jax.batching.schedule import Schedule


def slot_counts(schedule: Schedule) -> np.ndarray:
    """A row for each step of the first epoch: its real slots, those that PyTorch keeps after trimming, and all."""
    counts = []
    for width, rows in map(schedule.rows, range(schedule.steps_per_epoch)):
        sizes = schedule.corpus.sizes[rows[rows != FILLER]]
        counts.append((sizes.sum(), len(sizes) * sizes.max(), len(rows) * width))
    return np.array(counts)


def padding_share(counts: np.ndarray) -> float:
    real, _, slots = counts.sum(0)
    return float(1 - real / slots)


def typical_start(counts: np.ndarray, steps: int) -> int:
    """The first of the `steps` batches in a row whose real and trimmed shares are nearest the epoch's.

    A bucket's last batch may be nearly empty, which only a fixed shape pays for. In a job of a few batches,
    the luck of drawing one would decide the ratio.
    """
    runs = np.lib.stride_tricks.sliding_window_view(counts, min(steps, len(counts)), axis=0).sum(-1)
    epoch = counts.sum(0)
    return int(np.abs(runs / runs[:, -1:] - epoch / epoch[-1]).sum(1).argmin())
