"""Length buckets: a few fixed widths, so that there are few programs to compile and little padding."""

import itertools
import sys
from collections.abc import Iterator, Sequence

import numpy as np

MOST_PADDED = 1.9


def choose_widths(lengths: Sequence[int], count: int) -> tuple[int, ...]:
    """Returns at most `count` bucket widths that minimise the padding of these lengths, by dynamic programming."""
    sizes, frequencies = np.unique(lengths, return_counts=True)
    below = np.concatenate([[0], np.cumsum(frequencies)])
    # cost[i, j]: the padded tokens of one bucket that holds sizes i to j.
    cost = (below[None, 1:] - below[:-1, None]) * sizes[None, :].astype(float)
    cost[np.tril_indices(len(sizes), -1)] = np.inf
    best, firsts = cost[0], []
    for _ in range(min(count, len(sizes)) - 1):
        totals = np.concatenate([[0], best[:-1]])[:, None] + cost
        firsts.append(totals.argmin(0))
        best = totals.min(0)
    lasts = [len(sizes) - 1]
    for first in reversed(firsts):
        if first[lasts[-1]] == 0:
            break
        lasts.append(first[lasts[-1]] - 1)
    return tuple(int(sizes[last]) for last in reversed(lasts))


def group_by_width(lengths: np.ndarray, widths: Sequence[int]) -> dict[int, np.ndarray]:
    """Returns the sentences' indices by bucket width. Beyond the widest bucket, the widths are powers of two."""
    every_width = np.array([*widths, *(1 << power for power in range(20) if 1 << power > widths[-1])])
    assigned = every_width[np.searchsorted(every_width, lengths)]
    return {int(width): np.flatnonzero(assigned == width) for width in np.unique(assigned)}


def full_batches(
    lengths: Sequence[int], budget: int, limit: int = sys.maxsize
) -> Iterator[tuple[list[int], tuple[int, int]]]:
    """Yields the sentences' indices batch by batch, each with a shape of about `budget` cells, at most `limit` wide.

    All batches of a width have one shape, so the last may have spare rows.
    """
    for width, group in group_by_width(np.array(lengths, int), (16, 24, 32, 48, 64)).items():
        count = max(1, budget // width)
        for start in range(0, len(group), count):
            yield group[start : start + count].tolist(), (count, min(width, limit))


def few_widths(sizes: np.ndarray) -> tuple[int, ...]:
    """Returns the fewest widths, in multiples of 8, that hold these sizes in at most MOST_PADDED times their slots."""
    rounded = -(-sizes // 8) * 8
    for count in itertools.count(1):
        widths = np.array(choose_widths(rounded.tolist(), count))
        if widths[np.searchsorted(widths, rounded)].sum() <= MOST_PADDED * rounded.sum():
            break
    return tuple(widths.tolist())


def coarser_widths(widths: Sequence[int]) -> tuple[int, ...]:
    """Returns the fewest of these widths that pad no bucket to more than twice its width."""
    kept = [widths[-1]]
    for width in reversed(widths):
        if 2 * width < kept[-1]:
            kept.append(width)
    return tuple(reversed(kept))
