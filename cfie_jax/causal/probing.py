"""Y for one sentence with any words masked at the input, and with its tags masked: the step behind `explain`."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.causal.fused import masked_pass
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.paths import Words, tree_of
from cfie_jax.model.weights import Architecture, Weights


def probe(
    architecture: Architecture, weights: Weights, vectors: Array, batch: Batch, hidden: Words
) -> Float[Array, "batch units tags"]:
    """S is the masked sentence's too, so this is all that the words do. Tags are masked by giving them the id 0."""
    model, tree, quiet = architecture.bind(weights), tree_of(batch), Noise()
    s, mixed = masked_pass(model, model.read(batch, vectors, quiet), tree, jnp.asarray(hidden), "input")
    y, _ = model.logits(s, model.edge.finish(mixed), batch, quiet)
    return y if model.crf is None else model.crf.max_marginals(y, batch.lengths)
