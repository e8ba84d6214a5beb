"""The span model's loss: a sigmoid cross-entropy for each cheap score, and for each label of each kept candidate.

Gold spans and gold pairs are always kept in training. The other slots go to the likeliest mistakes.
"""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching import rows
from cfie_jax.batching.batches import Batch
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import TrainConfig
from cfie_jax.layers.dropout import Noise
from cfie_jax.model.edges import PerToken
from cfie_jax.model.geometry import Placed, holds
from cfie_jax.model.links import NO_PAIR, Signatures, margins
from cfie_jax.model.paths import tree_of
from cfie_jax.model.scm import SCM
from cfie_jax.model.span_graph import SpanOutcome, pair_priority, span_context, span_outcome
from cfie_jax.training.partial_labels import is_sure

GoldRows = Int[Array, "batch rows columns"]
INNER_WEIGHT = 3.0
"""The weight of a gold span within another, in a model without links.

Out of fold on GENIA, it raised the recall of such spans from 37 to 49, and cost 0.7 of micro-F1.
"""
_ALWAYS = 1e4
"""Larger than any logit."""


def label_set_loss(
    logits: Float[Array, "... tags"], gold: Bool[Array, "... labels"], allowed: Array | bool, smoothing: float
) -> Float[Array, "..."]:
    """Each allowed label is a yes or a no of its own, so that a candidate may have any number of them.

    Each gold label also has a softmax cross-entropy against the wrong labels, from which rare ones are learnt sooner.
    """
    by_label, target = margins(logits), (1 - smoothing) * gold + smoothing / logits.shape[-1]
    wrong = jax.nn.logsumexp(jnp.where(allowed & ~gold, by_label, -_ALWAYS), axis=-1, keepdims=True)
    losses = optax.sigmoid_binary_cross_entropy(by_label, target) + jnp.where(
        gold, jax.nn.softplus(wrong - by_label), 0
    )
    return jnp.where(allowed, losses, 0).sum(-1)


def span_model_loss(
    model: SCM,
    s: PerToken,
    h: PerToken,
    batch: Batch,
    gold: GoldRows,
    vocabulary: Vocabulary,
    train: TrainConfig,
    noise: Noise,
    unannotated: Collection[str] = (),
) -> Float[Array, ""]:
    """Returns the sum of the losses over a batch. The spans' labels follow Eq. 2, as a tagger's tags do."""
    assert model.spans is not None
    tree, start, end = tree_of(batch), gold[..., rows.START], gold[..., rows.END]
    is_span = (end > 0) & (gold[..., rows.SECOND_END] == 0)
    proposed = model.spans.propose(h, tree)
    starts = jax.nn.one_hot(start, proposed.shape[1]) * is_span[..., None]
    widths = jax.nn.one_hot(end - start - 1, proposed.shape[2])
    is_gold, is_inner = starts.mT @ widths > 0, starts.mT @ (widths * _within_another(gold, is_span)[..., None]) > 0
    weights = jnp.where(is_inner, INNER_WEIGHT if model.links is None else 1.0, 1.0)
    loss = _sum_where(model.spans.exists(tree), weights * optax.sigmoid_binary_cross_entropy(proposed, is_gold))

    spans = Placed.of(model.spans.best(proposed + _ALWAYS * is_gold, tree), tree)
    outcome = span_outcome(
        model, h, proposed, spans, span_context(model, s, proposed, spans, batch, noise), batch, noise
    )
    types = _labels(_matches(spans, gold, rows.START) & is_span[:, None], gold[..., rows.LABEL], len(vocabulary.labels))
    sure = is_sure(types, gold, vocabulary.labels, unannotated)
    terms = [(train.joint_weight, outcome.y), *((train.branch_weight, each) for each in outcome.branches.values())]
    for weight, logits in terms:
        if weight:
            losses = model.spans.of_kept(weights, spans.bounds) * label_set_loss(logits, types, sure, train.smoothing)
            loss += weight * _sum_where(spans.real, losses)
    if model.links is not None:
        loss += _link_loss(model, h, batch, spans, outcome, types, gold, vocabulary, train, noise, unannotated)
    return loss


def _link_loss(
    model: SCM,
    h: PerToken,
    batch: Batch,
    spans: Placed,
    outcome: SpanOutcome,
    types: Bool[Array, "batch spans types"],
    gold: GoldRows,
    vocabulary: Vocabulary,
    train: TrainConfig,
    noise: Noise,
    unannotated: Collection[str],
) -> Float[Array, ""]:
    assert model.links is not None and vocabulary.links is not None
    tree, signatures, sentence = tree_of(batch), Signatures.of(vocabulary.links), jnp.arange(len(gold))[:, None]
    firsts, seconds = _matches(spans, gold, rows.START), _matches(spans, gold, rows.SECOND_START)
    is_gold = firsts.astype(jnp.float32) @ seconds.astype(jnp.float32).mT > 0
    # A link is learnt given that its spans are right. An event's argument is the exception: the link has to find it.
    proposed, is_first = model.links.propose(outcome.x, spans), types[..., np.unique(signatures.first)].any(-1)
    is_second = types.any(-1) | bool(vocabulary.links.argument_types)
    taught = model.links.exists(spans) & is_first[:, :, None] & is_second[:, None]
    loss = _sum_where(taught, optax.sigmoid_binary_cross_entropy(proposed, is_gold))

    priority = pair_priority(proposed, outcome, signatures) + _ALWAYS * is_gold
    pairs = model.links.best(jnp.where(taught, priority, -jnp.inf), spans, tree)
    logits = model.links(h, outcome.x, spans, proposed, pairs, tree, noise)
    matches = firsts[sentence, pairs[..., 0]] & seconds[sentence, pairs[..., 1]]
    labels = _labels(matches, gold[..., rows.LABEL] - len(vocabulary.labels), len(vocabulary.links.labels))
    # Labels that the types rule out are never predicted, so they are not taught. A wrong span may have any type.
    possible = jnp.where(types | ~types.any(-1, keepdims=True), 0, -jnp.inf)
    allowed = signatures.allowed(signatures.fit(possible, pairs))
    allowed &= is_sure(labels, gold, vocabulary.links.labels, unannotated)
    return loss + _sum_where(pairs[..., 0] != NO_PAIR, label_set_loss(logits, labels, allowed, train.smoothing))


def _within_another(gold: GoldRows, is_span: Bool[Array, "batch rows"]) -> Bool[Array, "batch rows"]:
    own, other = gold[:, :, None, : rows.LABEL], gold[:, None, :, : rows.LABEL]
    return (holds(other, own) & ~holds(own, other) & is_span[:, None]).any(-1)


def _matches(spans: Placed, gold: GoldRows, column: int) -> Bool[Array, "batch spans rows"]:
    """Marks the gold rows that have each span's range from `column` on."""
    return (spans.bounds[:, :, None] == gold[:, None, :, column : column + 2]).all(-1) & spans.real[..., None]


def _labels(matches: Bool[Array, "batch candidates rows"], labels: Int[Array, "batch rows"], count: int) -> Array:
    return matches.astype(jnp.float32) @ jax.nn.one_hot(labels, count) > 0


def _sum_where(kept: Array, losses: Array) -> Float[Array, ""]:
    return jnp.where(kept, losses, 0).sum()
