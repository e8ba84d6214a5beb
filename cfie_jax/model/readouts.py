"""Readouts, which pool the edge's output for each word into a relation's X, as a sequence of length 1."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from cfie_jax.config.schema import ModelConfig
from cfie_jax.layers.base import Layer
from cfie_jax.layers.dropout import Noise
from cfie_jax.layers.lookup import take_positions, take_rows
from cfie_jax.model.edges import PerToken
from cfie_jax.model.paths import Tree, argument_words, kept_words, path_words

FARTHEST = 100
"""Distances from an argument are clipped to this before they are embedded."""


def max_pool(h: PerToken, groups: Bool[Array, "batch groups length"]) -> Float[Array, "batch 1 _"]:
    """Max-pools h over each group of words, and concatenates the results. An empty group gives zeros."""
    pooled = [jnp.where(mask.any(1), jnp.where(mask, h, -1e4).max(1), 0) for mask in groups.swapaxes(0, 1)[..., None]]
    return jnp.concatenate(pooled, axis=-1)[:, None]


class Readout(Layer):
    """The base class, and the readout `max`: pooling, and then ReLU layers. Subclasses override `pool`."""

    def __init__(self, config: ModelConfig, pooled_size: int, rngs: nnx.Rngs) -> None:
        self.config = config
        sizes = [pooled_size] + [config.readout_size] * config.readout_layers
        self.layers = nnx.List([nnx.Linear(size, config.readout_size, rngs=rngs) for size in sizes[:-1]])
        self.size = sizes[-1]

    def __call__(self, h: PerToken, tree: Tree, noise: Noise) -> Float[Array, "batch 1 size"]:
        x = self.pool(h, tree, noise)
        for layer in self.layers:
            x = jax.nn.relu(layer(x))
        return x

    def pool(self, h: PerToken, tree: Tree, noise: Noise) -> Float[Array, "batch 1 _"]:
        """Returns the maximum over the pruned sentence, concatenated with the maximum over each argument."""
        return jnp.concatenate([self.sentence(h, tree), max_pool(h, argument_words(tree))], axis=-1)

    def sentence(self, h: PerToken, tree: Tree) -> Float[Array, "batch 1 _"]:
        return max_pool(h, kept_words(tree, self.config.prune)[:, None])


class Between(Readout):
    """Max-pools each argument, the rest of the path and the words between the arguments, and appends distances.

    The distances are bucketed and embedded: the path's length, and the signed gap from each argument to the next.
    Without `model.tree_features` the path is empty.
    """

    STEPS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24, 40)
    """The distances at which a new bucket begins."""

    def __init__(self, config: ModelConfig, size: int, arity: int, rngs: nnx.Rngs) -> None:
        super().__init__(config, (2 + arity) * size + arity * config.feature_size, rngs)
        shape = (arity, 2 * len(self.STEPS) + 2, config.feature_size)
        self.distances = nnx.Param(nnx.initializers.normal(1.0)(rngs.params(), shape))

    def pool(self, h: PerToken, tree: Tree, noise: Noise) -> Float[Array, "batch 1 _"]:
        words, positions = argument_words(tree), jnp.arange(h.shape[1])
        starts, ends, others = tree.arguments[..., 0], tree.arguments[..., 1], ~words.any(1)
        path = path_words(tree) & others if self.config.tree_features else jnp.zeros_like(others)
        between = (starts.min(1, keepdims=True) < positions) & (positions < ends.max(1, keepdims=True)) & others
        gaps = jnp.maximum(starts[:, 1:] - ends[:, :-1], starts[:, :-1] - ends[:, 1:])
        buckets = (jnp.concatenate([path.sum(1, keepdims=True), gaps], 1)[..., None] >= jnp.array(self.STEPS)).sum(-1)
        backwards = jnp.pad(starts[:, 1:] < starts[:, :-1], ((0, 0), (1, 0)))
        arity, per_distance, size = self.distances.shape
        ids = per_distance * jnp.arange(arity) + 2 * buckets + backwards
        distances = take_rows(self.distances[...].reshape(-1, size), ids, self.hardware).reshape(len(h), 1, -1)
        pooled = max_pool(h, jnp.concatenate([words, path[:, None], between[:, None]], axis=1))
        return noise.dropout(jnp.concatenate([pooled, distances], axis=-1), self.config.hidden_dropout)


class PositionAttention(Readout):
    """PA-LSTM: sum_i a_i h_i, with a = softmax(v . tanh(U h_i + V h_last + W p_i)) and p_i the embedded distances."""

    def __init__(self, config: ModelConfig, size: int, arity: int, rngs: nnx.Rngs) -> None:
        super().__init__(config, size, rngs)
        self.distances = nnx.Param(
            jax.random.uniform(rngs.params(), (2 * FARTHEST + 1, config.feature_size), minval=-1)
        )
        self.key = nnx.Linear(size + arity * config.feature_size, config.readout_size, rngs=rngs)
        self.query = nnx.Linear(size, config.readout_size, use_bias=False, rngs=rngs)
        self.score = nnx.Param(nnx.initializers.normal(0.01)(rngs.params(), (config.readout_size,)))

    def pool(self, h: PerToken, tree: Tree, noise: Noise) -> Float[Array, "batch 1 _"]:
        positions = jnp.arange(h.shape[1])[:, None]
        distances = positions - jnp.clip(positions, tree.arguments[:, None, :, 0], tree.arguments[:, None, :, 1] - 1)
        ids = FARTHEST + jnp.clip(distances, -FARTHEST, FARTHEST)
        embedded = take_rows(self.distances[...], ids, self.hardware).reshape(*h.shape[:2], -1)
        last = take_positions(h, tree.lengths[:, None] - 1, self.hardware)
        scores = jnp.tanh(self.key(jnp.concatenate([h, embedded], axis=-1)) + self.query(last)) @ self.score[...]
        return jax.nn.softmax(jnp.where(tree.real, scores, -1e9))[:, None] @ h


class MarkerMeans(Readout):
    """R-BERT: tanh and a dense layer on the first state, and on each argument's mean. The arguments share a layer."""

    def __init__(self, config: ModelConfig, size: int, arity: int, rngs: nnx.Rngs) -> None:
        super().__init__(config, (1 + arity) * size, rngs)
        self.start = nnx.Linear(size, size, rngs=rngs)
        self.argument = nnx.Linear(size, size, rngs=rngs)

    def pool(self, h: PerToken, tree: Tree, noise: Noise) -> Float[Array, "batch 1 _"]:
        words = argument_words(tree)
        means = (words / jnp.maximum(words.sum(-1, keepdims=True), 1)) @ h
        both = jnp.concatenate([self.start(jnp.tanh(h[:, :1])), self.argument(jnp.tanh(means))], axis=1)
        return noise.dropout(both.reshape(len(h), 1, -1), self.config.hidden_dropout)


def make_readout(config: ModelConfig, size: int, arity: int, rngs: nnx.Rngs) -> Readout:
    if config.readout == "max":
        return Readout(config, (1 + arity) * size, rngs)
    kinds = {"attention": PositionAttention, "means": MarkerMeans, "between": Between}
    return kinds[config.readout](config, size, arity, rngs)
