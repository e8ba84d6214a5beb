"""The decoding step: one rule's scores for a batch, decoded under all its offsets and counted against the gold."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.effects import Logits, Rule
from cfie_jax.inference.decoding.viterbi import Path, best_paths, confidences

NO_GOLD = -1


class RuleFamily(NamedTuple):
    """Rules that differ only in their offset, as arrays, so that one program serves every rule and every value."""

    rule: Any
    """The rule's index in the step's `names`."""
    values: Any
    """[3]: alpha, s_share and tau."""
    offsets: Any
    """[offsets]"""
    confident: Any
    """Whether to compute confidences. Those of every offset's spans are taken at the first offset."""


class Decoded(NamedTuple):
    tags: tuple[Any, ...]
    """For each offset, [batch, length] BIO tags, whatever the model's scheme: 0, 1 + 2 label or 2 + 2 label."""
    confidences: tuple[Any, ...]
    """For each offset, [batch, length]."""
    totals: Any
    """[1, offsets, 3, labels]: running counts of correct spans, predicted spans, and spans with gold boundaries."""


def decode(
    names: Sequence[str],
    tags: TagSet,
    unroll: int,
    family: RuleFamily,
    log_prior: Float[Array, " tags"],
    logits: Logits,
    lengths: Int[Array, " batch"],
    gold: Int[Array, "batch length depth"],
    totals: Int[Array, "1 offsets 3 labels"],
) -> Decoded:
    """Decodes one shard under each of the family's offsets, and adds its counts to `totals`.

    `gold` lists the spans that end at each token, as label * length + first token, padded with NO_GOLD.
    """
    rules = [partial(rule_scores, name) for name in names]
    scores = jax.lax.switch(family.rule, rules, family.values, logits, log_prior)
    paths, bio, confident = best_tags(scores, lengths, family.offsets, family.offsets[0], tags, unroll)
    return Decoded(
        tags=jnp.unstack(bio),
        confidences=jnp.unstack(jax.lax.cond(family.confident, confident, lambda: jnp.zeros(bio.shape))),
        totals=totals + jax.vmap(partial(_counts, gold, len(tags.labels)))(paths) if gold.size else totals,
    )


def best_tags(
    scores: Float[Array, "batch length tags"],
    lengths: Int[Array, " batch"],
    offsets: Float[Array, " offsets"],
    own_offset: Float[Array, ""],
    tags: TagSet,
    unroll: int,
) -> tuple[Path, Int[Array, "offsets batch length"], Callable[[], Array]]:
    """Returns each offset's best path, its BIO tags, and a function that gives their confidences at `own_offset`."""
    if tags.scheme == "closed":
        scores = scores.at[..., 0].set(-jnp.inf)
    paths = best_paths(scores, lengths, offsets, tags, unroll)

    def every_confidence() -> Array:
        return jax.vmap(partial(confidences, scores.at[..., 0].add(own_offset), tags=tags))(paths)

    inside = jnp.arange(scores.shape[1]) > paths.first
    bio = jnp.where(paths.label < 0, 0, 1 + 2 * paths.label + inside)
    return paths, bio.astype(jnp.uint16 if len(tags.labels) < 1 << 15 else jnp.uint32), every_confidence


def rule_scores(name: str, values: Any, logits: Logits, log_prior: Array) -> Array:
    """Returns a rule's scores before its offset. `values` begin with alpha, s_share and tau."""
    return Rule(name, alpha=values[0], s_share=values[1], tau=values[2])(logits, log_prior)


def _counts(gold: Array, labels: int, path: Path) -> Int[Array, "3 labels"]:
    """Counts each label's predicted spans: the correct ones, all of them, and those with a gold span's boundaries."""
    length = gold.shape[1]
    correct = (gold == (path.label * length + path.first)[..., None]).any(-1)
    same_bounds = ((gold != NO_GOLD) & (gold % length == path.first[..., None])).any(-1)
    label = jnp.where((path.label >= 0) & (path.last == jnp.arange(length)), path.label, labels)
    by_match = jnp.zeros((labels, 3), jnp.int32).at[label, correct + same_bounds.astype(jnp.int32)].add(1, mode="drop")
    return jnp.stack([by_match[:, 2], by_match.sum(1), by_match[:, 1:].sum(1)])
