"""From a parser's logits to valid trees, tags and graphs, under jit and without a loop that depends on the data."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.parser import Parser
from cfie_jax.model.paths import tree_of

Heads = Int[Array, "batch length"]


class Parsed(NamedTuple):
    """A batch's parses."""

    columns: Any
    """[batch, length, 4]: the parser's ids for POS, entity tag and dependency label, 0 if it has none, and the head."""
    edges: Any
    """[batch, length, length]: the graph's edges, from the earlier word. It is None without a graph."""


def parse(model: Parser, batch: Batch, vectors: Array) -> Parsed:
    scores, real, positions = model(batch, vectors, Noise()), tree_of(batch).real, jnp.arange(batch.heads.shape[1])
    heads = positions + 0 * real if scores.arcs is None else best_trees(scores.arcs, real)
    logits = scores.tags | ({} if model.labels is None else {"deprels": model.label_logits(scores.s, heads, Noise())})
    ids = [real * (1 + logits[name].argmax(-1) if name in logits else 0) for name in ("pos", "entity_tags", "deprels")]
    edges = None if scores.edges is None else (scores.edges > 0) & (positions[:, None] < positions) & real[:, None]
    return Parsed(jnp.stack([*ids, heads], axis=-1), edges)


def best_trees(arcs: Float[Array, "batch length length"], real: Bool[Array, "batch length"]) -> Heads:
    """Returns a tree with one root for each sentence. The root, and padding, point at themselves.

    The likeliest root is taken, and every other word takes its best head. Each cycle is then broken where that costs
    least: first for any head that does not hang from the cycle, and if cycles remain, for one that reaches the root.
    """
    positions, chances = jnp.arange(real.shape[1]), jax.nn.log_softmax(arcs)
    root = jnp.where(real, jnp.diagonal(chances, axis1=1, axis2=2), -jnp.inf).argmax(-1, keepdims=True)
    chances = jnp.where(real[:, None] & (positions[:, None] != positions), chances, -jnp.inf)
    heads = jnp.where(real & (positions != root), chances.argmax(-1), positions)
    for to_root in (False, True):
        cycle, on_cycle = _cycles(heads)
        allowed = (cycle == root)[:, None] if to_root else cycle[:, None] != cycle[..., None]
        options = jnp.where(allowed, chances, -jnp.inf)
        change = options.max(-1) - jnp.take_along_axis(chances, heads[..., None], -1)[..., 0]
        rivals = (cycle[:, None] == cycle[..., None]) & on_cycle[:, None]
        breaks = on_cycle & (jnp.where(rivals, change[:, None], -jnp.inf).argmax(-1) == positions)
        heads = jnp.where(breaks, options.argmax(-1), heads)
    return heads


def _cycles(heads: Heads) -> tuple[Heads, Bool[Array, "batch length"]]:
    """Returns the first word of the cycle that each word leads to, or else its root, and which words are on a cycle.

    By pointer doubling, `far` comes to lie on that cycle, and `least` covers a whole turn of it.
    """
    positions = jnp.arange(heads.shape[1])
    far, least = heads, jnp.broadcast_to(positions, heads.shape)
    for _ in range((len(positions) - 1).bit_length()):
        least, far = jnp.minimum(least, jnp.take_along_axis(least, far, 1)), jnp.take_along_axis(far, far, 1)
    is_reached = (far[:, None] == positions[:, None]).any(-1)
    return jnp.take_along_axis(least, far, 1), is_reached & (heads != positions)
