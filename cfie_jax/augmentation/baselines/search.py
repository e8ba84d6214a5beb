"""What the generators share that search for edits which flip the backbone's prediction."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from cfie_jax.augmentation.edits import Edit, Word, apply
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Job, Tools
from cfie_jax.corpus.records import Record
from cfie_jax.support.messages import progress

MAX_WORDS = 48
"""Each word costs a pass of the backbone, so only this many are tried: those nearest the arguments."""
UNKNOWN = "\ufffd"
"""A word that means nothing. Putting it in a word's place shows how much that word matters."""
CORRECT = "predicted rightly"

Edits = tuple[Edit, ...]


class Goal(NamedTuple):
    """An example that the backbone gets right, and the probabilities that it gives it.

    `target` is the column of the label that a targeted search aims for: the likeliest that the pair does not have.
    """

    example: Example
    probabilities: Float[np.ndarray, " labels"]
    target: int


def probabilities(
    trials: Mapping[int, Sequence[Edits]], examples: Sequence[Example], tools: Tools
) -> dict[int, Float[np.ndarray, "trials labels"]]:
    """Returns the backbone's probabilities after each set of edits, by the example's index, from one call."""
    assert tools.backbone is not None
    rows = tools.backbone([record for index, sets in trials.items() for record in _edited(examples[index], sets)])
    return dict(
        zip(trials, np.split(rows, np.cumsum([len(sets) for sets in trials.values()], dtype=int)), strict=False)
    )


def _edited(example: Example, trials: Sequence[Edits]) -> Iterator[Record]:
    """Yields the record after each set of edits. A swap leaves the text as it was, since a backbone reads tokens."""
    unedited = apply(example, (), None)
    in_spans = {word for span in unedited.spans for word in range(*span.token_range)}
    for edits in trials:
        if all(len(words) == end - start == 1 and start not in in_spans for start, end, words in edits):
            new = {edit.start: edit.words[0].text for edit in edits}
            tokens = [new.get(at, token) for at, token in enumerate(unedited.tokens)]
            tags = unedited.entity_tags and ["O" if at in new else tag for at, tag in enumerate(unedited.entity_tags)]
            yield dataclasses.replace(unedited, tokens=tokens, entity_tags=tags)
        else:
            yield apply(example, edits, None)


def goals_in_blocks(jobs: Sequence[Job], tools: Tools, counts: Counter[str], size: int) -> Iterator[list[Goal]]:
    """Yields up to `size` goals at a time. Only a right prediction can be flipped."""
    assert tools.backbone is not None
    labels = tools.backbone.labels
    with progress("searching", len(jobs), " examples") as bar:
        for start in range(0, len(jobs), size):
            examples, goals = [job.source for job in jobs[start : start + size]], []
            for example, row in zip(
                examples, tools.backbone([apply(each, (), None) for each in examples]), strict=True
            ):
                others = [at for at, label in enumerate(labels) if label is not None and label not in example.labels]
                if others and labels[row.argmax()] == example.label:
                    goals.append(Goal(example, row, max(others, key=row.__getitem__)))
            counts[CORRECT] += len(goals)
            if goals:
                yield goals
            bar.update(len(examples))


def free_words(example: Example) -> list[int]:
    """Returns up to MAX_WORDS words outside the arguments, the nearest to them first."""
    free = (word for word in range(len(example.heads)) if word not in example.fixed)
    return sorted(free, key=lambda word: min(abs(word - fixed) for fixed in example.fixed))[:MAX_WORDS]


def swap(example: Example, word: int, text: str) -> Edit:
    """Returns the edit that puts `text` in a word's place, with its capital and its tag."""
    text = text.capitalize() if example.record.tokens[word].istitle() else text
    return Edit(word, word + 1, (Word(text, example.pos[word]),))


def swaps(example: Example, texts: Mapping[int, str]) -> Edits:
    """Returns the edits for new texts by position. An empty text, or the word that is there, makes none."""
    tokens = example.record.tokens
    return tuple(
        swap(example, at, text) for at, text in sorted(texts.items()) if text.lower() not in ("", tokens[at].lower())
    )
