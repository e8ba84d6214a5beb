"""The rules: pure functions from logits to scores, on NumPy or JAX arrays.

One forward pass serves every rule and every value of its parameters. The last axis holds the tags, and
tag 0 is O.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)


class Logits(NamedTuple):
    """What the model says of each token. A field is None where it was not asked for."""

    y: Any = None
    """Y_x: all heads, fused."""
    x: Any = None
    """W_XY x: the X head alone."""
    s: Any = None
    """W_SY s: the S head alone."""
    y_zero: Any = None
    """Y under do(X = 0)."""
    y_star: Any = None
    """Y_x*: Y under do(X = x*), where x* comes from the masked sentence (Eq. 6)."""
    x_star: Any = None
    """W_XY x*."""
    features: Any = None
    """X itself, for a second stage that trains the last layer again."""
    y_alone: Any = None
    """Y under do(S = 0, Z = 0)."""
    y_without: Any = None
    """A relation's Y with each of the factors in `causal.factors` masked, side by side."""


READS = {
    "plain": ("y",),
    "offset_only": ("y",),
    "x_only": ("x",),
    "x_and_s": ("x", "s"),
    "tail": ("x", "s"),
    "logit_adjusted": ("y",),
    "tde_zero": ("y", "y_zero"),
    "released": ("y", "y_alone"),
    "tde": ("y", "y_star"),
    "cfie": ("y", "y_star", "x_star"),
}
"""The logits that each rule reads, from the simplest rule to the costliest."""

PARAMETERS = {
    "plain": (),
    "offset_only": ("offset",),
    "x_only": ("offset",),
    "x_and_s": ("s_share", "tau", "offset"),
    "tail": ("s_share", "tau", "offset"),
    "logit_adjusted": ("tau", "offset"),
    "tde_zero": ("offset",),
    "released": ("offset",),
    "tde": ("offset",),
    "cfie": ("alpha", "offset"),
}
"""What is tuned on dev. `plain` is the model as it was trained."""

COUNTERFACTUAL = frozenset({"y_star", "x_star", "y_without"})


def total_direct_effect(y: Array, y_star: Array) -> Array:
    """Eq. 7: TDE = Y_x - Y_x*."""
    return y - y_star


def cfie_effect(y: Array, y_star: Array, x_star: Array, alpha: float) -> Array:
    """Eq. 8: Effect = Y_x - Y_x* + alpha W_XY x*.

    Under sum fusion the other heads cancel, which leaves W_XY x + (alpha - 1) W_XY x*.
    """
    return total_direct_effect(y, y_star) + alpha * x_star


def blend(x: Array, s: Array, s_share: float) -> Array:
    """(1 - share) W_XY x + share W_SY s: the two heads that see the word, without POS and NER."""
    return x * (1 - s_share) + s * s_share


def logit_adjusted(y: Array, log_prior: Any, tau: float) -> Array:
    """Y_x - tau log(prior)."""
    return y - tau * log_prior


def tail_adjusted(y: Array, log_prior: Any, tau: float) -> Array:
    """Y + tau log(1 + m / 2n), where n is the label's count and m the median label's.

    It is logit adjustment for the rare labels, and leaves the common ones as they were among themselves.
    """
    xp = log_prior.__array_namespace__()
    prior = xp.exp(log_prior[1:])
    return y + tau * xp.pad(xp.log1p(xp.median(prior) / (2 * prior)), (1, 0))


def against_the_rest(scores: Array) -> Array:
    """Gives O the weight of all tags but the best label's, since a span with the wrong label is worse than none."""
    xp, positions = scores.__array_namespace__(), np.arange(scores.shape[-1])
    rest = xp.where(positions == 1 + scores[..., 1:].argmax(-1, keepdims=True), -np.inf, scores)
    top = rest.max(-1, keepdims=True)
    return xp.where(positions == 0, top + xp.log(xp.exp(rest - top).sum(-1, keepdims=True)), scores)


def offset_outside(scores: Array, offset: float) -> Array:
    """Adds `offset` to the score of O: above 0 it trades recall for precision."""
    return scores + np.float32(offset) * (np.arange(scores.shape[-1]) == 0)


@dataclass(frozen=True)
class Rule:
    """A rule and the values of its parameters."""

    name: str
    alpha: float = 1.0
    s_share: float = 0.5
    tau: float = 0.0
    offset: float = 0.0

    def __call__(self, logits: Logits, log_prior: Any) -> Any:
        match self.name:
            case "plain" | "offset_only":
                scores = logits.y
            case "x_only":
                scores = logits.x
            case "x_and_s":
                scores = logit_adjusted(blend(logits.x, logits.s, self.s_share), log_prior, self.tau)
            case "tail":
                scores = against_the_rest(tail_adjusted(blend(logits.x, logits.s, self.s_share), log_prior, self.tau))
            case "logit_adjusted":
                scores = logit_adjusted(logits.y, log_prior, self.tau)
            case "tde_zero":
                scores = total_direct_effect(logits.y, logits.y_zero)
            case "released":
                scores = logits.y + logits.y_alone
            case "tde":
                scores = total_direct_effect(logits.y, logits.y_star)
            case "cfie":
                scores = cfie_effect(logits.y, logits.y_star, logits.x_star, self.alpha)
            case _:
                raise ValueError(f"unknown rule {self.name!r}")
        return offset_outside(scores, self.offset) if self.offset else scores

    def values(self) -> dict[str, float]:
        """The parameters that this rule has."""
        return {name: getattr(self, name) for name in PARAMETERS[self.name]}
