"""Where spans lie in a sentence and in its tree: the span model's features that have no weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.model.paths import Tree

STEPS = (1, 2, 3, 4, 5, 7, 10, 15, 23, 39)
"""The distances at which a new bucket begins."""
WIDTHS, SHAPES, GAPS, PATHS = len(STEPS) + 1, 12, 2 * len(STEPS) + 6, 16
"""How many values each feature has."""

SpanBounds = Int[Array, "batch spans 2"]
"""Token ranges. An empty slot is (0, 0)."""


def bucket(distance: Int[Array, "..."]) -> Int[Array, "..."]:
    return (distance[..., None] >= jnp.array(STEPS)).sum(-1)


def band(matrix: Float[Array, "batch length length"], width: int) -> Float[Array, "batch length width"]:
    """Returns matrix[b, i, i + w] at [b, i, w], and 0 past the end. It reshapes, where a gather would be slow."""
    rows, length, _ = matrix.shape
    flat = jnp.pad(matrix, ((0, 0), (0, 0), (0, width))).reshape(rows, -1)
    return jnp.pad(flat, ((0, 0), (0, length))).reshape(rows, length, -1)[..., :width]


def ancestors(tree: Tree) -> Bool[Array, "batch length length"]:
    """[b, i, j] is true if word j is word i or above it. It is found by pointer doubling."""
    rows, length = tree.heads.shape
    above, jump = jnp.broadcast_to(jnp.eye(length, dtype=bool), (rows, length, length)), tree.heads
    for _ in range((length - 1).bit_length()):
        above |= above[jnp.arange(rows)[:, None], jump]
        jump = jnp.take_along_axis(jump, jump, 1)
    return above


def span_shapes(tree: Tree, width: int) -> Int[Array, "batch length width"]:
    """Classes each span by how many of its words have their parent outside, and how many outside have theirs in it.

    A whole subtree, as most phrases are, has one and none, which is class 0.
    """
    positions = jnp.arange(tree.heads.shape[1])

    def links_within(low: Array, high: Array) -> Array:
        from_start = (low[..., None] >= positions) & (tree.heads != positions)[..., None]
        return band(from_start.mT.astype(jnp.float32) @ (high[..., None] <= positions).astype(jnp.float32), width)

    inner = links_within(jnp.minimum(tree.heads, positions), jnp.maximum(tree.heads, positions))
    leaving, entering = jnp.arange(width) - inner, links_within(tree.heads, tree.heads) - inner
    return (4 * jnp.clip(leaving, 0, 2) + jnp.clip(entering, 0, 3)).astype(jnp.int32)


class Placed(NamedTuple):
    """Some spans in their sentences' trees."""

    bounds: SpanBounds
    words: Bool[Array, "batch spans length"]
    head: Bool[Array, "batch spans length"]
    """The span's word that is nearest to the root."""
    above: Bool[Array, "batch spans length"]
    """That word and its ancestors."""

    @classmethod
    def of(cls, bounds: SpanBounds, tree: Tree) -> "Placed":
        positions, above = jnp.arange(tree.heads.shape[1]), ancestors(tree)
        words = (bounds[..., :1] <= positions) & (positions < bounds[..., 1:])
        head = jnp.argmin(jnp.where(words, above.sum(-1)[:, None], len(positions) + 1), axis=-1)
        return cls(bounds, words, head[..., None] == positions, above[jnp.arange(len(head))[:, None], head])

    @property
    def real(self) -> Bool[Array, "batch spans"]:
        return self.bounds[..., 1] > 0

    def take(self, indices: Int[Array, "batch taken"]) -> "Placed":
        return jax.tree.map(lambda array: array[jnp.arange(len(indices))[:, None], indices], self)


def mean_weights(words: Bool[Array, "batch groups length"]) -> Float[Array, "batch groups length"]:
    """Returns the weights whose product with a sentence's vectors is each group's mean, or zeros for an empty group."""
    return words / jnp.maximum(words.sum(-1, keepdims=True), 1)


def overlap(one: Int[Array, "... 2"], other: Int[Array, "... 2"]) -> Bool[Array, "..."]:
    return (one[..., 0] < other[..., 1]) & (other[..., 0] < one[..., 1])


def holds(outer: Int[Array, "... 2"], inner: Int[Array, "... 2"]) -> Bool[Array, "..."]:
    return (outer[..., 0] <= inner[..., 0]) & (inner[..., 1] <= outer[..., 1])


def gap_class(first: Int[Array, "... 2"], second: Int[Array, "... 2"]) -> Int[Array, "..."]:
    """Classes two spans by their order and the words between them, or else by the way in which they overlap."""
    gap = jnp.maximum(second[..., 0] - first[..., 1], first[..., 0] - second[..., 1])
    apart = 4 + 2 * bucket(gap) + (second[..., 0] < first[..., 0])
    return jnp.where(overlap(first, second), 2 * holds(first, second) + holds(second, first), apart)


def path_class(up: Array, down: Array) -> Int[Array, "..."]:
    """Classes a dependency path by its steps up from the first span, and then down to the second."""
    return (4 * jnp.minimum(up, 3) + jnp.minimum(down, 3)).astype(jnp.int32)
