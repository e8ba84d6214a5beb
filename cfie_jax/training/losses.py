"""The training loss."""

from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cfie_jax.config import TrainConfig

TokenLoss = Callable[[Array, Array], Array]
"""From logits and gold tags to each token's loss."""


def cross_entropy(logits: Float[Array, "... tags"], tags: Int[Array, "..."]) -> Float[Array, "..."]:
    """-log softmax(logits)[tag]."""
    is_gold = tags[..., None] == jnp.arange(logits.shape[-1])
    return jax.nn.logsumexp(logits, axis=-1) - jnp.where(is_gold, logits, 0).sum(-1)


def focal(logits: Float[Array, "... tags"], tags: Int[Array, "..."], gamma: float) -> Float[Array, "..."]:
    """-(1 - p)^gamma log p, where p is the gold tag's probability (Lin et al., 2017)."""
    loss = cross_entropy(logits, tags)
    return jnp.maximum(-jnp.expm1(-loss), 1e-12) ** gamma * loss


def balanced_softmax(
    logits: Float[Array, "... tags"], tags: Int[Array, "..."], log_prior: Float[np.ndarray, " tags"]
) -> Float[Array, "..."]:
    """The cross-entropy of logits + log(prior), so that the logits themselves need not learn the prior."""
    return cross_entropy(logits + log_prior, tags)


def token_loss(train: TrainConfig, log_prior: np.ndarray) -> TokenLoss:
    if train.loss == "focal":
        return partial(focal, gamma=train.focal_gamma)
    return partial(balanced_softmax, log_prior=log_prior) if train.loss == "balanced_softmax" else cross_entropy


def scm_loss(
    y: Float[Array, "batch length tags"],
    branches: Mapping[str, Float[Array, "batch length tags"]],
    tags: Int[Array, "batch length"],
    branch_weight: float,
    each: TokenLoss,
) -> Float[Array, "batch length"]:
    """Eq. 2: L = L_Y + sum_i L_iY, for each token. The paper's `branch_weight` is 1."""
    loss = each(y, tags)
    for logits in branches.values() if branch_weight else ():
        loss += branch_weight * each(logits, tags)
    return loss
