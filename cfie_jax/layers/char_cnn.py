"""A character CNN, which makes a word's vector from its spelling."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.layers.base import Layer
from cfie_jax.layers.lookup import take_rows
from cfie_jax.layers.products import product

_FLOOR = -1e4


class CharCNN(Layer):
    """Character embeddings, two width-3 convolutions with ELU, and max-pooling over each word.

    The words are concatenated with a 0 after each, which serves as the padding of both neighbours. Padding
    every word to 20 characters would triple the arithmetic.
    """

    def __init__(self, alphabet: int, size: int, hidden_size: int, rngs: nnx.Rngs) -> None:
        normal = nnx.initializers.normal
        self.embedding = nnx.Param(normal(0.3)(rngs.params(), (alphabet, size)))
        self.kernel_1 = nnx.Param(normal((3 * size) ** -0.5)(rngs.params(), (3, size, hidden_size)))
        self.bias_1 = nnx.Param(jnp.zeros(hidden_size))
        self.kernel_2 = nnx.Param(normal((3 * hidden_size) ** -0.5)(rngs.params(), (hidden_size, 3 * size)))
        self.bias_2 = nnx.Param(jnp.zeros(size))

    def __call__(
        self, chars: Int[Array, " chars"], char_words: Int[Array, " chars"], words: int
    ) -> Float[Array, "words size"]:
        real = (chars > 0)[:, None]
        # The first convolution is linear in the embeddings, so it is applied to the alphabet and looked up.
        tables, padded = self.embedding[...].at[0].set(0) @ self.kernel_1[...], jnp.pad(chars, 1)
        left, centre, right = (
            take_rows(tables[tap], padded[tap : tap + len(chars)], self.hardware) for tap in range(3)
        )
        hidden = jnp.where(real, jax.nn.elu(left + centre + right + self.bias_1[...]), 0)

        taps = product(hidden, self.kernel_2[...], self.hardware.half)
        left, centre, right = jnp.split(jnp.pad(taps, ((1, 1), (0, 0))), 3, axis=1)
        pooled = word_maxima(jnp.where(real, left[:-2] + centre[1:-1] + right[2:], _FLOOR), char_words, words)
        # ELU and the bias are monotonic, so they can be applied after the pooling.
        return jax.nn.elu(jnp.maximum(pooled, _FLOOR) + self.bias_2[...])


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def word_maxima(x: Float[Array, "chars size"], owners: Int[Array, " chars"], words: int) -> Float[Array, "words size"]:
    """Max-pools x over each word. Ties share the gradient; counting them in integers keeps that deterministic."""
    return jax.ops.segment_max(x, owners, words, indices_are_sorted=True)


def _maxima_forward(x: Array, owners: Array, words: int) -> tuple[Array, tuple[Array, Array]]:
    maxima = word_maxima(x, owners, words)
    return maxima, (x == maxima[owners], owners)


def _maxima_backward(words: int, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, None]:
    is_largest, owners = saved
    ties = jax.ops.segment_sum(is_largest.astype(jnp.int32), owners, words, indices_are_sorted=True)
    return jnp.where(is_largest, (cotangent / jnp.maximum(ties, 1))[owners], 0), None


word_maxima.defvjp(_maxima_forward, _maxima_backward)
