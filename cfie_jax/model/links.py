"""The span model's second stage: a cheap score for every pair of kept spans, and then labels for the best."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching.structure import Bound, Links
from cfie_jax.config.schema import ModelConfig
from cfie_jax.layers.base import Layer
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lookup import take_positions
from cfie_jax.layers.products import Dense, matmul
from cfie_jax.model import geometry
from cfie_jax.model.edges import PerToken
from cfie_jax.model.geometry import Placed
from cfie_jax.model.heads import NamedHead
from cfie_jax.model.paths import Tree
from cfie_jax.model.spans import KEY_SIZE, UNLIKELY, PerSpan, pick, top

NO_PAIR = -1

Pairs = Int[Array, "batch pairs 2"]
"""Indices of the kept spans. An empty slot has NO_PAIR."""
EveryPair = Float[Array, "batch spans spans"]


class Signatures(NamedTuple):
    """The pairs of span types that training links, and the labels that each pair had."""

    first: Int[np.ndarray, " kinds"]
    second: Int[np.ndarray, " kinds"]
    labels: Bool[np.ndarray, "kinds labels"]

    @classmethod
    def of(cls, links: Links) -> "Signatures":
        seen = np.array(links.signatures)
        kinds, kind = np.unique(seen[:, 1:], axis=0, return_inverse=True)
        labels = np.zeros((len(kinds), len(links.labels)), bool)
        labels[kind, seen[:, 0]] = True
        return cls(kinds[:, 0], kinds[:, 1], labels)

    def fit(self, by_type: Float[Array, "batch spans types"], pairs: Pairs) -> Float[Array, "batch pairs kinds"]:
        """Adds each pair's first span's value for a kind's first type to its second span's for the second type."""
        rows = jnp.arange(len(pairs))[:, None]
        return by_type[rows, pairs[..., 0]][..., self.first] + by_type[rows, pairs[..., 1]][..., self.second]

    def allowed(self, fit: Float[Array, "batch pairs kinds"]) -> Bool[Array, "batch pairs labels"]:
        """Marks the labels of the kinds whose fit is above -inf."""
        return (fit > -jnp.inf).astype(jnp.float32) @ self.labels.astype(np.float32) > 0


class LinkReader(Layer):
    """Scores all pairs of the kept spans, and computes the logits of the pairs that are kept. Tag 0 is no link."""

    def __init__(
        self,
        config: ModelConfig,
        token_size: int,
        links: Links,
        bound: Bound,
        deprels: int,
        name_size: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.bound = nnx.static(bound)
        self.config, self.loops, self.deprels = config, links.loops, deprels + 1
        size, tags = config.span_size, 1 + len(links.labels)
        classes = geometry.GAPS + geometry.PATHS * config.tree_features
        of_path = token_size + 2 * self.deprels if config.tree_features else 0
        self.keys = Dense(size, 2 * (KEY_SIZE + classes), rngs=rngs)
        self.dense = Dense(3 * size + token_size + classes + of_path, size, rngs=rngs)
        self.head = NamedHead(size, tags, name_size, 0, rngs) if name_size else Dense(size, tags, rngs=rngs)
        self.names = nnx.Param(jnp.zeros((tags, name_size))) if name_size else None

    def exists(self, spans: Placed) -> Bool[Array, "batch spans spans"]:
        both = spans.real[:, :, None] & spans.real[:, None]
        return both if self.loops else both & ~jnp.eye(both.shape[1], dtype=bool)

    def propose(self, x: PerSpan, spans: Placed) -> EveryPair:
        """Returns each pair's logit of a link: a product of keys, plus both spans' scores for its gap and path."""
        first, second = jnp.split(self.keys(x), 2, axis=-1)
        pairs = matmul(first[..., :KEY_SIZE], second[..., :KEY_SIZE].mT, self.hardware.half) / math.sqrt(KEY_SIZE)
        by_class = first[:, :, None, KEY_SIZE:] + second[:, None, :, KEY_SIZE:]
        classes = jnp.arange(by_class.shape[-1])
        present = classes == geometry.gap_class(spans.bounds[:, :, None], spans.bounds[:, None])[..., None]
        if self.config.tree_features:
            above = spans.above.astype(jnp.float32)
            shared, depth = above @ above.mT, above.sum(-1)
            path = geometry.path_class(depth[:, :, None] - shared, depth[:, None] - shared)
            present |= classes == geometry.GAPS + path[..., None]
        return UNLIKELY + pairs + jnp.where(present, by_class, 0).sum(-1)

    def best(self, priority: EveryPair, spans: Placed, tree: Tree, grows: bool = False) -> Pairs:
        flat = jnp.where(self.exists(spans), priority, -jnp.inf).reshape(len(priority), -1)
        indices, filled = top(flat, self.bound, tree, grows)
        return jnp.where(filled[..., None], jnp.stack(jnp.divmod(indices, priority.shape[1]), axis=-1), NO_PAIR)

    def __call__(
        self, h: PerToken, x: PerSpan, spans: Placed, proposed: EveryPair, pairs: Pairs, tree: Tree, noise: Noise
    ) -> Float[Array, "batch pairs tags"]:
        """Reads both spans, the words between them, and with a tree the words and labels of their dependency path."""
        indices = jnp.unstack(jnp.maximum(pairs, 0), axis=-1)
        (first, second), (a, b) = map(spans.take, indices), (take_positions(x, each, self.hardware) for each in indices)
        positions = jnp.arange(h.shape[1])
        between = (jnp.minimum(first.bounds, second.bounds)[..., 1:] <= positions) & (
            positions < jnp.maximum(first.bounds, second.bounds)[..., :1]
        )
        features = [jax.nn.one_hot(geometry.gap_class(first.bounds, second.bounds), geometry.GAPS)]
        if self.config.tree_features:
            up, down = first.above & ~second.above, second.above & ~first.above
            parents = (up | down).astype(jnp.float32) @ jax.nn.one_hot(tree.heads, len(positions)) > 0
            deprels = jax.nn.one_hot(tree.deprels, self.deprels)
            features = [
                matmul(geometry.mean_weights(parents & ~first.words & ~second.words), h, self.hardware.half),
                *(jnp.minimum(words.astype(jnp.float32) @ deprels, 1) for words in (up, down)),
                *features,
                jax.nn.one_hot(geometry.path_class(up.sum(-1), down.sum(-1)), geometry.PATHS),
            ]
        inputs = [a, b, a * b, matmul(geometry.mean_weights(between), h, self.hardware.half), *features]
        link = noise.dropout(jax.nn.gelu(self.dense(jnp.concatenate(inputs, axis=-1))), self.config.hidden_dropout)
        head: nnx.Module = self.head
        logits = head(link) if self.names is None else head(link, jax.lax.stop_gradient(self.names[...]))
        return with_proposal(logits, pick(take_positions(proposed, indices[0], self.hardware), indices[1]))


def with_proposal(logits: Float[Array, "... tags"], proposal: Float[Array, "..."]) -> Float[Array, "... tags"]:
    """Takes the cheap score off tag 0, and so adds it to every label's margin."""
    return logits - proposal[..., None] * (jnp.arange(logits.shape[-1]) == 0)


def margins(logits: Float[Array, "... tags"]) -> Float[Array, "... labels"]:
    """Returns each label's logit less tag 0's. Its sigmoid is the label's probability, whatever the other labels."""
    return logits[..., 1:] - logits[..., :1]
