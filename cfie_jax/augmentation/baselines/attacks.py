"""Sem-BA and RM/REP-CT: baselines that search for edits which flip the backbone. Its new prediction is the label.

The papers leave the search open. Both try the 48 words nearest the arguments, in examples that the backbone gets right.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cfie_jax.augmentation.baselines.mover_score import inverse_frequencies, mover_score
from cfie_jax.augmentation.baselines.search import (
    CORRECT,
    MAX_WORDS,
    UNKNOWN,
    Edits,
    free_words,
    goals_in_blocks,
    probabilities,
    swap,
)
from cfie_jax.augmentation.coco.synco import cosine
from cfie_jax.augmentation.edits import Candidate, Edit
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools

BLOCK = 500
"""How many examples are searched together."""
PROPOSALS = 48
MIN_COSINE = 0.4
MAX_CHANGED_SHARE = 0.4


class Outcome(NamedTuple):
    """The backbone's prediction after some edits. `gold` is P(gold label), and `margin` the prediction's lead on it."""

    edits: Edits
    label: str
    gold: float
    margin: float


def _outcome(example: Example, edits: Edits, row: np.ndarray, tools: Tools) -> Outcome:
    assert tools.backbone is not None
    gold = float(row[tools.backbone.labels.index(example.label)])
    return Outcome(edits, str(tools.backbone.labels[int(row.argmax())]), gold, float(row.max()) - gold)


def _outcomes(
    trials: Mapping[int, Sequence[Edits]], examples: Sequence[Example], tools: Tools
) -> dict[int, list[Outcome]]:
    """Returns the outcome of each set of edits, by the example's index."""
    return {
        index: [_outcome(examples[index], edits, row, tools) for edits, row in zip(trials[index], rows, strict=True)]
        for index, rows in probabilities(trials, examples, tools).items()
    }


def _rank_words(examples: Sequence[Example], edit: Callable[[Example, int], Edit], tools: Tools) -> list[list[Outcome]]:
    """Applies `edit` to each word outside the arguments in turn. Returns the outcomes, the most harmful first."""
    trials = {index: [(edit(example, word),) for word in free_words(example)] for index, example in enumerate(examples)}
    outcomes = _outcomes(trials, examples, tools).values()
    return [sorted(tried, key=lambda outcome: outcome.gold - outcome.margin) for tried in outcomes]


def _strongest_flip(example: Example, outcomes: Sequence[Outcome]) -> Outcome | None:
    flips = (outcome for outcome in outcomes if outcome.label not in example.labels)
    return max(flips, key=lambda outcome: outcome.margin, default=None)


def _sem_ba(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    """BERT-Attack (Li et al., 2020): replaces words in order of importance, until the prediction flips.

    Where no substitute of a word flips it, the one that lowers P(gold label) most is kept.
    """
    for goals in goals_in_blocks(jobs, tools, counts, BLOCK):
        examples = [goal.example for goal in goals]
        options = _substitutes(examples, tools)
        best = {index: _outcome(goal.example, (), goal.probabilities, tools) for index, goal in enumerate(goals)}
        while trials := {
            index: [tuple(sorted([*so_far.edits, edit])) for edit in options[index].pop(0)]
            for index, so_far in best.items()
            if options[index] and len(so_far.edits) < math.floor(MAX_CHANGED_SHARE * len(examples[index].heads))
        }:
            for index, outcomes in _outcomes(trials, examples, tools).items():
                if flip := _strongest_flip(examples[index], outcomes):
                    yield Candidate(examples[index].number, None, flip.label, flip.edits)
                    del best[index]
                else:
                    best[index] = min([best[index], *outcomes], key=lambda outcome: outcome.gold)


def _substitutes(examples: Sequence[Example], tools: Tools) -> list[list[list[Edit]]]:
    """Returns, for each example's words in order of importance, the edits that put a similar word there."""
    from spacy.lang.en.stop_words import STOP_WORDS

    assert tools.language_model is not None and tools.vectors is not None
    vectors = tools.vectors

    def similar(example: Example, word: int, proposals: Sequence[str]) -> list[Edit]:
        token = example.record.tokens[word]
        old, *others = vectors.lookup([token, *proposals])
        return [
            swap(example, word, text)
            for text, vector in zip(proposals, others, strict=True)
            if text.lower() != token.lower() and text.lower() not in STOP_WORDS and cosine(old, vector) >= MIN_COSINE
        ]

    ranked = _rank_words(examples, lambda example, word: swap(example, word, UNKNOWN), tools)
    places = [
        [word for outcome in tried if example.record.tokens[word := outcome.edits[0].start].lower() not in STOP_WORDS]
        for example, tried in zip(examples, ranked, strict=True)
    ]
    proposed = tools.language_model.fill([ex.record.tokens for ex in examples], places, PROPOSALS, hide=False)
    return [
        [edits for word, texts in zip(words, proposals, strict=True) if (edits := similar(example, word, texts))]
        for example, words, proposals in zip(examples, places, proposed, strict=True)
    ]


def _rm_rep_ct(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    """Yang et al., 2021: removes the most important word, or masks and refills it, if that flips the prediction."""
    model = tools.language_model
    assert model is not None
    weights = inverse_frequencies([example.record.tokens for example in tools.examples])
    for goals in goals_in_blocks(jobs, tools, counts, BLOCK):
        examples = [goal.example for goal in goals]
        removed = _rank_words(examples, lambda _, word: Edit(word, word + 1, ()), tools)
        places = [[outcome.edits[0].start for outcome in tried[:1]] for tried in removed]
        proposed = model.fill([example.record.tokens for example in examples], places, PROPOSALS, hide=True)
        trials = {
            index: [
                (swap(example, word, text),)
                for word, texts in zip(places[index], proposed[index], strict=True)
                for text in texts
                if text.lower() != example.record.tokens[word].lower()
            ]
            for index, example in enumerate(examples)
        }
        replaced = _outcomes(trials, examples, tools)
        flips = [
            (example, flip)
            for index, example in enumerate(examples)
            for outcomes in (removed[index], replaced[index])
            if (flip := _strongest_flip(example, outcomes))
        ]
        counts["flips"] += len(flips)
        pairs = [_before_and_after(example, flip.edits[0]) for example, flip in flips]
        distinct = list(dict.fromkeys(words for pair in pairs for words in pair))
        states = dict(zip(distinct, model.states(distinct), strict=True))
        for (example, flip), (before, after) in zip(flips, pairs, strict=True):
            if mover_score(states[before], weights(before), states[after], weights(after)) > tools.config.mover_score:
                yield Candidate(example.number, None, flip.label, flip.edits)


def _before_and_after(example: Example, edit: Edit) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the words around an edit, up to MAX_WORDS on each side, before and after it is made."""
    tokens = example.record.tokens
    left, right = tokens[max(0, edit.start - MAX_WORDS) : edit.start], tokens[edit.end : edit.end + MAX_WORDS]
    return (*left, *tokens[edit.start : edit.end], *right), (*left, *(word.text for word in edit.words), *right)


SEM_BA = Generator(_sem_ba, (CORRECT,), takes_donors=False, checked=False)
RM_REP_CT = Generator(_rm_rep_ct, (CORRECT, "flips"), takes_donors=False, checked=False)
