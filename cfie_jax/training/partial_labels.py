"""Training on records that were annotated before some labels existed. They must not count against those labels."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.vocabulary import TagSet

UNSURE = -1
"""The gold tag of a unit that is O, or has one of the unannotated labels."""
_FAR_BELOW = 20.0


def marked(gold: np.ndarray, corpus: Sentences, partial: Bool[np.ndarray, " sentences"]) -> np.ndarray:
    """Returns a training set's gold, with UNSURE for each O of the `partial` sentences."""
    if gold.ndim > 1:
        return gold
    by_unit = np.repeat(partial, corpus.lengths) if corpus.arguments is None else partial
    return np.where(by_unit & (gold == 0), UNSURE, gold)


def merged_into_outside(
    logits: Float[Array, "... tags"], unsure: Bool[Array, "..."], tags: TagSet, unannotated: Collection[str]
) -> Float[Array, "... tags"]:
    """Gives O the probability of the unannotated labels too, so that an `unsure` unit's loss is -log p(O or those)."""
    theirs = np.append(False, np.repeat([label in unannotated for label in tags.labels], tags.width))
    merged = theirs | (np.arange(tags.size) == 0)
    either = jax.nn.logsumexp(logits, axis=-1, keepdims=True, where=merged)
    return jnp.where(unsure[..., None] & merged, either - _FAR_BELOW * theirs, logits)
