"""The kind of each false positive and false negative.

A false positive is compared with the gold that was not found, and a false negative with the wrong predictions. Its
kind is the first of these that holds for one of them:

|Kind|The other one has|
|---|---|
|`wrong_direction`|the same label and spans, in another order|
|`wrong_type`|the same label and bounds, but another type of a span or of the event|
|`wrong_label`|the same bounds, and another label|
|`wrong_bounds`|the same label and types, on words that overlap|
|`wrong_bounds_and_label`|another label or type, on words that overlap|

If none does, it is a `false_alarm`, or `missed`. So each side's counts add up to the score's own. The two sides may
differ: a span that is predicted in two halves is two false positives and one false negative.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cfie_jax.batching.rows import Spans
from cfie_jax.evaluation.scores import Mention, Scorer, is_among

SIDES = {"false_positives": "false_alarm", "false_negatives": "missed"}
"""Each side of the errors, with its kind for one that nothing on the other side explains."""


class Error(NamedTuple):
    side: str
    kind: str
    own: Mention
    """The wrong prediction, or the gold that was not found."""
    other: Mention | None
    """What it was taken for, from the other side."""

    @property
    def gold(self) -> Mention | None:
        return self.own if self.side == "false_negatives" else self.other

    @property
    def predicted(self) -> Mention | None:
        return self.own if self.side == "false_positives" else self.other


class ErrorFinder:
    """Finds the errors that a scorer counts."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._kinds = scorer, scorer.error_kinds

    def errors(self, predicted: Spans) -> list[Error]:
        """Returns the false negatives and then the false positives, each in the text's order."""
        gold = self._scorer.gold
        lost, wrong = (
            [self._scorer.mention(row) for row in sorted(ours[~is_among(ours, theirs)].tolist())]
            for ours, theirs in ((gold, predicted), (predicted, gold))
        )
        return [*self._explained("false_negatives", lost, wrong), *self._explained("false_positives", wrong, lost)]

    def report(self, predicted: Spans) -> dict[str, Any]:
        """Returns the entry of metrics.json with the count of each kind on each side."""
        counts = Counter((error.side, error.kind) for error in self.errors(predicted))
        by_side = {side: {kind: counts[side, kind] for kind in (*self._kinds, last)} for side, last in SIDES.items()}
        return {"errors": by_side}

    def _explained(self, side: str, mentions: Sequence[Mention], others: Sequence[Mention]) -> Iterator[Error]:
        at_word = defaultdict(list)
        for other in others:
            for start, end in other.ranges:
                for word in range(start, end):
                    at_word[word].append(other)
        for own in mentions:
            near = dict.fromkeys(other for word in range(*own.ranges[0]) for other in at_word.get(word, ()))
            found = [Error(side, kind, own, other) for other in near if (kind := self._kind(own, other)) in self._kinds]
            yield min(found, key=self._rank) if found else Error(side, SIDES[side], own, None)

    def _rank(self, error: Error) -> int:
        return self._kinds.index(error.kind)

    def _kind(self, one: Mention, other: Mention) -> str:
        """Returns how two mentions differ, or nothing if they are about other words."""
        orders = list(itertools.permutations(other.ranges)) if "wrong_direction" in self._kinds else [other.ranges]
        if one.ranges in orders and one.whole_words and other.whole_words:
            if one.stem != other.stem:
                return "wrong_label"
            return "wrong_type" if one.ranges == other.ranges else "wrong_direction"
        if any(all(a[0] < b[1] and b[0] < a[1] for a, b in zip(one.ranges, each, strict=True)) for each in orders):
            same = one.stem == other.stem and sorted(one.types) == sorted(other.types)
            return "wrong_bounds" if same else "wrong_bounds_and_label"
        return ""
