"""The inference step: one shard's logits, factual and counterfactual."""

from collections.abc import Collection
from operator import itemgetter

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from cfie_jax.batching.batches import Batch
from cfie_jax.causal.general import general_pass
from cfie_jax.causal.paired import logits_without_factors, paired_pass
from cfie_jax.causal.resumed import one_step_pass, resumed_pass
from cfie_jax.config.schema import MaskConfig
from cfie_jax.devices.staging import Staged, Tables
from cfie_jax.effects import Logits
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken
from cfie_jax.model.scm import SCM
from cfie_jax.model.weights import Architecture, Weights


def resumes(architecture: Architecture, mask: MaskConfig, rows: int, width: int) -> bool:
    """Returns whether a shard of this shape takes the resumed path. On a GPU the general step wins on small ones."""
    applies = _is_one_lstm(architecture, mask) and mask.scope == "parent"
    return applies and rows * width**2 > architecture.hardware.general_step_up_to


def _is_one_lstm(architecture: Architecture, mask: MaskConfig) -> bool:
    """Returns whether the masks apply to the input of an edge that is a single LSTM layer."""
    config = architecture.config
    return config.edge in ("dglstm", "lstm") and (config.edge_layers, mask.site) == (1, "edge")


def token_passes(
    architecture: Architecture,
    model: SCM,
    mask: MaskConfig,
    wanted: Collection[str],
    batch: Batch,
    vectors: Array,
    masking: Bool[Array, ""] | bool,
) -> tuple[PerToken, PerToken, PerToken | None]:
    """Returns S, the edge's output, and its counterfactual output if a `wanted` logit reads that."""
    if {"y_star", "x_star"}.isdisjoint(wanted):
        return *model.factual(batch, vectors, Noise()), None
    if model.readout is not None:
        return paired_pass(model, batch, vectors, mask)
    if _is_one_lstm(architecture, mask) and mask.scope == "token":
        return one_step_pass(model, batch, vectors)
    if resumes(architecture, mask, *batch.tokens.shape):
        return resumed_pass(model, batch, vectors, masking)
    return general_pass(model, batch, vectors, mask, masking)


def logits_step(
    architecture: Architecture,
    mask: MaskConfig,
    wanted: Collection[str],
    weights: Weights,
    tables: Tables,
    staged: Staged,
    masking: Bool[Array, ""],
) -> tuple[Logits, Int[Array, " batch"]]:
    """Returns `batch_logits` of a staged batch, and the number of labelled units (tokens, or one pair) in each row."""
    batch = jax.tree.map(itemgetter(0), staged.unpack(tables)[0])
    logits = batch_logits(architecture, mask, wanted, weights, batch, tables.vectors, masking)
    return logits, batch.lengths if batch.arguments is None else jnp.minimum(batch.lengths, 1)


def batch_logits(
    architecture: Architecture,
    mask: MaskConfig,
    wanted: Collection[str],
    weights: Weights,
    batch: Batch,
    vectors: Array,
    masking: Bool[Array, ""] | bool,
) -> Logits:
    """Returns the `wanted` logits. XLA drops the work that they do not need.

    Without `masking` a tagger's counterfactuals are skipped, so that a plain pass can use the same compiled program.
    """
    model, no_dropout = architecture.bind(weights), Noise()
    s, x, x_star = token_passes(architecture, model, mask, wanted, batch, vectors, masking)
    x, context = model.read_out(x, batch, no_dropout), model.context(s, batch, no_dropout)
    y, branches = model.outcome(x, context)
    y_zero, _ = model.outcome(jnp.zeros_like(x[:1, :1]), context)
    if model.crf is not None:
        y = model.crf.max_marginals(y, batch.lengths)
    outputs = branches | {"features": x, "y": y, "y_zero": jnp.broadcast_to(y_zero, y.shape)}
    if "y_alone" in wanted:
        outputs["y_alone"] = model.outcome(x, model.context(s, batch, no_dropout, ("s", "pos", "ner")))[0]
    if "y_without" in wanted:
        outputs["y_without"] = logits_without_factors(model, batch, vectors, mask)
    if x_star is not None:
        context = model.context(s, batch, no_dropout, mask.features) if mask.features else context
        outputs["y_star"], branches = model.outcome(model.read_out(x_star, batch, no_dropout), context)
        outputs["x_star"] = branches["x"]
    return Logits(**{name: outputs[name] for name in wanted})
