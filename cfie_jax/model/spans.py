"""The span model's first stage: a cheap score for every span, and then a vector for each of the best."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching.structure import Bound
from cfie_jax.config.schema import ModelConfig
from cfie_jax.layers.base import Layer
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lookup import take_positions
from cfie_jax.layers.products import Dense, matmul
from cfie_jax.model import geometry
from cfie_jax.model.edges import PerToken
from cfie_jax.model.geometry import Placed, SpanBounds
from cfie_jax.model.paths import Tree

KEY_SIZE = 64
UNLIKELY = -4.0
"""Added to the cheap scores, since almost no span is a mention and almost no pair a link."""
LIKELY = -7.0
"""A candidate whose priority is above this, a chance of about 0.1%, may take one of a sentence's further slots."""

PerSpan = Float[Array, "batch spans _"]
EverySpan = Float[Array, "batch length width"]
"""[b, i, w] is about the span of w + 1 words from word i."""


def top(
    priority: Float[Array, "batch candidates"], bound: Bound, tree: Tree, grows: bool
) -> tuple[Int[Array, "batch slots"], Bool[Array, "batch slots"]]:
    """Returns the best candidates' indices, and which slots are filled. A priority of -inf is no candidate.

    The shape follows the bucket's width, and the filled slots each sentence's own length, so padding changes nothing.
    """
    lengths = range(tree.heads.shape[1] + 1)
    usual, most = (np.array(list(map(count, lengths))) for count in (bound.usual, bound.most if grows else bound.usual))
    padded = jnp.pad(priority, ((0, 0), (0, max(0, most[-1] - priority.shape[1]))), constant_values=-jnp.inf)
    best, indices = jax.lax.top_k(jax.lax.stop_gradient(padded), int(most[-1]))
    room = jnp.where(best > LIKELY, jnp.asarray(most)[tree.lengths, None], jnp.asarray(usual)[tree.lengths, None])
    return indices, (best > -jnp.inf) & (jnp.arange(most[-1]) < room)


def pick(table: Float[Array, "... classes"], classes: Int[Array, "..."]) -> Float[Array, "..."]:
    """Returns each class's entry of the table, with a gradient that needs no scatter."""
    return jnp.where(classes[..., None] == jnp.arange(table.shape[-1]), table, 0).sum(-1)


class SpanReader(Layer):
    """Scores all spans of up to `width` words, and computes X for the spans that are kept."""

    def __init__(
        self, config: ModelConfig, input_size: int, width: int, bound: Bound, deprels: int, rngs: nnx.Rngs
    ) -> None:
        self.bound = nnx.static(bound)
        self.config, self.width, self.size, self.deprels = config, width, config.span_size, deprels + 1
        self.shapes = geometry.SHAPES * config.tree_features
        of_tree = input_size + geometry.SHAPES + self.deprels if config.tree_features else 0
        self.keys = Dense(input_size, 2 * KEY_SIZE + 1 + self.shapes + geometry.WIDTHS, rngs=rngs)
        self.dense = Dense(3 * input_size + geometry.WIDTHS + of_tree, self.size, rngs=rngs)

    def exists(self, tree: Tree) -> Bool[Array, "batch length width"]:
        return jnp.arange(tree.heads.shape[1])[:, None] + jnp.arange(self.width) < tree.lengths[:, None, None]

    def propose(self, h: PerToken, tree: Tree) -> EverySpan:
        """Returns each span's logit of being a mention, which takes one small product for each sentence.

        It is its first word's key times its last word's, plus the first word's scores for its shape and width.
        """
        sizes = np.cumsum([KEY_SIZE, KEY_SIZE, 1, self.shapes])
        first, last, of_last, by_shape, by_width = jnp.split(self.keys(h), sizes, axis=-1)
        pairs = matmul(first, last.mT, self.hardware.half) / math.sqrt(KEY_SIZE) + of_last.mT
        widths = by_width @ jax.nn.one_hot(geometry.bucket(jnp.arange(self.width)), geometry.WIDTHS).T
        shapes = pick(by_shape[:, :, None], geometry.span_shapes(tree, self.width)) if self.shapes else 0
        return UNLIKELY + geometry.band(pairs, self.width) + widths + shapes

    def best(self, priority: EverySpan, tree: Tree, grows: bool = False) -> SpanBounds:
        flat = jnp.where(self.exists(tree), priority, -jnp.inf).reshape(len(priority), -1)
        indices, filled = top(flat, self.bound, tree, grows)
        starts, more = jnp.divmod(indices, self.width)
        return jnp.stack([starts, starts + more + 1], axis=-1) * filled[..., None]

    def of_kept(self, values: EverySpan, spans: SpanBounds) -> Float[Array, "batch spans"]:
        return pick(take_positions(values, spans[..., 0], self.hardware), spans[..., 1] - spans[..., 0] - 1)

    def __call__(self, h: PerToken, spans: Placed, tree: Tree, noise: Noise) -> PerSpan:
        """Returns X, from the span's ends, mean and width, and with a tree its head word, shape and relation."""
        (rows, count, length), (start, end) = spans.words.shape, jnp.unstack(spans.bounds, axis=-1)
        weights = [jax.nn.one_hot(start, length), jax.nn.one_hot(end - 1, length), geometry.mean_weights(spans.words)]
        features = [jax.nn.one_hot(geometry.bucket(end - start - 1), geometry.WIDTHS)]
        if self.config.tree_features:
            shapes = geometry.span_shapes(tree, self.width)[jnp.arange(rows)[:, None], start, end - start - 1]
            deprels = (spans.head * tree.deprels[:, None]).sum(-1)
            weights.insert(2, spans.head)
            features = [jax.nn.one_hot(shapes, geometry.SHAPES), *features, jax.nn.one_hot(deprels, self.deprels)]
        pooled = matmul(jnp.stack(weights, axis=2).reshape(rows, -1, length), h, self.hardware.half)
        pooled = pooled.reshape(rows, count, -1)
        x = jax.nn.gelu(self.dense(jnp.concatenate([pooled, *features], axis=-1)))
        return noise.dropout(x, self.config.hidden_dropout)
