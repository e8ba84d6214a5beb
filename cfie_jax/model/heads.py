"""A classifier head that uses the labels' names, so that a rare label learns from labels with similar names."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from cfie_jax.layers.base import Layer
from cfie_jax.layers.products import product


class NamedHead(Layer):
    """Computes W h + b + (P h) . n, where n is the vector of each tag's label name.

    The first `word_size` dimensions of h are the word's pretrained vector. For those, P starts as the identity, so an
    untrained head already prefers the labels whose names resemble the word.
    """

    def __init__(self, input_size: int, tags: int, name_size: int, word_size: int, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (input_size, tags)))
        self.bias = nnx.Param(jnp.zeros(tags))
        self.projection = nnx.Param(jnp.eye(input_size, name_size) * (jnp.arange(input_size) < word_size)[:, None])

    def __call__(self, h: Float[Array, "... input"], names: Float[Array, "tags name"]) -> Float[Array, "... tags"]:
        return product(h, self.kernel[...] + self.projection[...] @ names.T, self.hardware.half) + self.bias[...]
