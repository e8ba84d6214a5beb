"""The counterfactual step for relations. A pair has one mask, so the batch and its masked copy are vmapped."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.causal.general import masked_pass
from cfie_jax.causal.masks import pair_mask
from cfie_jax.config.schema import MaskConfig
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken
from cfie_jax.model.paths import tree_of, without_argument_links
from cfie_jax.model.scm import SCM


def paired_pass(model: SCM, batch: Batch, vectors: Array, mask: MaskConfig) -> tuple[PerToken, PerToken, PerToken]:
    """Returns S, the edge's factual output, and its output with the mask applied."""
    tree, no_dropout = tree_of(batch), Noise()
    text, hidden = model.read(batch, vectors, no_dropout), pair_mask(mask.scope, tree)
    s = None if mask.site == "input" else model.encoder(text, batch.lengths, no_dropout)
    to_mask = text if s is None else model.edge.rows(s, tree)
    copies = jnp.stack([jnp.zeros_like(hidden), hidden])
    encoded, mixed = jax.vmap(lambda copy: masked_pass(model, to_mask, tree, copy, mask.site))(copies)
    return encoded[0] if s is None else s, model.edge.finish(mixed[0]), model.edge.finish(mixed[1])


FACTORS = ("X", "S", "NER", "POS", "TAGS", "Context", "DepEdges")


def logits_without_factors(model: SCM, batch: Batch, vectors: Array, mask: MaskConfig) -> Float[Array, "batch 1 _"]:
    """Returns Y with each of FACTORS masked, concatenated along the last axis.

    `Context` is the words on the dependency path, and `DepEdges` the links that touch an argument.
    """
    tree, no_dropout = tree_of(batch), Noise()
    s, h, h_star = paired_pass(model, batch, vectors, MaskConfig("path", mask.site))
    cut = without_argument_links(tree)
    h_cut = model.edge.finish(model.edge.mix(model.edge.rows(s, cut), cut, no_dropout))
    x, x_star, x_cut = (model.read_out(output, batch, no_dropout) for output in (h, h_star, h_cut))
    cases = [(0 * x, ()), (x, ("s",)), (x, ("ner",)), (x, ("pos",)), (x, ("ner", "pos")), (x_star, ()), (x_cut, ())]
    logits = [model.outcome(case_x, model.context(s, batch, no_dropout, zeroed))[0] for case_x, zeroed in cases]
    return jnp.concatenate(logits, -1)
