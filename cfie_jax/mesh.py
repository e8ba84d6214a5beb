"""The devices: one `data` axis that splits the batch, with the weights copied to each device."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cfie_jax import hosts
from cfie_jax.environment import cache_folder

AXIS = "data"
SPLIT = PartitionSpec(AXIS)
COPIED = PartitionSpec()


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """Each host's devices are adjacent, so that its rows of a batch are too."""
    chosen = jax.devices() if devices is None else devices
    return Mesh(np.array(sorted(chosen, key=lambda device: device.process_index)), (AXIS,))


def own_rows(rows: np.ndarray) -> np.ndarray:
    """This host's part of a batch's rows."""
    return rows.reshape(hosts.count(), -1)[hosts.index()]


def own_part(array: jax.Array) -> np.ndarray:
    """This host's rows of a split array."""
    if hosts.count() == 1:
        return np.asarray(array)
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)
    return np.concatenate([shard.data for shard in shards])


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Puts every leaf on the mesh. A leaf left off it would make the second step compile again.

    Of a leaf that is split, a host gives its own rows alone.
    """
    sharding = NamedSharding(mesh, spec)
    if hosts.count() == 1:
        return jax.device_put(tree, sharding)

    def from_parts(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return leaf
        return jax.make_array_from_process_local_data(sharding, np.asarray(leaf))

    return jax.tree.map(from_parts, tree)


def per_shard(function: Callable, mesh: Mesh, inputs: tuple, outputs: Any, donate: tuple[int, ...] = ()) -> Any:
    """Compiles a function of one shard. Nothing crosses devices unless the function itself says so."""
    mapped = jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    return jax.jit(mapped, donate_argnums=donate)


def keep_compilations() -> None:
    """Keeps compiled programs in `CFIE_CACHE`, unless the user has chosen a place for them."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
