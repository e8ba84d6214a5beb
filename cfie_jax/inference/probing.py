"""The step behind `explain`: the logits of sentences in which any chosen words are masked at the input."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.causal.general import masked_pass
from cfie_jax.inference.span_step import graph_outputs
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.paths import WordMask, tree_of
from cfie_jax.model.span_graph import Kept
from cfie_jax.model.weights import Architecture, Weights


def probe(
    architecture: Architecture, weights: Weights, vectors: Array, batch: Batch, hidden: WordMask
) -> Float[Array, "batch units tags"]:
    """Returns Y with the hidden words masked in S as well as in X. To mask POS or NER tags, set their ids to 0."""
    model, tree, no_dropout = architecture.bind(weights), tree_of(batch), Noise()
    s, mixed = masked_pass(model, model.read(batch, vectors, no_dropout), tree, jnp.asarray(hidden), "input")
    y, _ = model.logits(s, model.edge.finish(mixed), batch, no_dropout)
    return y if model.crf is None else model.crf.max_marginals(y, batch.lengths)


def probe_spans(
    architecture: Architecture, weights: Weights, vectors: Array, batch: Batch, hidden: WordMask, given: Kept
) -> tuple[Array, Array | None]:
    """The same for the span model. Returns Y for the given spans, and for the given pairs if it has links."""
    model = architecture.bind(weights)
    s, mixed = masked_pass(model, model.read(batch, vectors, Noise()), tree_of(batch), jnp.asarray(hidden), "input")
    spans, links, _ = graph_outputs(architecture, model, (s, model.edge.finish(mixed), None), batch, given)
    return spans["y"], None if links is None else links["y"]
