"""The span model's inference step, and the runner that lets a model's members label the same candidates."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from cfie_jax.batching.batches import Batch
from cfie_jax.config.schema import MaskConfig
from cfie_jax.devices import hosts
from cfie_jax.devices.mesh import SHARDED, place
from cfie_jax.devices.programs import Program
from cfie_jax.devices.staging import Feed, Planned, Staged, Tables
from cfie_jax.effects import Logits
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.logits_step import token_passes
from cfie_jax.inference.runner import Runner
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken
from cfie_jax.model.geometry import Placed
from cfie_jax.model.links import NO_PAIR, EveryPair, Signatures
from cfie_jax.model.paths import tree_of
from cfie_jax.model.scm import SCM
from cfie_jax.model.span_graph import Kept, pair_priority, span_context, span_outcome
from cfie_jax.model.weights import Architecture, Weights

Outputs = dict[str, Array]
"""Logits by the names of the fields of Logits."""


def graph_outputs(
    architecture: Architecture,
    model: SCM,
    passes: tuple[PerToken, PerToken, PerToken | None],
    batch: Batch,
    given: Kept,
    masked_features: Collection[str] = (),
) -> tuple[Outputs, Outputs | None, Kept]:
    """Returns the logits of the kept spans and pairs, from S and the edge's factual and counterfactual output.

    A sentence that is `given` candidates keeps those, and any other its own best. A link has one head, which stands for
    both X's and S's. The counterfactual is that of the same candidates.
    """
    assert model.spans is not None
    (s, h, h_star), tree, no_dropout = passes, tree_of(batch), Noise()
    follows = given.spans[:, :1, 1:] > 0
    proposed = model.spans.propose(h, tree)
    spans = Placed.of(jnp.where(follows, given.spans, model.spans.best(proposed, tree, grows=True)), tree)
    context = span_context(model, s, proposed, spans, batch, no_dropout)
    factual = span_outcome(model, h, proposed, spans, context, batch, no_dropout)
    y_zero = jnp.broadcast_to(model.outcome(jnp.zeros_like(factual.x), context)[0], factual.y.shape)
    outputs, masked = factual.branches | {"y": factual.y, "y_zero": y_zero}, None
    if h_star is not None:
        context = span_context(model, s, proposed, spans, batch, no_dropout, masked_features)
        masked = span_outcome(model, h_star, model.spans.propose(h_star, tree), spans, context, batch, no_dropout)
        outputs |= {"y_star": masked.y, "x_star": masked.branches["x"]}
    if model.links is None or architecture.vocabulary.links is None:
        return outputs, None, Kept(spans.bounds)

    reader, signatures = model.links, Signatures.of(architecture.vocabulary.links)
    links = reader.propose(factual.x, spans)
    pairs = jnp.where(follows, given.pairs, reader.best(pair_priority(links, factual, signatures), spans, tree, True))

    def link_logits(h: PerToken, x: Array, proposed: EveryPair) -> Array:
        """The further slots are computed only if a sentence of the batch fills one."""
        of_pairs = partial(reader, h, x, spans, proposed, tree=tree, noise=no_dropout)
        usual, further = jnp.split(pairs, [reader.bound.usual(h.shape[1])], axis=1)
        logits = of_pairs(usual)
        if not further.size:
            return logits
        nothing = jnp.zeros((*further.shape[:2], logits.shape[-1]))
        return jnp.hstack([logits, jax.lax.cond((further != NO_PAIR).any(), of_pairs, lambda _: nothing, further)])

    logits = link_logits(h, factual.x, links)
    of_links = dict.fromkeys(("y", "x", "s"), logits) | {"y_zero": jnp.zeros_like(logits)}
    if h_star is not None and masked is not None:
        logits = link_logits(h_star, masked.x, reader.propose(masked.x, spans))
        of_links |= dict.fromkeys(("y_star", "x_star"), logits)
    return outputs, of_links, Kept(spans.bounds, pairs)


def no_candidates(architecture: Architecture, rows: int, width: int) -> Kept:
    """Returns empty slots for a batch, with which every sentence chooses its own candidates."""
    bounds = architecture.vocabulary.bounds(architecture.config)
    spans, pairs = (np.zeros((rows, bound.most(width), 2), np.int32) for bound in bounds)
    return Kept(spans, pairs if architecture.vocabulary.links else None)


def span_logits_step(
    architecture: Architecture,
    mask: MaskConfig,
    wanted: Collection[str],
    weights: Weights,
    tables: Tables,
    staged: Staged,
    masking: Bool[Array, ""],
    given: Kept,
) -> tuple[tuple[Logits, Logits | None], Kept]:
    batch = jax.tree.map(itemgetter(0), staged.unpack(tables)[0])
    return span_logits(architecture, mask, wanted, weights, batch, tables.vectors, masking, given)


def span_logits(
    architecture: Architecture,
    mask: MaskConfig,
    wanted: Collection[str],
    weights: Weights,
    batch: Batch,
    vectors: Array,
    masking: Bool[Array, ""] | bool,
    given: Kept,
) -> tuple[tuple[Logits, Logits | None], Kept]:
    """As `batch_logits`, for the span model. Returns the spans' and the links' logits, and which those are."""
    model = architecture.bind(weights)
    passes = token_passes(architecture, model, mask, wanted, batch, vectors, masking)
    spans, links, kept = graph_outputs(architecture, model, passes, batch, given, mask.features)
    of_links = None if links is None else Logits(**{name: links[name] for name in wanted})
    return (Logits(**{name: spans[name] for name in wanted}), of_links), kept


class SpanRunner(Runner):
    """The first member chooses the candidates, and the others label the same ones, so that logits can be averaged."""

    def _function(self, wanted: Sequence[str]) -> tuple[Callable, tuple]:
        return partial(span_logits_step, self._architecture, self._mask, wanted), (*self.INPUTS, SHARDED)

    def abstract_arguments(self, feed: Feed, planned: Planned) -> tuple:
        nothing = no_candidates(self._architecture, len(planned[0]), planned[1].width)
        return *super().abstract_arguments(feed, planned), nothing

    def _batch_logits(self, step: Program, members: Sequence[Weights], inputs: tuple, planned: Planned) -> BatchLogits:
        rows, shape = planned
        nothing = no_candidates(self._architecture, len(rows) // hosts.count(), shape.width)
        first, kept = step(members[0], *inputs, place(nothing, self.mesh, SHARDED))
        others = [step(member, *inputs, kept)[0] for member in members[1:]]
        spans, links = self._average([first, *others]) if others else first
        return BatchLogits(rows, shape.width, spans, None, links, kept)
