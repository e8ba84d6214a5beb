"""The input pipeline. Threads build batches ahead of the steps, and each goes to the devices as one array."""

import dataclasses
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.batches import FILLER, Batch, Shape, batch_gold, make_batch, token_positions
from cfie_jax.batching.encoding import Sentences
from cfie_jax.devices import hosts
from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.devices.mesh import REPLICATED, SHARDED, local_rows, place

GROUP_SLOTS = 32_768
"""Small batches are built together, up to about this many padded tokens, to spread the overhead of NumPy's calls."""
THREADS = 3
_BUILDERS = ThreadPoolExecutor(THREADS, "stage")

Planned = tuple[np.ndarray, Shape]
"""A planned batch: its sentences' indices, as [rows] or for several seeds as [seeds, rows], and its shape."""


class Tables(NamedTuple):
    """The lookup tables of a corpus, replicated on every device."""

    vectors: Any
    states: Any = None
    """[tokens, size]: a frozen encoder's output, if it fits."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Staged:
    """A batch packed for transfer to the devices, for one seed or several."""

    numbers: Any
    """[shards, seeds, size]: all of a shard's integer arrays, flattened and concatenated."""
    states: Any
    """[shards, seeds, rows, length, size]: a frozen encoder's output, where the Tables do not hold it."""
    layout: tuple[tuple[str, tuple[int, ...]], ...] = dataclasses.field(metadata={"static": True})
    """The name and the shape of each array in `numbers`."""

    def unpack(self, tables: Tables) -> tuple[Batch, Any]:
        """Returns the shard's Batch and gold tags, if any, inside a step. Each array's first axis is the seeds."""
        ends = np.cumsum([math.prod(shape) for _, shape in self.layout])
        parts = zip(self.layout, jnp.split(self.numbers[0], ends[:-1], axis=1), strict=True)
        arrays = {name: part.reshape(len(part), *shape) for (name, shape), part in parts}
        states, tags = None if self.states is None else self.states[0], arrays.pop("tags", None)
        if "positions" in arrays:
            states = tables.states[arrays.pop("positions")]
        return Batch(**arrays, states=states), tags


def states_fit(size: int, mesh: Mesh, hardware: HardwareOptions) -> bool:
    """Returns whether a table of `size` bytes may stay on each device. A run holds three, and its steps need room."""
    if not hardware.states_on_device:
        return False
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 16 << 30)
    return all(hosts.all_gather(size <= memory // 8))


def table_rows(tokens: int) -> int:
    """Returns the padded length of a table of states: a power of two, so that similar corpora share programs."""
    return 1 << max(11, int(tokens).bit_length())


class Feed:
    """Stages the batches of one corpus. Its tables are padded to the size of `least`, so corpora share programs."""

    def __init__(
        self,
        corpus: Sentences,
        mesh: Mesh,
        hardware: HardwareOptions,
        tags: np.ndarray | None = None,
        least: Tables | None = None,
    ) -> None:
        self.corpus, self.mesh, self._tags = corpus, mesh, tags
        vectors, states = corpus.lexicon.vectors, corpus.states
        least = least or Tables(vectors)
        self.abstract_tables = Tables(_struct_with_rows(vectors, max(len(vectors), least.vectors.shape[0])))
        if states is not None:
            rows = max(table_rows(len(corpus.words)), 0 if least.states is None else least.states.shape[0])
            if states_fit(rows * states[:1].nbytes, mesh, hardware):
                self.abstract_tables = self.abstract_tables._replace(states=_struct_with_rows(states, rows))

    @cached_property
    def tables(self) -> Tables:
        def padded(table: Any, like: Any) -> Any:
            if like is None:
                return None
            return np.pad(table, ((0, like.shape[0] - len(table)), (0, 0))) if len(table) < like.shape[0] else table[:]

        unpadded = Tables(self.corpus.lexicon.vectors, self.corpus.states)
        return place(Tables(*map(padded, unpadded, self.abstract_tables)), self.mesh, REPLICATED)

    def abstract_batch(self, rows: np.ndarray, shape: Shape) -> Staged:
        """Returns a staged batch as shapes and dtypes, for compiling ahead of time."""
        (empty,) = self._built([np.full_like(rows, FILLER)], shape)
        return jax.tree.map(lambda leaf: _struct_with_rows(leaf, shape.shards), empty)

    def batches(self, plan: Iterable[Planned]) -> Iterator[Staged]:
        """Yields the planned batches in order. Threads put each on the devices before it is asked for."""
        ahead: deque[Future] = deque()
        for group in _grouped(plan):
            ahead.append(_BUILDERS.submit(self.staged, group))
            if len(ahead) > THREADS:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()

    def staged(self, group: Sequence[Planned]) -> list[Staged]:
        """Builds a few batches, and puts them on the devices."""
        by_shape = defaultdict(list)
        for index, (rows, shape) in enumerate(group):
            by_shape[rows.shape, shape].append(index)
        built: dict[int, Staged] = {}
        for (_, shape), indices in by_shape.items():
            built.update(zip(indices, self._built([group[index][0] for index in indices], shape), strict=True))
        return place([built[index] for index in range(len(group))], self.mesh, SHARDED)

    def _built(self, batches: Sequence[np.ndarray], shape: Shape) -> list[Staged]:
        """Builds this host's part of several batches of one shape, as one large batch that has all their shards."""
        corpus, shards = self.corpus, shape.shards // hosts.count()
        by_seed = np.array([[local_rows(rows).reshape(shards, -1) for rows in np.atleast_2d(one)] for one in batches])
        outer, rows = (len(batches), shards, by_seed.shape[1]), by_seed.swapaxes(1, 2).ravel()
        count, extra = math.prod(outer), {}
        if self.abstract_tables.states is not None:
            corpus = dataclasses.replace(corpus, states=None)
            extra["positions"] = token_positions(corpus, rows, shape.width)[0]
        if self._tags is not None:
            extra["tags"] = batch_gold(corpus, self._tags, rows, shape.width)
        arrays = make_batch(corpus, rows, dataclasses.replace(shape, shards=count))._asdict() | extra
        arrays = {
            name: array.reshape(*outer, len(array) // count, *array.shape[1:])
            for name, array in arrays.items()
            if array is not None
        }
        states = arrays.pop("states", [None] * len(batches))
        numbers = np.concatenate([array.reshape(*outer, -1) for array in arrays.values()], -1, dtype=np.int32)
        layout = tuple((name, array.shape[3:]) for name, array in arrays.items())
        return [Staged(*packed, layout) for packed in zip(numbers, states, strict=True)]


def _struct_with_rows(array: Any, rows: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((rows, *array.shape[1:]), array.dtype)


def _grouped(plan: Iterable[Planned]) -> Iterator[list[Planned]]:
    group: list[Planned] = []
    slots = 0
    for rows, shape in plan:
        group.append((rows, shape))
        slots += rows.size * shape.width
        if slots >= GROUP_SLOTS:
            yield group
            group, slots = [], 0
    if group:
        yield group
