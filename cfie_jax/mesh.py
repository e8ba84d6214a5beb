"""The devices: one `data` axis that splits the batch, with the weights copied to each device."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cfie_jax.environment import cache_folder

AXIS = "data"
SPLIT = PartitionSpec(AXIS)
COPIED = PartitionSpec()


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    return Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,))


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Puts every leaf on the mesh. A leaf left off it would make the second step compile again."""
    return jax.device_put(tree, NamedSharding(mesh, spec))


def per_shard(function: Callable, mesh: Mesh, inputs: tuple, outputs: Any, donate: tuple[int, ...] = ()) -> Any:
    """Compiles a function of one shard. Nothing crosses devices unless the function itself says so."""
    mapped = jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    return jax.jit(mapped, donate_argnums=donate)


def keep_compilations() -> None:
    """Keeps compiled programs in `CFIE_CACHE`, unless the user has chosen a place for them."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
