"""The span model from end to end: all spans, the best of them, all their pairs, and the best of those.

Each stage has a fixed shape, so all of them run in one jitted step.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cfie_jax.batching.batches import Batch
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken
from cfie_jax.model.geometry import Placed, mean_weights
from cfie_jax.model.links import EveryPair, Signatures, margins, with_proposal
from cfie_jax.model.paths import tree_of
from cfie_jax.model.scm import SCM, Branches, TagLogits, sum_fusion
from cfie_jax.model.spans import EverySpan, PerSpan


class Kept(NamedTuple):
    """The candidates that get labels."""

    spans: Any
    """[batch, spans, 2]: token ranges. An empty slot is (0, 0)."""
    pairs: Any = None
    """[batch, pairs, 2]: indices of `spans`, if the model has links."""


class SpanOutcome(NamedTuple):
    x: PerSpan
    y: TagLogits
    branches: Branches


def span_context(
    model: SCM,
    s: PerToken,
    proposed: EverySpan,
    spans: Placed,
    batch: Batch,
    noise: Noise,
    masked: Collection[str] = (),
) -> Branches:
    """Returns the logits of every head but X's, each on the span's mean. S's has the cheap score, to judge bounds."""
    assert model.spans is not None
    context = model.context(s, batch, noise, masked, mean_weights(spans.words))
    if "s" in context:
        context["s"] = with_proposal(context["s"], model.spans.of_kept(proposed, spans.bounds))
    return context


def span_outcome(
    model: SCM, h: PerToken, proposed: EverySpan, spans: Placed, context: Branches, batch: Batch, noise: Noise
) -> SpanOutcome:
    """Returns the spans' X, Y and each head's logits, from the edge's output h and the cheap scores that it gave."""
    assert model.spans is not None
    x = model.spans(h, spans, tree_of(batch), noise)
    _, branches = model.outcome(x, context)
    branches["x"] = with_proposal(branches["x"], model.spans.of_kept(proposed, spans.bounds))
    return SpanOutcome(x, sum_fusion(branches), branches)


def pair_priority(
    proposed: EveryPair, outcome: SpanOutcome, signatures: Signatures
) -> Float[Array, "batch spans spans"]:
    """Returns the log probability that both spans have types that are ever linked, and that they are linked."""
    by_label = margins(outcome.y) / len(outcome.branches)
    first, second = (
        jax.nn.log_sigmoid(by_label[..., np.unique(types)].max(-1)) for types in (signatures.first, signatures.second)
    )
    return jax.nn.log_sigmoid(proposed) + jnp.add(first[:, :, None], second[:, None])
