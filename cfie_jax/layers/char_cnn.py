"""A word's vector from its spelling."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from cfie_jax.layers.products import product


class CharCNN(nnx.Module):
    """Embeddings, two width-3 convolutions with ELU, and the maximum over each word.

    The words come end to end with a 0 after each, which serves as the padding of both neighbours. Padding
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
        before, own, after = self.embedding[...].at[0].set(0) @ self.kernel_1[...]
        padded = jnp.pad(chars, 1)
        hidden = before[padded[:-2]] + own[chars] + after[padded[2:]] + self.bias_1[...]
        hidden = jnp.where(real, jax.nn.elu(hidden), 0)

        before, own, after = jnp.split(jnp.pad(product(hidden, self.kernel_2[...]), ((1, 1), (0, 0))), 3, axis=1)
        output = jnp.where(real, before[:-2] + own[1:-1] + after[2:], _FLOOR)
        pooled = jax.ops.segment_max(output, char_words, words, indices_are_sorted=True)
        # ELU and the bias keep the order, so they can follow the maximum.
        return jax.nn.elu(jnp.maximum(pooled, _FLOOR) + self.bias_2[...])


_FLOOR = -1e4
