"""The span model's decoding step: under one rule, each candidate's best labels and their margins over tag 0.

It runs on the devices. Offsets are then only thresholds on the margins, which the host applies to what is left.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching.structure import Links, SpanShapes
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.effects import Logits, Rule
from cfie_jax.model.geometry import SpanBounds, holds, overlap
from cfie_jax.model.links import NO_PAIR, Pairs, Signatures, margins


class Ranked(NamedTuple):
    """[batch, candidates, best labels]. The margin of a label that is never to be predicted is -inf."""

    labels: Any
    margins: Any
    types: Any = None
    """For links, [..., 2]: the labels of the two spans."""
    type_margins: Any = None
    """Their margins. That of a type which only arguments have is inf, since the link alone decides on it."""


def rank(
    names: Sequence[str],
    vocabulary: Vocabulary,
    rule: Int[Array, ""],
    values: Any,
    logits: tuple[Logits, Logits | None],
    spans: SpanBounds,
    pairs: Pairs | None,
) -> tuple[Ranked, Ranked | None]:
    """Ranks one shard's candidates under the rule `names[rule]`. `values` are alpha, s_share, tau and link_tau."""
    assert vocabulary.shapes is not None

    def margins_of(known: Vocabulary, of_kind: Logits | None, tau: Any) -> Array:
        def under(name: str, given: Any) -> Array:
            prior = jnp.asarray(known.log_prior(known.tags("bio")))
            return margins(Rule(name, values[0], values[1], tau).for_label_sets(given, prior))

        return jax.lax.switch(rule, [partial(under, name) for name in names], of_kind)

    by_type = jnp.where(spans[..., 1:] > 0, margins_of(vocabulary, logits[0], values[2]), -jnp.inf)
    best, labels = _best_labels(by_type[..., : vocabulary.standalone_labels], vocabulary.shapes.most_labels)
    best = jnp.where(_unbeaten(best[..., 0], _clashing(spans, vocabulary.shapes))[..., None], best, -jnp.inf)
    if pairs is None:
        return Ranked(labels, best), None
    by_label = margins_of(vocabulary.of_links(), logits[1], values[3])
    return Ranked(labels, best), _rank_links(
        vocabulary, by_label, _held(by_type, labels, best, vocabulary), spans, pairs
    )


def _best_labels(by_label: Array, count: int) -> tuple[Array, Array]:
    """Returns the best margins and their labels. A further label must be probable, however low the rule's offset."""
    best, labels = jax.lax.top_k(by_label, count)
    return jnp.where((jnp.arange(count) == 0) | (best > 0), best, -jnp.inf), labels


def _held(by_type: Array, labels: Array, best: Array, vocabulary: Vocabulary) -> Float[Array, "batch spans types"]:
    """Returns the margins of the types under which a span may be linked, and -inf for the others.

    Those are its best label, any other that it probably has, and its best type among those of arguments.
    """
    types, count = jnp.arange(by_type.shape[-1]), vocabulary.standalone_labels
    held = ((labels[..., None] == types) & (best > -jnp.inf)[..., None]).any(-2)
    if count < len(types):
        held |= types == count + by_type[..., count:].argmax(-1, keepdims=True)
    return jnp.where(held, by_type, -jnp.inf)


