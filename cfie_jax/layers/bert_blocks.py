"""The two transformer layers: BERT's, which most of its relatives share, and ModernBERT's."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Shaped

from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.products import Dense
from cfie_jax.pretrained.encoders import BertSpec

QUERIES_AT_ONCE = 640
"""ModernBERT reads up to 8,192 pieces, whose scores would take 3 GB a layer. So longer windows attend in parts."""

States = Float[Array, "batch windows pieces size"]
Sentences = Shaped[Array, "batch windows pieces"]
"""A piece attends to those that have the same value: its sentence's number, or in a window whether it is real."""
Heads = Float[Array, "batch windows heads pieces part"]


class Block(nnx.Module):
    """A transformer layer: self-attention and a feed-forward network, each with a residual and then a layer norm.

    `fused_gelu` takes GELU's tanh form, which a GPU computes within the product before it. That is off by at most
    0.0005, which is less than bfloat16's rounding of the larger activations.
    """

    def __init__(
        self, spec: BertSpec, rngs: nnx.Rngs, half: bool, dense: type[Dense] = Dense, fused_gelu: bool = False
    ) -> None:
        self.spec, self.half, self.fused_gelu = spec, half, fused_gelu
        self.query_key_value = dense(spec.size, 3 * spec.size, rngs=rngs)
        self.attended = dense(spec.size, spec.size, rngs=rngs)
        self.attended_norm = layer_norm(spec, rngs)
        self.inner = dense(spec.size, spec.inner_size, rngs=rngs)
        self.output = dense(spec.inner_size, spec.size, rngs=rngs)
        self.output_norm = layer_norm(spec, rngs)

    def __call__(self, x: States, sentences: Sentences, number: Array | int, noise: Noise) -> States:
        spec, dense = self.spec, partial(_dense, half=self.half)
        query, key, value, sentences = _split_heads(dense(self.query_key_value, x), sentences, spec.heads)
        attended = _attend(query, key, value, _same(sentences, sentences), spec.attention_dropout, noise)
        attended = dense(self.attended, _join_heads(attended, x.shape))
        attended = noise.dropout(attended, spec.hidden_dropout if spec.drops_attended else 0)
        x = self.attended_norm(x + attended).astype(x.dtype)
        inner = dense(self.inner, x.reshape(-1, spec.size))
        output = dense(self.output, jax.nn.gelu(inner) if self.fused_gelu else _gelu(inner)).reshape(x.shape)
        return self.output_norm(x + noise.dropout(output, spec.hidden_dropout)).astype(x.dtype)


class ModernBlock(nnx.Module):
    """ModernBERT's layer: a norm before each part, rotary positions, a limited reach, GeGLU, and no biases.

    x stays f32, and the activations between take the dtype of the weight matrices. Layer 1 follows the embeddings'
    norm and has no `attention_norm`, so its row of the stacked weights is unused.
    """

    def __init__(self, spec: BertSpec, rngs: nnx.Rngs, half: bool, dense: type[Dense] = Dense) -> None:
        self.spec, self.half = spec, half
        self.attention_norm = layer_norm(spec, rngs)
        self.query_key_value = dense(spec.size, 3 * spec.size, use_bias=False, rngs=rngs)
        self.attended = dense(spec.size, spec.size, use_bias=False, rngs=rngs)
        self.inner_norm = layer_norm(spec, rngs)
        self.inner = dense(spec.size, 2 * spec.inner_size, use_bias=False, rngs=rngs)
        self.output = dense(spec.inner_size, spec.size, use_bias=False, rngs=rngs)

    def __call__(self, x: States, sentences: Sentences, number: Array | int, noise: Noise) -> States:
        spec, dense, dtype = self.spec, partial(_dense, half=self.half), self.inner.activations
        normed = jnp.where(number == 1, x, self.attention_norm(x)).astype(dtype)
        by_head = _split_heads(dense(self.query_key_value, normed), sentences, spec.heads)
        attended = self._attention(*by_head, number, noise)
        x += noise.dropout(dense(self.attended, _join_heads(attended, x.shape)), spec.attention_dropout)
        inner, gate = jnp.split(dense(self.inner, self.inner_norm(x).astype(dtype)), 2, axis=-1)
        return x + dense(self.output, noise.dropout(_gelu(inner) * gate, spec.inner_dropout))

    def _attention(
        self, query: Heads, key: Heads, value: Heads, sentences: Sentences, number: Array | int, noise: Noise
    ) -> Heads:
        assert self.spec.rotary is not None
        thetas, reaches = zip(*self.spec.rotary, strict=True)
        width, size = query.shape[-2:]
        frequencies = 1 / np.array(thetas, np.float32)[:, None] ** (np.arange(0, size, 2, dtype=np.float32) / size)
        angles = jnp.arange(width)[:, None] * jnp.asarray(frequencies)[number - 1]
        query, key, reach = _rotate(query, angles), _rotate(key, angles), jnp.array(reaches)[number - 1]

        def attend(queries: Heads, places: Array, noise: Noise) -> Heads:
            visible = _same(jnp.take(sentences, places, axis=-1, mode="clip"), sentences)
            visible &= jnp.abs(places[:, None] - jnp.arange(width)) <= reach
            return _attend(queries, key, value, visible, self.spec.attention_dropout, noise)

        if width <= QUERIES_AT_ONCE:
            return attend(query, jnp.arange(width), noise)
        padded = jnp.pad(query, (*[(0, 0)] * 3, (0, -width % QUERIES_AT_ONCE), (0, 0)))

        def part(start: Array) -> Heads:
            queries = jax.lax.dynamic_slice_in_dim(padded, start, QUERIES_AT_ONCE, axis=3)
            return attend(queries, start + jnp.arange(QUERIES_AT_ONCE), noise.fork(start))

        parts = jax.lax.map(jax.checkpoint(part, prevent_cse=False), jnp.arange(0, width, QUERIES_AT_ONCE))
        return jnp.moveaxis(parts, 0, 3).reshape(padded.shape)


