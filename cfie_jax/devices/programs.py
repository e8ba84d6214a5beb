"""Sharded, jitted functions that compile ahead of time in background threads, while the host goes on."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cfie_jax.devices import timings
from cfie_jax.devices.hardware import compiler_options
from cfie_jax.devices.mesh import local_part

_COMPILERS = ThreadPoolExecutor(min(16, os.cpu_count() or 1), "compile")
_unfinished: set[Future] = set()


Call = tuple["Program", tuple]
"""A program, and arguments of which only the shapes and dtypes count."""


def platform_of(mesh: Mesh) -> str:
    return mesh.devices.flat[0].platform


class Program:
    """A function of one shard under `jit` and `shard_map`, compiled once for each shape of its arguments.

    Nothing crosses devices unless the function calls a collective. `inputs` has a PartitionSpec for each argument.
    """

    def __init__(
        self,
        name: str,
        function: Callable,
        mesh: Mesh,
        inputs: tuple[PartitionSpec, ...],
        outputs: Any,
        donate: tuple[int, ...] = (),
    ) -> None:
        def named(*arguments: Any) -> Any:
            return function(*arguments)

        named.__name__ = self.name = name
        self.on = partial(Program, name, function, inputs=inputs, outputs=outputs, donate=donate)
        """Returns the same program for another mesh."""
        mapped = jax.shard_map(named, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
        self._jitted = jax.jit(mapped, donate_argnums=donate, compiler_options=compiler_options(platform_of(mesh)))
        self._shardings = [NamedSharding(mesh, spec) for spec in inputs]
        self._compiled: dict[Any, Future] = {}

    def trace(self, *arguments: Any) -> Any:
        """Traces the function. Only shapes and dtypes are read, so the arguments may be ShapeDtypeStructs."""
        return self._jitted.trace(*map(_abstract, arguments, self._shardings))

    def start(self, *arguments: Any) -> Future:
        """Starts compiling for arguments like these. Tracing holds the GIL, so it stays in the calling thread."""
        leaves, structure = jax.tree.flatten(arguments)
        key = (structure, *((leaf.shape, leaf.dtype) for leaf in leaves))
        if key not in self._compiled:
            self._compiled[key] = self._compile(*arguments)
        return self._compiled[key]

    def _compile(self, *arguments: Any) -> Future:
        with timings.stage("compile"):
            compiling = _COMPILERS.submit(self.trace(*arguments).lower().compile)
        _unfinished.add(compiling)
        compiling.add_done_callback(_unfinished.discard)
        return compiling

    def __call__(self, *arguments: Any) -> Any:
        return finished(self.start(*arguments))(*arguments)


def finished(compiling: Future) -> Any:
    """Waits for a compilation and returns the program. Any wait is timed as the stage `compile`."""
    if compiling.done():
        return compiling.result()
    with timings.stage("compile"):
        return compiling.result()


def wait_for_compilers() -> None:
    wait(_unfinished.copy())


def fetch(tree: Any) -> Any:
    """Copies this host's rows of a tree of sharded arrays to NumPy."""
    for leaf in jax.tree.leaves(tree):
        leaf.copy_to_host_async()
    local = jax.tree.map(local_part, tree)
    timings.count_transfer(local)
    return local


def _abstract(tree: Any, sharding: NamedSharding) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree)