def _rank_links(vocabulary: Vocabulary, by_label: Array, held: Array, spans: SpanBounds, pairs: Pairs) -> Ranked:
    """Gives each pair its best labels among those that its spans' types had in training."""
    assert vocabulary.links is not None
    signatures, sentence = Signatures.of(vocabulary.links), jnp.arange(len(pairs))[:, None, None]
    fit = signatures.fit(jax.nn.log_sigmoid(held), pairs)
    allowed = signatures.allowed(fit) & (pairs[..., :1] != NO_PAIR)
    best, labels = _best_labels(jnp.where(allowed, by_label, -jnp.inf), vocabulary.links.most_labels)
    kind = jnp.where(jnp.asarray(signatures.labels.T)[labels], fit[:, :, None], -jnp.inf).argmax(-1)
    types = jnp.stack([jnp.asarray(signatures.first)[kind], jnp.asarray(signatures.second)[kind]], axis=-1)
    type_margins = held[sentence[..., None], pairs[:, :, None], types]
    type_margins = jnp.where(types < vocabulary.standalone_labels, type_margins, jnp.inf)
    best = _without_near_copies(best, labels, type_margins, spans[sentence, pairs], vocabulary.links)
    ranked = Ranked(labels, best, types, type_margins)
    of_first = held[sentence[..., 0], pairs[..., 0]]
    return _under_each_label(ranked, of_first, signatures, vocabulary) if vocabulary.links.shared else ranked


def _without_near_copies(best: Array, labels: Array, type_margins: Array, ends: Array, links: Links) -> Array:
    """Drops a link that overlaps a stronger one at both ends, and has its label or may have only one.

    Where training had such links, one that is probable by itself stays.
    """
    ends, flat = jnp.repeat(ends, labels.shape[-1], axis=1), labels.reshape(len(labels), -1)
    are_rivals = (flat[:, :, None] == flat[:, None]) | (links.most_labels == 1)
    clashing = overlap(ends[:, :, None], ends[:, None]).all(-1) & are_rivals
    strength = jax.nn.log_sigmoid(best) + jax.nn.log_sigmoid(type_margins).sum(-1)
    stays = _unbeaten(strength.reshape(flat.shape), clashing).reshape(best.shape)
    return jnp.where(stays | (links.overlap & (strength > jnp.log(0.5))), best, -jnp.inf)


def _under_each_label(
    ranked: Ranked, of_first: Float[Array, "batch pairs types"], signatures: Signatures, vocabulary: Vocabulary
) -> Ranked:
    """Repeats each link under every other label that its first span probably has, and that the link may start from."""
    assert vocabulary.shapes is not None
    copies, (chosen, second) = [ranked], jnp.unstack(ranked.types, axis=-1)
    fits = jnp.asarray(signatures.labels.T)[ranked.labels] & (second[..., None] == signatures.second)
    best = jax.lax.top_k(of_first[..., : vocabulary.standalone_labels], vocabulary.shapes.most_labels)
    for margin, label in zip(*(jnp.split(each, each.shape[-1], axis=-1) for each in best), strict=True):
        allowed = (margin > 0) & (label != chosen) & (fits & (label[..., None] == signatures.first)).any(-1)
        types, type_margins = ranked.types.at[..., 0].set(label), ranked.type_margins.at[..., 0].set(margin)
        copies.append(Ranked(ranked.labels, jnp.where(allowed, ranked.margins, -jnp.inf), types, type_margins))
    return Ranked(*(jnp.concatenate(parts, axis=2) for parts in zip(*copies, strict=True)))


def _clashing(spans: SpanBounds, shapes: SpanShapes) -> Bool[Array, "batch spans spans"]:
    """Marks the spans that overlap in a way that no two training spans did."""
    one, other = spans[:, :, None], spans[:, None]
    return overlap(one, other) & jnp.where(holds(one, other) | holds(other, one), not shapes.nest, not shapes.cross)


def _unbeaten(strength: Float[Array, "batch n"], clashing: Bool[Array, "batch n n"]) -> Bool[Array, "batch n"]:
    """Drops each candidate that clashes with a stronger one which stays. An odd number of rounds leaves no clash."""
    own, rival, order = strength[:, :, None], strength[:, None], jnp.arange(strength.shape[1])
    beaten_by = clashing & ((rival > own) | ((rival == own) & (order < order[:, None])))
    stays = jnp.ones(strength.shape, bool)
    for _ in range(3):
        stays = ~(beaten_by & stays[:, None]).any(-1)
    return stays
