"""The general counterfactual step, for every encoder, edge, scope and site.

The factual sentences and their masked copies form one stacked axis, which is vmapped in chunks. The stack is only
ever a list of indices, so memory is bounded by one chunk, and the loop runs only over the copies that are needed.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.causal.masks import first_with_same_mask, scope_masks
from cfie_jax.config.schema import MaskConfig
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken
from cfie_jax.model.paths import Tree, WordMask, tree_of
from cfie_jax.model.scm import SCM


def masked_pass(model: SCM, values: Any, tree: Tree, hidden: WordMask, site: str) -> tuple[Any, PerToken]:
    """Runs the model up to the edge's `mix` with the hidden words masked. Returns S and that output.

    At site `input`, `values` is the Text. At site `edge` it is the edge's rows, and None is returned for S.
    """
    if site != "input":
        return None, model.edge.mix(jnp.where(hidden[..., None], 0, values), tree, Noise())
    s = model.encoder(model.encoder.masked(values, hidden), tree.lengths, Noise())
    return s, model.edge.mix(model.edge.rows(s, tree), tree, Noise())


def general_pass(
    model: SCM, batch: Batch, vectors: Array, mask: MaskConfig, masking: Bool[Array, ""] | bool = True
) -> tuple[PerToken, PerToken, PerToken]:
    """Returns S, X and X*. Row j of X* comes from the copy with token j's mask. Without `masking`, X* is X."""
    tree, no_dropout = tree_of(batch), Noise()
    rows, length = batch.tokens.shape
    text = model.read(batch, vectors, no_dropout)
    s = model.encoder(text, batch.lengths, no_dropout)
    to_mask = text if mask.site == "input" else model.edge.rows(s, tree)

    def run_copy(row: Int[Array, ""], hidden: Bool[Array, " length"]) -> Array:
        copy_tree, values = jax.tree.map(lambda array: array[row][None], (tree, to_mask))
        return masked_pass(model, values, copy_tree, hidden[None], mask.site)[1][0]

    # Entry 0 of each sentence's table is the empty mask: its factual pass, which unmasked tokens share.
    masks = scope_masks(mask.scope, tree) & masking
    table = jnp.pad(masks, ((0, 0), (1, 0), (0, 0)))
    entry = jnp.where(masks.any(-1), 1 + first_with_same_mask(masks), 0)
    sentence = jnp.arange(rows)[:, None]
    every_entry = jnp.arange(length + 1)
    used = ((entry[..., None] == every_entry).any(1) | (every_entry == 0)) & (batch.lengths[:, None] > 0)
    copy_tokens = length if batch.pieces is None else batch.pieces.shape[1]
    chunk = max(1, min(model.hardware.copy_tokens // copy_tokens, used.size))
    stack = jnp.flatnonzero(used, size=used.size + chunk)
    stack_index = (jnp.cumsum(used) - 1).reshape(used.shape)
    # Where in the stack each token finds its factual row, and its counterfactual one.
    sources = (jnp.broadcast_to(stack_index[:, :1], entry.shape), stack_index[sentence, entry])

    def run_chunk(index: Array, results: tuple[Array, ...]) -> tuple[Array, ...]:
        copy_rows, entries = jnp.divmod(jax.lax.dynamic_slice_in_dim(stack, index * chunk, chunk), length + 1)
        mixed = jax.vmap(run_copy)(copy_rows, table[copy_rows, entries])
        return tuple(
            jnp.where((source // chunk == index)[..., None], mixed[source % chunk, jnp.arange(length)], result)
            for source, result in zip(sources, results, strict=True)
        )

    size = jax.eval_shape(run_copy, jnp.int32(0), table[0, 0]).shape[-1]
    empty = jnp.zeros((rows, length, size), s.dtype)
    chunks = 1 if chunk == used.size else -(-used.sum() // chunk)  # A fixed count spares a GPU asking the host.
    factual, counterfactual = jax.lax.fori_loop(0, chunks, run_chunk, (empty, empty))
    return s, model.edge.finish(factual), model.edge.finish(counterfactual)
