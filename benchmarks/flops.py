"""The matrix FLOPs that training needs, and the rate that the device can reach."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.measuring import Job
from cfie_jax.batching.batches import Batch


def training_flops(shapes: Mapping[str, Any], batch: Batch) -> int:
    """6 FLOPs a weight, forward and backward, for each real token or each character of a distinct word.

    Padding is not counted, nor are look-ups, which the character CNN's first convolution is.
    """
    per_token = sum(each.size for name, each in shapes.items() if name.endswith(("/kernel", "/input_kernel")))
    per_char = sum(each.size for name, each in shapes.items() if name.endswith("/kernel_2"))
    return 6 * (per_token * int(batch.lengths.sum()) + per_char * int(np.count_nonzero(batch.chars)))


def large_product() -> tuple[Job, int]:
    """Square f32 products at JAX's default precision, which the model uses too, and their FLOPs."""
    size, repeats = (2048, 4) if jax.default_backend() == "cpu" else (8192, 20)
    matrix, multiply = jax.random.normal(jax.random.key(0), (size, size)), jax.jit(jnp.matmul)

    def job() -> None:
        for _ in range(repeats):
            product = multiply(matrix, matrix)
        product.block_until_ready()

    return job, 2 * size**3 * repeats
