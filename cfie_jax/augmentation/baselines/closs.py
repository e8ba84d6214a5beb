"""CLOSS (Fern and Pope, 2021): ranks substitutions by their Shapley values, and combines them in a beam search.

This is the form that the paper calls CLOSS-EO, whose substitutes come from a masked language model and not from the
classifier's gradients. It therefore works with any backbone.

A word's saliency is the effect of hiding it, where the paper takes the gradient.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cfie_jax.augmentation.baselines.search import (
    CORRECT,
    UNKNOWN,
    Edits,
    Goal,
    free_words,
    goals_in_blocks,
    probabilities,
    swap,
    swaps,
)
from cfie_jax.augmentation.edits import Candidate, Edit
from cfie_jax.augmentation.generator import Generator, Job, Tools

MAX_CHANGED_SHARE = 0.15
SUBSTITUTES = 30
COALITIONS = 300
BEAM = 15
BLOCK = 100


class _Judge:
    """The backbone's view of one block of goals. It asks about each set of edits only once."""

    def __init__(self, goals: Sequence[Goal], tools: Tools) -> None:
        self._goals, self._tools = goals, tools
        self.chance: list[dict[Edits, float]] = [{} for _ in goals]
        """By goal and edits, the probability of the target."""
        self.flips: list[set[Edits]] = [set() for _ in goals]
        """By goal, the edits after which the target is predicted."""

    def ask(self, trials: Mapping[int, Sequence[Edits]]) -> None:
        new = {at: [each for each in dict.fromkeys(sets) if each not in self.chance[at]] for at, sets in trials.items()}
        for at, rows in probabilities(new, [goal.example for goal in self._goals], self._tools).items():
            target = self._goals[at].target
            self.chance[at].update(zip(new[at], rows[:, target].tolist(), strict=True))
            self.flips[at].update(itertools.compress(new[at], rows.argmax(1) == target))


def _closs(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    assert tools.backbone is not None
    for goals in goals_in_blocks(jobs, tools, counts, BLOCK):
        judge = _Judge(goals, tools)
        options = _substitutions(goals, _salient_words(goals, judge), tools)
        coalitions = {
            at: _coalitions(options[at], np.random.default_rng([tools.seed, 3, goal.example.number]))
            for at, goal in enumerate(goals)
            if options[at]
        }
        judge.ask(coalitions)
        ranked = {
            at: by_shapley_value(sets, [judge.chance[at][each] for each in sets]) for at, sets in coalitions.items()
        }
        for at, edits in _beam_search(ranked, judge):
            yield Candidate(goals[at].example.number, None, str(tools.backbone.labels[goals[at].target]), edits)


def _salient_words(goals: Sequence[Goal], judge: _Judge) -> list[list[int]]:
    """Returns the words that may change: those whose hiding raises the target's probability most."""
    hidden = {
        at: [(swap(goal.example, word, UNKNOWN),) for word in free_words(goal.example)] for at, goal in enumerate(goals)
    }
    judge.ask(hidden)
    salient = []
    for at, goal in enumerate(goals):
        count = math.ceil(MAX_CHANGED_SHARE * len(goal.example.heads))
        salient.append([edit.start for (edit,) in sorted(hidden[at], key=judge.chance[at].__getitem__)[::-1][:count]])
    return salient


def _substitutions(goals: Sequence[Goal], places: Sequence[Sequence[int]], tools: Tools) -> list[list[list[Edit]]]:
    """Returns, for each goal and each of its places, the edits that put another word there."""
    assert tools.language_model is not None
    sentences = [goal.example.record.tokens for goal in goals]
    proposed = tools.language_model.fill(sentences, places, SUBSTITUTES + 1, hide=False)
    return [
        [
            edits[:SUBSTITUTES]
            for word, texts in zip(words, proposals, strict=True)
            if (edits := [edit for text in texts for edit in swaps(goal.example, {word: text})])
        ]
        for goal, words, proposals in zip(goals, places, proposed, strict=True)
    ]


def _coalitions(options: Sequence[Sequence[Edit]], rng: np.random.Generator) -> list[Edits]:
    """Returns random sets of substitutions, each at half of the places."""
    places = rng.random((COALITIONS, len(options))).argsort(1)[:, : max(1, len(options) // 2)]
    choices = rng.integers(np.array([len(edits) for edits in options])[places])
    return [
        tuple(sorted(options[place][choice] for place, choice in zip(*row, strict=True)))
        for row in zip(places.tolist(), choices.tolist(), strict=True)
    ]


def by_shapley_value(coalitions: Sequence[Edits], values: Sequence[float]) -> list[Edit]:
    """Returns the edits, best first: by the mean value of the coalitions with each, less that of those without."""
    inside: dict[Edit, list[float]] = {}
    for coalition, value in zip(coalitions, values, strict=True):
        for edit in coalition:
            inside.setdefault(edit, []).append(value)
    total = sum(values)

    def shapley_value(edit: Edit) -> float:
        own, count = sum(inside[edit]), len(inside[edit])
        return own / count - (total - own) / max(1, len(values) - count)

    return sorted(inside, key=shapley_value, reverse=True)


def _beam_search(ranked: Mapping[int, Sequence[Edit]], judge: _Judge) -> Iterator[tuple[int, Edits]]:
    """Adds one substitution at a time, and yields a goal's best edits at the first depth that reaches its target."""
    beams: dict[int, list[Edits]] = {at: [()] for at in ranked}
    while children := {at: sets for at, beam in beams.items() if (sets := _children(beam, ranked[at]))}:
        judge.ask(children)
        beams = {}
        for at, sets in children.items():
            best_first = sorted(sets, key=judge.chance[at].__getitem__, reverse=True)
            if flip := next((edits for edits in best_first if edits in judge.flips[at]), None):
                yield at, flip
            else:
                beams[at] = best_first[:BEAM]


def _children(beam: Sequence[Edits], ranked: Sequence[Edit]) -> list[Edits]:
    children: dict[Edits, None] = {}
    for parent in beam:
        taken = {edit.start for edit in parent}
        grown = (tuple(sorted([*parent, edit])) for edit in ranked if edit.start not in taken)
        children |= dict.fromkeys(itertools.islice((edits for edits in grown if edits not in children), BEAM))
    return list(children)


CLOSS = Generator(_closs, (CORRECT,), takes_donors=False, checked=False)
