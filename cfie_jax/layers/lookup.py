"""Embedding lookups whose gradients are deterministic on a GPU.

The usual gradient is a scatter-add. On a GPU its additions race, which is slow where many ids are equal, and gives
different bits in each run.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cfie_jax.devices.hardware import HardwareOptions
from cfie_jax.layers.products import matmul

LARGEST_ONE_HOT = 1 << 23
"""The largest one-hot matrix, in ids times table rows. Beyond it the ids are sorted and summed in blocks."""
BLOCK = 128


def take_rows(
    table: Float[Array, "rows size"], ids: Int[Array, "..."], hardware: HardwareOptions
) -> Float[Array, "... size"]:
    """Returns table[ids]. The ids must be within the table."""
    return _take_rows(table, ids, len(table), hardware.half) if hardware.one_hot else table[ids]


def take_positions(
    x: Float[Array, "batch length size"], positions: Int[Array, "batch taken"], hardware: HardwareOptions
) -> Float[Array, "batch taken size"]:
    """Returns x[b, positions[b]] for each sentence b."""
    if not hardware.one_hot:
        return x[jnp.arange(len(x))[:, None], positions]
    return matmul(jax.nn.one_hot(positions, x.shape[1]), x, hardware.half)


def sum_by_id(
    values: Float[Array, "count size"], ids: Int[Array, " count"], rows: int, half: bool
) -> Float[Array, "rows size"]:
    """Returns a deterministic segment sum: row r is the sum of the values whose id is r."""
    if len(ids) * rows <= LARGEST_ONE_HOT:
        return matmul(jax.nn.one_hot(ids, rows, axis=0), values, half)
    # Sorted and cut into blocks, an id's values form one run in each block that they reach. A run that opens a block
    # goes through a small one-hot product. An id has at most one other run, so scattering those adds nothing up.
    ids, order = jax.lax.sort_key_val(ids, jnp.arange(len(ids)))
    ids = jnp.pad(ids, (0, -len(ids) % BLOCK), constant_values=rows).reshape(-1, BLOCK)
    values = values[jnp.pad(order, (0, -len(order) % BLOCK)).reshape(ids.shape)]
    run_totals = matmul((ids[:, :, None] == ids[:, None, :]).astype(values.dtype), values, half)
    opening = matmul(jax.nn.one_hot(ids[:, 0], rows, axis=0), run_totals[:, 0], half)
    starts_run = (jnp.diff(ids, prepend=ids[:, :1]) > 0) & (ids < rows)
    targets = jnp.where(starts_run, ids, rows + jnp.arange(ids.size).reshape(ids.shape))
    return opening.at[targets].add(run_totals, mode="drop", unique_indices=True)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _take_rows(table: Array, ids: Array, rows: int, half: bool) -> Array:
    return table[ids]


def _forward(table: Array, ids: Array, rows: int, half: bool) -> tuple[Array, Array]:
    return table[ids], ids


def _backward(rows: int, half: bool, ids: Array, cotangent: Array) -> tuple[Array, None]:
    return sum_by_id(cotangent.reshape(ids.size, -1), ids.ravel(), rows, half), None


_take_rows.defvjp(_forward, _backward)
