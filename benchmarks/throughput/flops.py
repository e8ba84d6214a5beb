"""The matrix FLOPs that a pass needs, and the rate that the device can reach."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.common.measuring import Job
from cfie_jax.batching.batches import Batch
from cfie_jax.model.weights import BERT


def forward_flops(shapes: Mapping[str, Any], batch: Batch) -> int:
    """2 FLOPs a weight for each real token, word piece, pair, or character of a distinct word.

    Training takes 3 times that. Padding is not counted, nor attention and products with a graph, nor look-ups, which
    the character CNN's first convolution is.
    """
    rows = np.count_nonzero(batch.lengths)

    def uses(name: str) -> Any:
        if name.endswith("/kernel_2"):
            return np.count_nonzero(batch.chars)
        if not name.endswith(("/kernel", "/input_kernel")) and "/kernels/" not in name:
            return 0
        if name.startswith(BERT):
            return np.count_nonzero(batch.piece_words >= 0) + 2 * rows
        return rows if batch.arguments is not None and name.startswith(("readout/", "heads/")) else batch.lengths.sum()

    return 2 * sum(each.size * int(uses(name)) for name, each in shapes.items())


def large_product(half: bool = False) -> tuple[Job, int]:
    """Square products at the model's precision, which is JAX's default for f32 or else bfloat16, and their FLOPs."""
    size, repeats = (2048, 4) if jax.default_backend() == "cpu" else (8192, 20)
    matrix = jax.random.normal(jax.random.key(0), (size, size), jnp.bfloat16 if half else jnp.float32)
    multiply = jax.jit(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.float32))

    def job() -> None:
        for _ in range(repeats):
            product = multiply(matrix, matrix)
        product.block_until_ready()

    return job, 2 * size**3 * repeats
