"""Training on records that were annotated before some labels existed. They must not count against those labels."""

from collections.abc import Collection, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cfie_jax.batching import rows
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.vocabulary import TagSet

UNSURE = -1
"""The gold tag of a unit that is O, or has one of the unannotated labels."""
_FAR_BELOW = 20.0


def marked(gold: np.ndarray, corpus: Sentences, partial: Bool[np.ndarray, " sentences"]) -> np.ndarray:
    """Returns a training set's gold, with UNSURE for each O of the `partial` sentences.

    For the span model, such a sentence gets a further row, which is empty but for that label.
    """
    if gold.ndim > 1:
        gold = np.pad(gold, ((0, 0), (0, 1), (0, 0)))
        gold[partial, -1, rows.LABEL] = UNSURE
        return gold
    by_unit = np.repeat(partial, corpus.lengths) if corpus.arguments is None else partial
    return np.where(by_unit & (gold == 0), UNSURE, gold)


def is_sure(
    given: Bool[Array, "batch candidates labels"],
    gold: Int[Array, "batch rows columns"],
    labels: Sequence[str],
    unannotated: Collection[str],
) -> Bool[Array, "batch candidates labels"] | bool:
    """Marks the span model's targets that are known. A candidate without a label may have an unannotated one."""
    if not unannotated:
        return True
    unsure = (gold[:, -1:, rows.LABEL] == UNSURE) & ~given.any(-1)
    return ~(unsure[..., None] & np.array([label in unannotated for label in labels]))


def merged_into_outside(
    logits: Float[Array, "... tags"], unsure: Bool[Array, "..."], tags: TagSet, unannotated: Collection[str]
) -> Float[Array, "... tags"]:
    """Gives O the probability of the unannotated labels too, so that an `unsure` unit's loss is -log p(O or those)."""
    theirs = np.append(False, np.repeat([label in unannotated for label in tags.labels], tags.width))
    merged = theirs | (np.arange(tags.size) == 0)
    either = jax.nn.logsumexp(logits, axis=-1, keepdims=True, where=merged)
    return jnp.where(unsure[..., None] & merged, either - _FAR_BELOW * theirs, logits)
