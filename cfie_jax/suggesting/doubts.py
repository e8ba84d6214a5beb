"""Finding the annotations that are most likely to be wrong, from the predictions of a model that never saw them.

Where the model predicts something else, the doubt's score is that prediction's. Where it predicts nothing, the score
is its recall of the label, times the share of the same words' other occurrences that nobody annotated.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from cfie_jax.corpus.records import Record
from cfie_jax.suggesting.copies import words_in
from cfie_jax.suggesting.labels import Item, Labels

Kind = Literal["wrong_label", "wrong_direction", "wrong_bounds", "missing", "spurious"]


class Doubt(NamedTuple):
    kind: Kind
    score: float
    """From 0 to 1. It ranks the doubts, and is not the chance of an error."""
    annotated: Item | None
    predicted: Item | None

    def __str__(self) -> str:
        items = ", but the model has ".join(str(item) for item in (self.annotated, self.predicted) if item)
        return f"{self.kind.replace('_', ' ')} ({self.score:.2f}): {items}"

    def to_json(self) -> dict[str, Any]:
        items = {"annotated": self.annotated, "predicted": self.predicted}
        return {"kind": self.kind, "score": self.score} | {name: item.to_json() for name, item in items.items() if item}


def most_doubtful(
    gold: Sequence[Record], predicted: Sequence[Record], labels: Labels, count: int
) -> dict[int, list[Doubt]]:
    """Takes the strongest doubts until they concern `count` records. Returns them by the record's index, in order."""
    by_record: dict[int, list[Doubt]] = {}
    for index, doubt in sorted(_doubts(gold, predicted, labels), key=lambda pair: -pair[1].score):
        by_record.setdefault(index, []).append(doubt)
        if len(by_record) == count:
            break
    return by_record


def _doubts(gold: Sequence[Record], predicted: Sequence[Record], labels: Labels) -> Iterator[tuple[int, Doubt]]:
    annotated, found = [labels.items(record) for record in gold], [labels.items(record) for record in predicted]
    confirmed = [_agreeing(*pair) for pair in zip(annotated, found, strict=True)]
    total, recalled = (Counter(item.key for items in each for item in items) for each in (annotated, confirmed))
    usage = _Usage(gold, annotated)
    for index, answer in enumerate(predicted):
        agreed = {(item.place, item.label) for item in confirmed[index]}
        unexplained = [item for item in annotated[index] if (item.place, item.label) not in agreed]
        if not labels.may_overlap:  # The model had to leave these out.
            unexplained = [item for item in unexplained if not any(map(item.overlaps, confirmed[index]))]
        for guess in sorted(found[index], key=lambda item: -(item.score or 0)):
            if (guess.place, guess.label) not in agreed:
                kind, rival = _disagreement(guess, unexplained)
                unexplained = [item for item in unexplained if item is not rival]
                yield index, Doubt(kind, guess.score or 0.0, rival, guess)
        denied = {item.place: item.score for item in labels.negative_pairs(answer)}
        for item in unexplained:
            score = denied.get(item.place) or recalled[item.key] / total[item.key] * usage.share_unannotated(item)
            if score:
                yield index, Doubt("spurious", round(score, 4), item, None)


def _agreeing(annotated: Sequence[Item], found: Sequence[Item]) -> list[Item]:
    predicted = {(item.place, item.label) for item in found}
    return [item for item in annotated if (item.place, item.label) in predicted]


def _disagreement(guess: Item, annotated: Sequence[Item]) -> tuple[Kind, Item | None]:
    """Returns how a prediction differs from the annotations that the model did not predict, and from which one."""
    rivals: dict[Kind, list[Item]] = {
        "wrong_label": [item for item in annotated if item.place == guess.place],
        "wrong_direction": [item for item in annotated if sorted(item.place) == sorted(guess.place)],
        "wrong_bounds": sorted(filter(guess.overlaps, annotated), key=lambda item: item.label != guess.label),
    }
    for kind, items in rivals.items():
        if items:
            return kind, items[0]
    return "missing", None


class _Usage:
    """How often each word occurs in the texts, and how often within an annotated span."""

    def __init__(self, gold: Sequence[Record], annotated: Sequence[Sequence[Item]]) -> None:
        self._all = Counter(word for record in gold for word in words_in(record.text))
        spans = (item for items in annotated for item in items if len(item.place) == 1)
        self._annotated = Counter(word for item in spans for word in words_in(item.words[0]))

    def share_unannotated(self, item: Item) -> float:
        """Returns the least such share among a span's words, smoothed. A link, or a word that is new, gets a half."""
        words = words_in(item.words[0]) if len(item.place) == 1 else []
        outside = ((max(0, self._all[word] - self._annotated[word]), max(1, self._all[word])) for word in words)
        return min(((count + 0.5) / every for count, every in outside), default=0.5)
