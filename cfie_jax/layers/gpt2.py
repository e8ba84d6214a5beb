"""GPT-2's forward pass, as a function of its frozen weights."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cfie_jax.layers.products import product
from cfie_jax.pretrained.gpt2 import Gpt2Spec

Changes = Float[Array, "layers 2 batch length size"]
"""What is added to each layer's attention keys and values."""


def gpt2_states(
    spec: Gpt2Spec,
    weights: dict[str, Any],
    pieces: Int[Array, "batch length"],
    half: bool,
    changes: Changes | None = None,
) -> Float[Array, "batch length size"]:
    """Returns the state from which each piece is predicted, so state t has read `spec.start` and the pieces before t.

    Padding goes at the end, where no real piece sees it.
    """
    batch, length = pieces.shape
    earlier = jnp.tri(length, dtype=bool)

    def norm(x: Array, module: tuple[Array, Array]) -> Array:
        return jax.nn.standardize(x, variance=x.var(-1, keepdims=True), epsilon=spec.epsilon) * module[0] + module[1]

    def dense(x: Array, module: tuple[Array, Array]) -> Array:
        return product(x, module[0], half) + module[1]

    def block(x: Array, layer: tuple[dict[str, Any], Array | None]) -> tuple[Array, None]:
        own, change = layer
        query, key, value = jnp.split(dense(norm(x, own["attention_norm"]), own["query_key_value"]), 3, axis=-1)
        if change is not None:
            key, value = key + change[0], value + change[1]
        query, key, value = (part.reshape(batch, length, spec.heads, -1).swapaxes(1, 2) for part in (query, key, value))
        attention = jax.nn.softmax(jnp.where(earlier, query @ key.mT * query.shape[-1] ** -0.5, -1e9))
        x += dense((attention @ value).swapaxes(1, 2).reshape(x.shape), own["attended"])
        return x + dense(jax.nn.gelu(dense(norm(x, own["inner_norm"]), own["inner"])), own["output"]), None

    shifted = jnp.pad(pieces[:, :-1], ((0, 0), (1, 0)), constant_values=spec.start)
    x = weights["pieces"][shifted] + weights["positions"][:length]
    return norm(jax.lax.scan(block, x, (weights["blocks"], changes))[0], weights["final_norm"])


def log_probabilities(
    states: Float[Array, "batch length size"], table: Float[Array, "size choices"], half: bool
) -> Float[Array, "batch length choices"]:
    """Returns the distribution over the pieces whose embeddings are the columns of `table`."""
    return jax.nn.log_softmax(product(states, table, half))
