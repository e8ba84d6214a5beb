"""The parser's loss: a softmax over each word's heads, labels and tags, and a sigmoid for each edge of a graph."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.parser import Parser
from cfie_jax.model.paths import tree_of


def parser_loss(
    model: Parser, batch: Batch, vectors: Array, gold: Int[Array, "batch rows 2"], noise: Noise
) -> Float[Array, ""]:
    """Returns the sum over all words. `gold` is as `ParserTask.training_set` makes it. A tag with id 0 is unknown."""
    scores, real, positions = model(batch, vectors, noise), tree_of(batch).real, jnp.arange(batch.heads.shape[1])
    has_tree, has_graph = gold[:, 0, :1] * real, gold[:, 0, 1:] * real
    losses = [_cross_entropy(logits, getattr(batch, name) - 1) for name, logits in scores.tags.items()]
    if scores.arcs is not None:
        losses.append(has_tree * _cross_entropy(scores.arcs, batch.heads))
    if model.labels is not None:
        losses.append(_cross_entropy(model.label_logits(scores.s, batch.heads, noise), batch.deprels - 1))
    if scores.edges is not None:
        earlier, later = (jax.nn.one_hot(gold[:, 1:, end], len(positions)) for end in (0, 1))
        by_pair = optax.sigmoid_binary_cross_entropy(scores.edges, later.mT @ earlier)
        losses.append(has_graph * jnp.where(positions < positions[:, None], by_pair, 0).sum(-1))
    return jnp.where(real, sum(losses), 0).sum()


def _cross_entropy(logits: Float[Array, "... classes"], classes: Int[Array, "..."]) -> Float[Array, "..."]:
    """It is 0 for the class -1."""
    return -(jax.nn.one_hot(classes, logits.shape[-1]) * jax.nn.log_softmax(logits)).sum(-1)
