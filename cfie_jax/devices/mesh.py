"""The device mesh: the batch is sharded over one axis, `data`, and the weights are replicated."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cfie_jax.devices import hosts
from cfie_jax.support.environment import cache_folder

AXIS = "data"
SHARDED = PartitionSpec(AXIS)
REPLICATED = PartitionSpec()


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """Returns a mesh with each host's devices adjacent, ordered by `hosts.index`, so that its rows are adjacent too."""
    hosts.count()  # It refuses a pod whose hosts have not been joined.
    chosen = jax.devices() if devices is None else devices
    return Mesh(np.array(sorted(chosen, key=lambda device: device.process_index)), (AXIS,))


def local_rows(rows: np.ndarray) -> np.ndarray:
    """Returns this host's part of a batch's rows."""
    return rows.reshape(hosts.count(), -1)[hosts.index()]


def local_part(array: jax.Array) -> np.ndarray:
    """Returns this host's rows of a sharded array, in NumPy."""
    if array.is_fully_addressable:
        return np.asarray(array)
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)
    return np.concatenate([shard.data for shard in shards])


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Puts every leaf on the mesh. A leaf left off it would make the second step compile again.

    For a sharded leaf, each host passes only its own rows.
    """
    sharding = NamedSharding(mesh, spec)
    if not mesh.is_multi_process:
        return jax.device_put(tree, sharding)

    def from_parts(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return leaf
        return jax.make_array_from_process_local_data(sharding, np.asarray(leaf))

    return jax.tree.map(from_parts, tree)


def zeros(shape: tuple[int, ...], dtype: Any, mesh: Mesh) -> jax.Array:
    """Returns replicated zeros that a program may take over. Unlike `jnp.zeros`, it compiles nothing."""
    if mesh.is_multi_process:
        return place(np.zeros(shape, dtype), mesh, REPLICATED)
    return jax.device_put(np.zeros(shape, dtype), NamedSharding(mesh, REPLICATED), may_alias=False)


def enable_compile_cache() -> None:
    """Turns on JAX's persistent compilation cache in `CFIE_CACHE`, unless the user has set a folder for it.

    Several hosts go without. JAX writes it from the first alone, which would then wait for the others to compile.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None and hosts.count() == 1:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
