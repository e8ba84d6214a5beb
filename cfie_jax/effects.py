"""The papers' equations, and the table of rules that are made from them.

A rule is a pure function from logits to scores, on NumPy or JAX arrays, so one forward pass serves every rule and every
value of its parameters. The last axis holds the tags. Tag 0 is O: no span, or no relation.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)


class Logits(NamedTuple):
    """The model's outputs for each token or pair. A field is None where it was not asked for."""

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


COUNTERFACTUAL = frozenset({"y_star", "x_star", "y_without"})
"""The fields of Logits that need a pass over a masked sentence."""


def total_direct_effect(y: Array, y_star: Array) -> Array:
    """The total direct effect, Eq. 7 of the CFIE paper: Y_x - Y_x*.

    Args:
        y: The factual logits, [..., tags].
        y_star: The logits with the counterfactual X*, [..., tags].

    Returns:
        The scores, [..., tags].

    Example:
        >>> total_direct_effect(np.array([2.0, 1.0]), np.array([1.5, -1.0]))
        array([0.5, 2. ])
    """
    return y - y_star


def cfie_effect(y: Array, y_star: Array, x_star: Array, alpha: float) -> Array:
    """CFIE's debiased scores, Eq. 8 of the paper: Y_x - Y_x* + alpha W_XY x*.

    Under sum fusion the other heads cancel, which leaves W_XY x + (alpha - 1) W_XY x*.

    Args:
        y: The factual logits, [..., tags].
        y_star: The logits with the counterfactual X*, [..., tags].
        x_star: The X head's logits for X*, [..., tags].
        alpha: The weight of `x_star`.

    Returns:
        The scores, [..., tags].

    Example:
        >>> cfie_effect(np.array([2.0, 1.0]), np.array([1.5, -1.0]), np.array([1.0, -0.5]), alpha=2.0)
        array([2.5, 1. ])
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
    """A rule of `RULES`, with values for its parameters. Call it on logits to get their scores."""

    name: str
    alpha: float = 1.0
    s_share: float = 0.5
    tau: float = 0.0
    offset: float = 0.0
    link_tau: float = 0.0
    link_offset: float = 0.0
    """These two replace `tau` and `offset` for the links of the tasks `joint` and `events`."""

    def __call__(self, logits: Logits, log_prior: Any) -> Any:
        scores = self.for_label_sets(logits, log_prior)
        scores = against_the_rest(scores) if RULES[self.name].doubts else scores
        return offset_outside(scores, self.offset) if self.offset else scores

    def for_label_sets(self, logits: Logits, log_prior: Any) -> Any:
        """The scores before the offset, for the span model, where each label competes with O alone."""
        return RULES[self.name].score(logits, self, log_prior)

    def values(self) -> dict[str, float]:
        """The values of the parameters that this rule has, with those for links that are not 0."""
        of_links = [name for name in ("link_tau", "link_offset") if getattr(self, name)]
        return {name: getattr(self, name) for name in (*RULES[self.name].parameters, *of_links)}


@dataclass(frozen=True)
class RuleDefinition:
    """A row of `RULES`. The config's choices and checks, tuning, decoding and the docs are derived from these rows."""

    formula: str
    reads: tuple[str, ...]
    """The fields of Logits that `score` reads."""
    parameters: tuple[str, ...]
    """The fields of Rule that are tuned."""
    score: Callable[[Logits, Rule, Any], Any]
    """From the logits, the parameters and each tag's log prior to the scores, before the offset is added."""
    tasks: tuple[str, ...] = ("ner", "ed", "re", "joint", "events")
    variants: Mapping[str, str] = field(default_factory=dict)
    """By task, the variant that selects this rule, where its name is not the rule's."""
    doubts: bool = False
    """Whether `against_the_rest` follows, where labels exclude each other."""

    @property
    def needs_counterfactual(self) -> bool:
        return not COUNTERFACTUAL.isdisjoint(self.reads)


RULES = {
    "plain": RuleDefinition("Y", ("y",), (), lambda z, rule, prior: z.y),
    "offset_only": RuleDefinition("Y", ("y",), ("offset",), lambda z, rule, prior: z.y),
    "x_only": RuleDefinition("W x", ("x",), ("offset",), lambda z, rule, prior: z.x),
    "x_and_s": RuleDefinition(
        "(1 - s_share) W x + s_share W s - tau log prior",
        ("x", "s"),
        ("s_share", "tau", "offset"),
        lambda z, rule, prior: logit_adjusted(blend(z.x, z.s, rule.s_share), prior, rule.tau),
    ),
    "tail": RuleDefinition(
        "(1 - s_share) W x + s_share W s + tau log(1 + m / 2n)",
        ("x", "s"),
        ("s_share", "tau", "offset"),
        lambda z, rule, prior: tail_adjusted(blend(z.x, z.s, rule.s_share), prior, rule.tau),
        doubts=True,
    ),
    "logit_adjusted": RuleDefinition(
        "Y - tau log prior", ("y",), ("tau", "offset"), lambda z, rule, prior: logit_adjusted(z.y, prior, rule.tau)
    ),
    "tde_zero": RuleDefinition(
        "Y - Y(X = 0)",
        ("y", "y_zero"),
        ("offset",),
        lambda z, rule, prior: total_direct_effect(z.y, z.y_zero),
        variants=dict.fromkeys(("ner", "ed", "re", "joint", "events"), "tde"),
    ),
    "released": RuleDefinition(
        "Y + Y(S = 0, POS = 0, NER = 0), as in the authors' code for relations",
        ("y", "y_alone"),
        ("offset",),
        lambda z, rule, prior: z.y + z.y_alone,
        tasks=("re",),
    ),
    "tde": RuleDefinition(
        "Y - Y* (Eq. 7)",
        ("y", "y_star"),
        ("offset",),
        lambda z, rule, prior: total_direct_effect(z.y, z.y_star),
        variants={"re": "cfie"},
    ),
    "cfie": RuleDefinition(
        "Y - Y* + alpha W x* (Eq. 8)",
        ("y", "y_star", "x_star"),
        ("alpha", "offset"),
        lambda z, rule, prior: cfie_effect(z.y, z.y_star, z.x_star, rule.alpha),
    ),
}
"""Every rule, from the simplest to the costliest. A tie on dev goes to the earlier one."""


def names_of(rules: Iterable[Rule]) -> tuple[str, ...]:
    """The distinct names of these rules, in the order of RULES."""
    return tuple(sorted({rule.name for rule in rules}, key=list(RULES).index))


def logits_read_by(rules: Iterable[Rule]) -> set[str]:
    """The fields of Logits that a forward pass must compute for these rules."""
    return {name for rule in rules for name in RULES[rule.name].reads}


def rule_title(name: str, task: str) -> str:
    """A rule's name for a table, with the variant that selects it where that is called otherwise."""
    variant = RULES[name].variants.get(task) if name in RULES else None
    return f"{name} (variant {variant})" if variant else name
