"""Planning inference: dealing sentences into batches of a few fixed shapes, by their lengths alone."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfie_jax.batching.batches import FILLER

Grid = tuple[int, int]
"""A batch's rows on each device, and its width."""


class Packed(NamedTuple):
    """A batch whose rows hold several sentences each."""

    rows: int
    """Over all devices."""
    width: int
    sentences: list[int]
    slots: list[int]
    """Where each sentence starts, as row * width + column."""


@dataclass(frozen=True)
class Planner:
    """The longest sentences that are left take the shape that costs the least for each of their tokens."""

    grids: Sequence[Grid]
    """In the order of their widths. A longer sentence adds a shape for each doubling."""
    shards: int
    step_cost: int = 0
    """Running a batch costs about as much as this many more slots in it."""

    def grids_up_to(self, size: int) -> list[Grid]:
        """Returns the shapes that sentences of at most this size can get."""
        grids = list(self.grids)
        while grids[-1][1] < size:
            grids.append((max(1, grids[-1][0] // 2), 1 << grids[-1][1].bit_length()))
        return grids

    def deal(self, sizes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Yields each batch's width and the sentence in each of its rows, which may be FILLER."""
        order, taken = np.argsort(-sizes, kind="stable"), 0
        before = np.concatenate([[0], np.cumsum(sizes[order])])
        while taken < len(order):
            fitting = self._fitting(int(sizes[order[taken]]))
            held = [before[min(taken + rows * self.shards, len(order))] - before[taken] for rows, _ in fitting]
            rows, width = self._cheapest(fitting, held)
            batch, chosen = np.full(rows * self.shards, FILLER), order[taken : taken + rows * self.shards]
            batch[: len(chosen)] = chosen
            taken += len(chosen)
            yield batch, width

    def pack(self, sizes: np.ndarray) -> Iterator[Packed]:
        """Yields batches whose rows are filled, each time with the longest sentence that still fits."""
        order = np.argsort(sizes, kind="stable")
        left, lengths, total = order.tolist(), sizes[order].tolist(), int(sizes.sum())
        while left:
            fitting = self._fitting(lengths[-1])
            rows, width = self._cheapest(fitting, [min(total, rows * self.shards * width) for rows, width in fitting])
            batch = Packed(rows * self.shards, width, [], [])
            for end in range(width, (batch.rows + 1) * width, width):
                room = width
                while at := bisect_right(lengths, room):
                    batch.sentences.append(left.pop(at - 1))
                    batch.slots.append(end - room)
                    room -= lengths.pop(at - 1)
                total -= width - room
            yield batch

    def _fitting(self, size: int) -> list[Grid]:
        return [grid for grid in self.grids_up_to(size) if grid[1] >= size]

    def _cheapest(self, grids: Sequence[Grid], held: Sequence[int]) -> Grid:
        worth = [tokens / (rows * width + self.step_cost) for (rows, width), tokens in zip(grids, held, strict=True)]
        return grids[worth.index(max(worth))]
