"""The rivals that search for edits which flip the backbone: Sem-BA and RM/REP-CT. The new prediction is the label."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cfie_jax.coco.edits import Candidate, Edit, Word, apply
from cfie_jax.coco.examples import Example
from cfie_jax.coco.mover import inverse_frequencies, mover_score
from cfie_jax.coco.synco import cosine
from cfie_jax.coco.tools import Generator, Job, Tools

BLOCK = 500
"""The examples that are searched together."""
MAX_WORDS = 48
"""Each word costs a pass of the backbone, so only this many are tried: those nearest the arguments."""
PROPOSALS = 48
LEAST_COSINE = 0.4
MOST_CHANGED = 0.4
UNKNOWN = "\ufffd"

Edits = tuple[Edit, ...]


class Outcome(NamedTuple):
    """`gold` is the probability of the example's own label, and `margin` the prediction's lead over it."""

    edits: Edits
    label: str
    gold: float
    margin: float


def _outcomes(
    trials: Mapping[int, Sequence[Edits]], examples: Sequence[Example], tools: Tools
) -> dict[int, list[Outcome]]:
    """What the backbone makes of each example under each set of edits, from one call."""
    assert tools.backbone is not None
    flat = [(at, edits) for at, own in trials.items() for edits in own]
    names, found = tools.backbone.labels, {at: list[Outcome]() for at in trials}
    rows = tools.backbone([apply(examples[at], edits, None) for at, edits in flat])
    for (at, edits), row in zip(flat, rows, strict=True):
        gold = float(row[names.index(examples[at].label)])
        found[at].append(Outcome(edits, str(names[row.argmax()]), gold, float(row.max()) - gold))
    return found


def _right(examples: Sequence[Example], tools: Tools) -> list[tuple[Example, float]]:
    """The examples that the backbone gets right, each with its probability. Only those can be flipped."""
    found = _outcomes({at: [()] for at in range(len(examples))}, examples, tools)
    return [(each, own.gold) for each, (own,) in zip(examples, found.values(), strict=True) if own.label == each.label]


def _swap(example: Example, word: int, text: str) -> Edit:
    text = text.capitalize() if example.record.tokens[word].istitle() else text
    return Edit(word, word + 1, (Word(text, example.pos[word]),))


def _each_word(
    examples: Sequence[Example], edit: Callable[[Example, int], Edit], tools: Tools
) -> dict[int, list[Outcome]]:
    """One edit of each free word, the most harmful first."""

    def words(example: Example) -> list[int]:
        free = (word for word in range(len(example.heads)) if word not in example.fixed)
        return sorted(free, key=lambda word: min(abs(word - each) for each in example.fixed))[:MAX_WORDS]

    trials = {at: [(edit(each, word),) for word in words(each)] for at, each in enumerate(examples)}
    found = _outcomes(trials, examples, tools)
    return {at: sorted(own, key=lambda outcome: outcome.gold - outcome.margin) for at, own in found.items()}


def _strongest_flip(example: Example, outcomes: Sequence[Outcome]) -> Outcome | None:
    flips = (each for each in outcomes if each.label not in example.labels)
    return max(flips, key=lambda outcome: outcome.margin, default=None)


def _sem_ba(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    """BERT-Attack (Li et al., 2020). Down the ranking of the words: stop at a flip, or else keep the largest fall."""
    for start in range(0, len(jobs), BLOCK):
        right = _right([job.source for job in jobs[start : start + BLOCK]], tools)
        counts["predicted rightly"] += len(right)
        examples = [example for example, _ in right]
        options = _substitutes(examples, tools)
        best = {at: Outcome((), example.label, gold, 0.0) for at, (example, gold) in enumerate(right)}
        while trials := {
            at: [tuple(sorted([*own.edits, edit])) for edit in options[at].pop(0)]
            for at, own in best.items()
            if options[at] and len(own.edits) < math.floor(MOST_CHANGED * len(examples[at].heads))
        }:
            for at, outcomes in _outcomes(trials, examples, tools).items():
                if flip := _strongest_flip(examples[at], outcomes):
                    yield Candidate(examples[at].number, None, flip.label, flip.edits)
                    del best[at]
                else:
                    best[at] = min([best[at], *outcomes], key=lambda outcome: outcome.gold)


def _substitutes(examples: Sequence[Example], tools: Tools) -> list[list[list[Edit]]]:
    """For each example's words in order of importance, the edits that put a similar word there."""
    from spacy.lang.en.stop_words import STOP_WORDS

    assert tools.language_model is not None and tools.vectors is not None
    vectors = tools.vectors

    def similar(example: Example, word: int, proposals: Sequence[str]) -> list[Edit]:
        token = example.record.tokens[word]
        own, *others = vectors.lookup([token, *proposals])
        return [
            _swap(example, word, text)
            for text, vector in zip(proposals, others, strict=True)
            if text.lower() != token.lower() and text.lower() not in STOP_WORDS and cosine(own, vector) >= LEAST_COSINE
        ]

    ranked = _each_word(examples, lambda example, word: _swap(example, word, UNKNOWN), tools)
    places = [
        [word for outcome in own if example.record.tokens[word := outcome.edits[0].start].lower() not in STOP_WORDS]
        for example, own in zip(examples, ranked.values(), strict=True)
    ]
    proposed = tools.language_model.fill([each.record.tokens for each in examples], places, PROPOSALS, hide=False)
    return [
        [edits for word, texts in zip(words, proposals, strict=True) if (edits := similar(example, word, texts))]
        for example, words, proposals in zip(examples, places, proposed, strict=True)
    ]


def _rm_rep_ct(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    """Yang et al., 2021. The word that matters most is removed, or masked and filled, if that flips the prediction."""
    model = tools.language_model
    assert model is not None
    weights = inverse_frequencies([job.source.record.tokens for job in jobs])
    for start in range(0, len(jobs), BLOCK):
        examples = [example for example, _ in _right([job.source for job in jobs[start : start + BLOCK]], tools)]
        counts["predicted rightly"] += len(examples)
        removed = _each_word(examples, lambda _, word: Edit(word, word + 1, ()), tools)
        places = [[outcome.edits[0].start for outcome in own[:1]] for own in removed.values()]
        proposed = model.fill([each.record.tokens for each in examples], places, PROPOSALS, hide=True)
        trials = {
            at: [
                (_swap(example, word, text),)
                for word, texts in zip(places[at], proposed[at], strict=True)
                for text in texts
                if text.lower() != example.record.tokens[word].lower()
            ]
            for at, example in enumerate(examples)
        }
        replaced = _outcomes(trials, examples, tools)
        flips = [
            (example, flip)
            for at, example in enumerate(examples)
            for outcomes in (removed[at], replaced[at])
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
    """Up to MAX_WORDS words on each side of an edit, without it and with it."""
    tokens = example.record.tokens
    left, right = tokens[max(0, edit.start - MAX_WORDS) : edit.start], tokens[edit.end : edit.end + MAX_WORDS]
    return (*left, *tokens[edit.start : edit.end], *right), (*left, *(word.text for word in edit.words), *right)


SEM_BA = Generator(_sem_ba, ("predicted rightly",), takes_donors=False, checked=False)
RM_REP_CT = Generator(_rm_rep_ct, ("predicted rightly", "flips"), takes_donors=False, checked=False)
