"""The candidate rules of a config, and the choice among them."""

import dataclasses
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from statistics import NormalDist

import numpy as np

from cfie_jax.batching.rows import Spans
from cfie_jax.config.rules import rule_names
from cfie_jax.config.schema import Config, RulesConfig
from cfie_jax.effects import RULES, Rule
from cfie_jax.evaluation.calibration import chances_by_margin
from cfie_jax.evaluation.scores import Scorer

DRAWS = 400
FEWEST_MENDED = 8
"""A candidate must mend this many mentions. With fewer, the bootstrap cannot tell its gain from luck."""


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


def link_candidates(rule: Rule, config: RulesConfig) -> list[Rule]:
    """Returns a rule that is tuned for spans with each value for links, the defaults first."""
    grids = (("tau", config.taus), ("offset", config.offsets))
    taus, offsets = (_nearest_first(grid if name in RULES[rule.name].parameters else (), 0.0) for name, grid in grids)
    return [dataclasses.replace(rule, link_tau=tau, link_offset=offset) for tau in taus for offset in offsets]


def every_candidate(config: Config) -> list[Rule]:
    return [rule for name in rule_names(config) for rule in candidates(name, config.rules)]


def _nearest_first(values: Sequence[float], centre: float) -> list[float]:
    return sorted(set(values) or {centre}, key=lambda value: (abs(value - centre), value))


def families(rules: Iterable[Rule]) -> dict[Rule, list[Rule]]:
    """Groups the rules that differ only in their offsets, and so can share their scores. The keys have none."""
    groups = defaultdict(list)
    for rule in dict.fromkeys(rules):
        groups[dataclasses.replace(rule, offset=0.0, link_offset=0.0)].append(rule)
    return groups


def at_implied_offset(grid: Sequence[Rule], parameter: str, counts: Callable[[Rule], np.ndarray], gold: int) -> Rule:
    """Returns the grid's first rule with the value of `offset` or `link_offset` whose expected F1 is highest.

    `counts` gives a rule's right and predicted mentions. Each lower offset adds predictions, and a smooth curve through
    all those steps says how many are right. Unlike the measured F1, that does not follow a few lucky mentions.
    """
    default, offset_of = grid[0], attrgetter(parameter)
    family = [each for each in grid if dataclasses.replace(each, **{parameter: offset_of(default)}) == default]
    if len(family) == 1 or not gold:
        return default
    falling = sorted(family, key=offset_of, reverse=True)
    offsets, (right, predicted) = np.array(list(map(offset_of, falling))), np.transpose(list(map(counts, falling)))
    added = np.maximum(np.diff(predicted), 0)
    chances = chances_by_margin((offsets[1:] + offsets[:-1]) / 2, added, np.clip(np.diff(right), 0, added), gold / 4)
    expected = dict(zip(falling, np.cumsum([right[0], *(added * chances)]) / (predicted + gold), strict=True))
    return max(family, key=expected.__getitem__)


class Evidence:
    """What some candidate rules predicted on held-out records, and two ways of choosing among them.

    Both measure a candidate's gain over a default, and its standard error by a paired bootstrap of the sentences.
    """

    def __init__(
        self, values: Mapping[Rule, float], spans: Callable[[Rule], Spans], scorer: Scorer, config: RulesConfig
    ) -> None:
        self._values, self._spans, self._scorer, self._confidence = values, spans, scorer, config.confidence
        self._drawn = functools.cache(lambda rule: scorer.resampled(spans(rule), DRAWS)[config.metric])

    def best_if_significant(self, rules: Sequence[Rule], default: Rule) -> Rule:
        """For a dev split, which may lack the rare labels: the best must pass a test with Bonferroni's correction."""
        best = max([default, *rules], key=self._values.__getitem__)
        if best is default or not self._confidence:
            return best
        return best if self._lower_bound(best, default, 1 - (1 - self._confidence) / len(rules)) >= 0 else default

    def surest(self, rules: Sequence[Rule], default: Rule) -> Rule:
        """For predictions that cover every label: the gain with the highest lower bound wins, if that is above 0."""
        chosen, highest = default, 0.0
        for rule in sorted(rules, key=lambda rule: -self._values[rule]):
            if (gain := self._values[rule] - self._values[default]) <= highest:
                break
            bound = self._lower_bound(rule, default, max(0.5, self._confidence)) if self._confidence else gain
            if bound > highest:
                chosen, highest = rule, bound
        return chosen

    def _lower_bound(self, rule: Rule, default: Rule, confidence: float) -> float:
        if self._scorer.mended(self._spans(rule), self._spans(default)) < FEWEST_MENDED:
            return -math.inf
        error = float(np.std(self._drawn(rule) - self._drawn(default)))
        return self._values[rule] - self._values[default] - NormalDist().inv_cdf(confidence) * error


def choose(
    values: Mapping[Rule, float],
    spans: Callable[[Rule], Spans],
    scorer: Scorer,
    config: RulesConfig,
    usual: str = "x_only",
    covers_every_label: bool = False,
    default_of: Callable[[Sequence[Rule]], Rule] = itemgetter(0),
) -> tuple[dict[str, Rule], str]:
    """Returns each rule with its tuned values, and the name of the rule for `auto`. `values` are the rules' scores.

    `default_of` picks the default from a rule's grid. The default rule is `usual`, or else the first.
    """
    evidence = Evidence(values, functools.lru_cache(4)(spans), scorer, config)
    best_of = evidence.surest if covers_every_label else evidence.best_if_significant
    grids: dict[str, list[Rule]] = defaultdict(list)
    for rule in values:
        grids[rule.name].append(rule)
    tuned = {name: best_of(grid, default_of(grid)) for name, grid in grids.items()}
    rules = list(tuned.values())
    default, movable = tuned.get(usual, rules[0]), tuned.get("offset_only")
    if default.name == "plain" and movable and (movable.offset or movable.link_offset):  # It is plain with an offset.
        default = movable
    return tuned, best_of(rules, default).name
