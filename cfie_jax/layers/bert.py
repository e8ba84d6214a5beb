"""BERT and its relatives, from a sentence's word pieces to a vector for each word."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.layers.base import Layer
from cfie_jax.layers.bert_blocks import Block, ModernBlock, layer_norm
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lookup import take_rows
from cfie_jax.layers.products import Dense
from cfie_jax.pretrained.encoders import BertSpec

NO_WORD = -1
"""The word index of a padding piece."""


class Bert(Layer):
    """A pretrained encoder that averages the outputs of `layers`, counted from 1. Higher layers are left out.

    The blocks' weights are stacked. A CPU scans over them, so that a step compiles one block and not twelve.
    With `half`, the dense layers multiply in bfloat16; the weights, the sums and the norms stay f32. The unrolled
    form then keeps the activations in bfloat16 too.
    With `remat`, the backward pass recomputes each block, and only the blocks' inputs are kept.

    ModernBERT never normalises the sum that its blocks add to, and a few of its values grow huge. So that sum stays
    f32, and each chosen layer goes through the final norm.
    """

    def __init__(
        self, spec: BertSpec, layers: Sequence[int], rngs: nnx.Rngs, half: bool = False, remat: bool = False
    ) -> None:
        self.spec, self.layers, self.half, self.remat = spec, tuple(layers), half, remat
        size, modern = spec.embedding_size, spec.is_modern
        self.pieces = nnx.Param(jnp.zeros((spec.pieces, size)))
        self.positions = None if modern else nnx.Param(jnp.zeros((spec.positions - spec.first_position, size)))
        self.segment = nnx.Param(jnp.zeros(size)) if spec.has_segment else None
        self.norm = layer_norm(spec, rngs, size)
        self.projection = Dense(size, spec.size, rngs=rngs) if spec.projected_from else None
        self.final_norm = layer_norm(spec, rngs) if modern else None
        self.blocks = self._blocks(partial(ModernBlock if modern else Block, spec, half=half), rngs)

    def _blocks(self, make: Callable[..., nnx.Module], rngs: nnx.Rngs) -> Any:
        return nnx.vmap(lambda key: make(nnx.Rngs(key)))(jax.random.split(rngs.params(), max(self.layers)))

    def __call__(
        self, pieces: Int[Array, "batch pieces"], words: Int[Array, "batch pieces"], length: int, noise: Noise
    ) -> Float[Array, "batch length size"]:
        """Returns the mean state of each word's pieces. `words` has the word index of each piece.

        A first word without pieces gets the state of [CLS]. A sentence beyond the position limit is read in windows
        that overlap by half, and each piece is taken from the window where it is nearest the middle.
        """
        width, counts = pieces.shape[1], (words != NO_WORD).sum(1)
        per_window = min(width, self.spec.most_pieces)
        stride = max(1, per_window // 2)
        starts = stride * jnp.arange(1 + -(-(width - per_window) // stride))
        slots, ends = jnp.arange(per_window + 2), 1 + jnp.clip(counts[:, None] - starts, 0, per_window)[..., None]
        windows = jnp.take(pieces, starts[:, None] + slots - 1, axis=1, mode="clip")
        windows = jnp.where(slots == 0, self.spec.cls, jnp.where(slots >= ends, self.spec.sep, windows))
        states = self.states(windows, slots <= ends, noise)

        piece_states = states[:, 0, 1:-1]
        if len(starts) > 1:
            last = jnp.maximum(-(-(counts - per_window) // stride), 0)[:, None]
            window = jnp.clip((jnp.arange(width) - (per_window - stride) // 2) // stride, 0, last)
            index = (jnp.arange(len(pieces))[:, None], window, 1 + jnp.arange(width) - stride * window)
            rows = jnp.ravel_multi_index(index, states.shape[:-1], mode="clip")
            piece_states = take_rows(states.reshape(-1, self.spec.size), rows, self.hardware)
        means = word_means(piece_states, words, length)
        lacks_pieces = ~(words == 0).any(1)[:, None] & (jnp.arange(length) == 0)
        return jnp.where(lacks_pieces[..., None], states[:, 0, :1], means)

    def states(
        self, windows: Int[Array, "batch windows pieces"], real: Bool[Array, "batch windows pieces"], noise: Noise
    ) -> Float[Array, "batch windows pieces size"]:
        """Returns the state of every piece in the windows, which already have their [CLS] and [SEP]."""
        x = self._embedded(windows, slice(windows.shape[-1]), noise)
        graph, stacked = nnx.split(self.blocks)

        def block(x: Array, number: Array | int, weights: nnx.State) -> Array:
            return nnx.merge(graph, weights)(x, real, number, noise.fork(number))

        if self.hardware.unrolled_bert:
            return self._unrolled(jax.checkpoint(block) if self.remat else block, x, stacked)

        def step(carry: tuple[Array, Array], layer: tuple) -> tuple[tuple[Array, Array], None]:
            (x, total), (number, weights) = carry, layer
            x = block(x, number, weights)
            return (x, total + jnp.isin(number, jnp.array(self.layers)) * self._finished(x)), None

        body = jax.checkpoint(step, prevent_cse=False) if self.remat else step
        (_, total), _ = jax.lax.scan(body, (x, jnp.zeros_like(x)), (1 + jnp.arange(max(self.layers)), stacked))
        return total / len(self.layers)

    def _embedded(self, windows: Array, positions: Array | slice, noise: Noise) -> Array:
        x = take_rows(self.pieces[...], windows, self.hardware)
        if self.positions is not None:
            x += self.positions[...][positions]
        if self.segment is not None:
            x += self.segment[...]
        x = noise.dropout(self.norm(x), self.spec.hidden_dropout)
        return x if self.projection is None else self.projection(x, self.half)

    def _finished(self, x: Array) -> Array:
        return x if self.final_norm is None else self.final_norm(x)

    def _unrolled(self, block: Callable, x: Array, stacked: nnx.State) -> Array:
        block = jax.jit(block)  # It is traced once, and the compiler writes it out for each layer.
        leaves, structure = jax.tree.flatten(stacked)
        if self.half:  # Rounding all layers' weight matrices at once saves a small GPU kernel for each.
            leaves = [leaf.astype(jnp.bfloat16) if leaf.ndim == 3 else leaf for leaf in leaves]
        by_layer = zip(*map(jnp.unstack, leaves), strict=True)
        return self._in_turn(block, x, (jax.tree.unflatten(structure, weights) for weights in by_layer))

    def _in_turn(self, block: Callable, x: Array, by_layer: Iterable[nnx.State]) -> Array:
        if self.half and self.hardware.unrolled_bert and not self.spec.is_modern:
            x = x.astype(jnp.bfloat16)
        chosen = []
        for number, weights in enumerate(by_layer, 1):
            x = block(x, number, weights)
            if number in self.layers:
                chosen.append(self._finished(x))
        return chosen[0] if len(chosen) == 1 else jnp.stack(chosen).mean(0, dtype=jnp.float32)


def word_means(
    states: Float[Array, "batch pieces size"], words: Int[Array, "batch pieces"], length: int
) -> Float[Array, "batch length size"]:
    """Returns the mean state of each word's pieces, or zeros for a word that has none."""
    members = jax.nn.one_hot(words, length, dtype=states.dtype, axis=1)
    sums = jnp.matmul(members, states, preferred_element_type=jnp.float32)
    return sums / jnp.maximum(members.sum(-1, keepdims=True, dtype=jnp.float32), 1)
