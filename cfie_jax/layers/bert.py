"""BERT and RoBERTa, from a sentence's word pieces to a vector for each word."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching.pretrained import BertSpec
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.products import Dense

NO_WORD = -1
"""The word of a piece that is padding."""


class Block(nnx.Module):
    """Self-attention and a feed-forward layer, each added to its input and then normalised."""

    def __init__(self, spec: BertSpec, rngs: nnx.Rngs, half: bool = False) -> None:
        self.spec, self.half = spec, half
        self.query_key_value = Dense(spec.size, 3 * spec.size, rngs=rngs)
        self.attended = Dense(spec.size, spec.size, rngs=rngs)
        self.attended_norm = _norm(spec, rngs)
        self.inner = Dense(spec.size, spec.inner_size, rngs=rngs)
        self.output = Dense(spec.inner_size, spec.size, rngs=rngs)
        self.output_norm = _norm(spec, rngs)

    def __call__(
        self, x: Float[Array, "batch windows pieces size"], real: Bool[Array, "batch windows pieces"], noise: Noise
    ) -> Float[Array, "batch windows pieces size"]:
        spec = self.spec
        by_head = self.query_key_value(x, self.half).reshape(*x.shape[:-1], 3, spec.heads, -1)
        query, key, value = (by_head[..., part, :, :].swapaxes(-2, -3) for part in range(3))
        scores = jnp.where(real[..., None, None, :], query @ key.mT * query.shape[-1] ** -0.5, -1e9)
        attended = noise.dropout(jax.nn.softmax(scores), spec.attention_dropout) @ value
        attended = self.attended(attended.swapaxes(-2, -3).reshape(x.shape), self.half)
        x = self.attended_norm(x + noise.dropout(attended, spec.hidden_dropout))
        output = self.output(_gelu(self.inner(x, self.half)), self.half)
        return self.output_norm(x + noise.dropout(output, spec.hidden_dropout))


class Bert(nnx.Module):
    """Gives the mean of the outputs of `layers`, which count from 1. The layers above them are left out.

    The blocks' weights are stacked and scanned over, so that a step compiles one block and not twelve.
    With `half`, the dense layers multiply in bfloat16; the weights, the sums and the norms stay f32.
    With `remat`, the backward pass computes each block again, and only the blocks' inputs are kept.
    """

    def __init__(
        self, spec: BertSpec, layers: Sequence[int], rngs: nnx.Rngs, half: bool = False, remat: bool = False
    ) -> None:
        self.spec, self.layers, self.remat = spec, tuple(layers), remat
        self.pieces = nnx.Param(jnp.zeros((spec.pieces, spec.size)))
        self.positions = nnx.Param(jnp.zeros((spec.positions - spec.first_position, spec.size)))
        self.segment = nnx.Param(jnp.zeros(spec.size))
        self.norm = _norm(spec, rngs)
        keys = jax.random.split(rngs.params(), max(layers))
        self.blocks = nnx.vmap(lambda key: Block(spec, nnx.Rngs(key), half))(keys)

    def __call__(
        self, pieces: Int[Array, "batch pieces"], words: Int[Array, "batch pieces"], length: int, noise: Noise
    ) -> Float[Array, "batch length size"]:
        """The mean of each word's pieces. A first word without any gets the state of [CLS].

        A sentence beyond the position limit is read in windows that overlap by half, and each piece is taken
        from the window where it is nearest the middle.
        """
        room, counts = pieces.shape[1], (words != NO_WORD).sum(1)
        body = min(room, len(self.positions[...]) - 2)
        stride = max(1, body // 2)
        starts = stride * jnp.arange(1 + -(-(room - body) // stride))
        slots, ends = jnp.arange(body + 2), 1 + jnp.clip(counts[:, None] - starts, 0, body)[..., None]
        windows = jnp.take(pieces, starts[:, None] + slots - 1, axis=1, mode="clip")
        windows = jnp.where(slots == 0, self.spec.cls, jnp.where(slots >= ends, self.spec.sep, windows))
        states = self.states(windows, slots <= ends, noise)

        last = jnp.maximum(-(-(counts - body) // stride), 0)[:, None]
        window = jnp.clip((jnp.arange(room) - (body - stride) // 2) // stride, 0, last)
        sentence = jnp.arange(len(pieces))[:, None]
        own = states[sentence, window, jnp.minimum(1 + jnp.arange(room) - stride * window, body)]
        place = (sentence, jnp.where(words == NO_WORD, length, words))
        sums = jnp.zeros((len(pieces), length, self.spec.size)).at[place].add(own, mode="drop")
        sizes = jnp.zeros((len(pieces), length, 1)).at[place].add(1, mode="drop")
        return (sums / jnp.maximum(sizes, 1)).at[:, 0].add((sizes[:, 0] == 0) * states[:, 0, 0])

    def states(
        self, windows: Int[Array, "batch windows pieces"], real: Bool[Array, "batch windows pieces"], noise: Noise
    ) -> Float[Array, "batch windows pieces size"]:
        x = self.pieces[...][windows] + self.positions[...][: windows.shape[-1]] + self.segment[...]
        x = noise.dropout(self.norm(x), self.spec.hidden_dropout)
        graph, stacked = nnx.split(self.blocks)

        def step(carried: tuple[Array, Array], layer: tuple) -> tuple[tuple[Array, Array], None]:
            number, weights = layer
            x = nnx.merge(graph, weights)(carried[0], real, noise.fork(number))
            return (x, carried[1] + jnp.isin(number, jnp.array(self.layers)) * x), None

        body = jax.checkpoint(step, prevent_cse=False) if self.remat else step
        (_, total), _ = jax.lax.scan(body, (x, jnp.zeros_like(x)), (1 + jnp.arange(max(self.layers)), stacked))
        return total / len(self.layers)


def _norm(spec: BertSpec, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(spec.size, epsilon=spec.epsilon, use_fast_variance=False, rngs=rngs)


@partial(jax.checkpoint, prevent_cse=False)
def _gelu(x: Array) -> Array:
    """The backward pass starts again from x, since the intermediates are the widest arrays that a block would keep."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))