def layer_norm(spec: BertSpec, rngs: nnx.Rngs, size: int | None = None) -> nnx.LayerNorm:
    return nnx.LayerNorm(
        size or spec.size, epsilon=spec.epsilon, use_bias=not spec.is_modern, use_fast_variance=False, rngs=rngs
    )


def _dense(layer: Dense, x: Array, half: bool) -> Array:
    """Applies a dense layer and keeps the dtype of x."""
    if x.dtype == jnp.float32:
        return layer(x, half)
    rows = x.reshape(-1, x.shape[-1])  # With more axes, the kernel's gradient would copy x and its cotangent.
    rows = rows @ layer.kernel[...].astype(x.dtype)
    return (rows if layer.bias is None else rows + layer.bias[...].astype(x.dtype)).reshape(*x.shape[:-1], -1)


def _split_heads(joined: Array, sentences: Sentences, heads: int) -> tuple[Heads, Heads, Heads, Sentences]:
    """Returns the queries, the keys and the values, and `sentences` with any padding that they got."""
    by_head = joined.reshape(*joined.shape[:-1], 3, heads, -1)
    if joined.dtype == jnp.bfloat16:  # Pad to a multiple of 8 once, or a GPU would pad each operand of attention.
        padding = ((0, 0), (0, 0), (0, -joined.shape[2] % 8))
        by_head, sentences = jnp.pad(by_head, (*padding, *[(0, 0)] * 3)), jnp.pad(sentences, padding)
    query, key, value = (part.swapaxes(-2, -3) for part in jnp.unstack(by_head, axis=-3))
    return query, key, value, sentences


def _same(of_queries: Sentences, of_keys: Sentences) -> Array:
    return of_queries[..., None, :, None] == of_keys[..., None, None, :]


def _attend(query: Heads, key: Heads, value: Heads, visible: Array, dropout: float, noise: Noise) -> Heads:
    scores = (query @ key.mT).astype(jnp.float32) * query.shape[-1] ** -0.5
    attention = jax.nn.softmax(jnp.where(visible, scores, -1e9))
    return noise.dropout(attention, dropout).astype(value.dtype) @ value


def _join_heads(attended: Heads, shape: tuple[int, ...]) -> States:
    return attended.swapaxes(-2, -3)[:, :, : shape[2]].reshape(shape)


def _rotate(x: Heads, angles: Float[Array, "pieces half"]) -> Heads:
    """Turns each pair of a value in the first half and its fellow in the second by its angle."""
    (first, second), cos, sin = jnp.split(x.astype(jnp.float32), 2, axis=-1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


@partial(jax.checkpoint, prevent_cse=False)
def _gelu(x: Array) -> Array:
    """Exact GELU. The backward pass recomputes it, since its intermediates would be a block's widest saved arrays."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)
