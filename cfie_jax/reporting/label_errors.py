"""Each label's errors for the run report, with example sentences. Their number and their length have limits."""

import itertools
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from cfie_jax.batching.contexts import words_in
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.errors import SIDES, Error
from cfie_jax.evaluation.scores import Mention
from cfie_jax.reporting.pages import clipped, shortened
from cfie_jax.syntax.tokens import record_starts

EXAMPLES = 600
"""The most examples in one part of the report. With more labels than this, those with the most errors get one each."""
EXAMPLES_OF_A_LABEL = 10
CONFUSIONS = 15

T = TypeVar("T")


def label_errors(errors: Sequence[Error], records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """Returns, for the labels with the most errors, each side's `counts` by kind and some `examples`."""
    by_label = _grouped((error.own.label, error) for error in errors)
    labels = sorted(by_label, key=lambda label: (-len(by_label[label]), label))[:EXAMPLES]
    chosen = _in_turns(([(label, each) for each in _varied(by_label[label])] for label in labels), EXAMPLES)
    examples, starts = _grouped(chosen), record_starts(records).tolist()
    return {
        label: {
            "counts": {side: Counter(each.kind for each in by_label[label] if each.side == side) for side in SIDES},
            "examples": [_example(error, records, starts) for error in examples[label]],
        }
        for label in labels
    }


def confusions(errors: Sequence[Error]) -> list[tuple[tuple[str, str], int]]:
    """Returns the commonest pairs of a gold label and another that was predicted for the same words."""
    pairs = (
        (error.own.label, error.other.label)
        for error in errors
        if (error.side, error.kind) == ("false_negatives", "wrong_label") and error.other
    )
    return Counter(pairs).most_common(CONFUSIONS)


def _varied(errors: Sequence[Error]) -> list[Error]:
    """Returns a label's examples, with the kinds taking turns. An error that is on both sides is taken once."""
    distinct = {(error.gold, error.predicted): error for error in errors}.values()
    by_kind = _grouped((error.kind, error) for error in distinct)
    return _in_turns(sorted(by_kind.values(), key=len, reverse=True), EXAMPLES_OF_A_LABEL)


def _grouped(pairs: Iterable[tuple[str, T]]) -> Mapping[str, list[T]]:
    groups = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return groups


def _in_turns(queues: Iterable[Sequence[T]], limit: int) -> list[T]:
    """Returns the first item of each queue, then the second of each, and so on up to the limit."""
    items = (item for turn in itertools.zip_longest(*queues) for item in turn if item is not None)
    return list(itertools.islice(items, limit))


def _example(error: Error, records: Sequence[Record], starts: Sequence[int]) -> dict[str, Any]:
    owner = bisect_right(starts, error.own.ranges[0][0]) - 1
    record, offset = records[owner], starts[owner]
    sides = {"gold": error.gold, "said": error.predicted}
    ranges = {
        side: [(start - offset, end - offset) for start, end in mention.ranges]
        for side, mention in sides.items()
        if mention
    }
    marked = {side: words_in(own) for side, own in ranges.items()}
    focus = [each for own in ranges.values() for each in own]
    sentences = [(start, end) for start, end in record.sentences() if any(start < b and a < end for a, b in focus)]
    first, last = sentences[0][0], sentences[-1][1]
    words = [(" ".join(side for side in marked if at in marked[side]), record.tokens[at]) for at in range(first, last)]

    def described(side: str, mention: Mention) -> dict[str, Any]:
        texts = [clipped(" ".join(record.tokens[start:end])) for start, end in ranges[side]]
        return {"mention": mention, "texts": texts}

    return {
        "kind": error.kind,
        "record": clipped(record.id),
        "words": shortened(words, [(start - first, end - first) for start, end in focus]),
        **{side: mention and described(side, mention) for side, mention in sides.items()},
    }
