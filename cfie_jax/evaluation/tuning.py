"""The candidate rules of a config, and the choice among them on dev."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import NormalDist

import numpy as np

from cfie_jax.config.rules import rule_names
from cfie_jax.config.schema import Config, RulesConfig
from cfie_jax.effects import RULES, Rule
from cfie_jax.evaluation.decoding import Spans
from cfie_jax.evaluation.scores import Scorer

DRAWS = 400
FEWEST_IMPROVED = 8
"""A candidate must do better on this many dev sentences. On fewer, the bootstrap cannot tell its gain from luck."""


def candidates(name: str, config: RulesConfig) -> list[Rule]:
    """Returns a rule's grid of values. Those nearest the defaults come first, and so win a tie."""
    untuned = {"alpha": config.alpha, "s_share": 0.5, "tau": 0.0, "offset": 0.0}
    listed = {
        "alpha": (config.alpha, *config.alphas),
        "s_share": config.s_shares,
        "tau": config.taus,
        "offset": config.offsets,
    }
    grids = [_nearest_first(listed[parameter], untuned[parameter]) for parameter in RULES[name].parameters]
    return [
        Rule(name, **dict(zip(RULES[name].parameters, values, strict=True))) for values in itertools.product(*grids)
    ]


def every_candidate(config: Config) -> list[Rule]:
    return [rule for name in rule_names(config) for rule in candidates(name, config.rules)]


def _nearest_first(values: Sequence[float], centre: float) -> list[float]:
    return sorted(set(values) or {centre}, key=lambda value: (abs(value - centre), value))


def families(rules: Iterable[Rule]) -> dict[Rule, list[Rule]]:
    """Groups the rules that differ only in their offset, and so can share their scores. The keys have no offset."""
    groups = defaultdict(list)
    for rule in dict.fromkeys(rules):
        groups[dataclasses.replace(rule, offset=0.0)].append(rule)
    return groups


def choose(
    values: Mapping[Rule, float],
    spans: Callable[[Rule], Spans],
    scorer: Scorer,
    config: RulesConfig,
    usual: str = "x_only",
) -> tuple[dict[str, Rule], str]:
    """Returns each rule with its tuned values, and the name of the rule for `auto`. `values` are the dev scores.

    The best on dev replaces the default only if its gain is significant at `config.confidence`, by a paired bootstrap
    and with Bonferroni's correction for the number that were tried.
    The default values are a rule's first ones, and the default rule is `usual`, or else the first.
    """
    spans = functools.cache(spans)
    resampled = functools.cache(lambda rule: scorer.resampled(spans(rule), DRAWS)[config.metric])

    def best_of(rules: Sequence[Rule], default: Rule) -> Rule:
        best = max([default, *rules], key=values.__getitem__)
        if best is default or not config.confidence:
            return best
        if scorer.improved_sentences(spans(best), spans(default)) < FEWEST_IMPROVED:
            return default
        z = NormalDist().inv_cdf(1 - (1 - config.confidence) / len(rules))
        return best if values[best] - values[default] >= z * np.std(resampled(best) - resampled(default)) else default

    grids: dict[str, list[Rule]] = defaultdict(list)
    for rule in values:
        grids[rule.name].append(rule)
    tuned = {name: best_of(grid, grid[0]) for name, grid in grids.items()}
    rules = list(tuned.values())
    return tuned, best_of(rules, tuned.get(usual, rules[0])).name


def choose_offset(
    rule: Rule, values: Mapping[Rule, float], spans: Callable[[Rule], Spans], scorer: Scorer, config: RulesConfig
) -> Rule:
    """Returns the offset whose gain over the rule's has the highest lower bound, or the rule if none is above 0.

    `values` are the scores of the rule at each offset. An offset can only go up or down, so the bound at
    `config.confidence` is corrected for two tries.
    """
    z, usual = NormalDist().inv_cdf((1 + config.confidence) / 2), spans(rule)
    drawn, bounds = scorer.resampled(usual, DRAWS)[config.metric], {rule: 0.0}
    for other in (other for other in values if values[other] > values[rule]):
        if scorer.improved_sentences(found := spans(other), usual) >= FEWEST_IMPROVED:
            spread = float(np.std(scorer.resampled(found, DRAWS)[config.metric] - drawn))
            bounds[other] = values[other] - values[rule] - z * spread
    return max(bounds, key=bounds.__getitem__)
