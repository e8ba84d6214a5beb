"""The training loss."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def cross_entropy(
    logits: Float[Array, "batch length tags"], tags: Int[Array, "batch length"]
) -> Float[Array, "batch length"]:
    """-log softmax(logits)[tag]."""
    is_gold = tags[..., None] == jnp.arange(logits.shape[-1])
    return jax.nn.logsumexp(logits, axis=-1) - jnp.where(is_gold, logits, 0).sum(-1)


def scm_loss(
    y: Float[Array, "batch length tags"],
    branches: Mapping[str, Float[Array, "batch length tags"]],
    tags: Int[Array, "batch length"],
    branch_weight: float,
) -> Float[Array, "batch length"]:
    """Eq. 2: L = L_Y + sum_i L_iY, for each token. The paper's `branch_weight` is 1."""
    loss = cross_entropy(y, tags)
    for logits in branches.values() if branch_weight else ():
        loss += branch_weight * cross_entropy(logits, tags)
    return loss
