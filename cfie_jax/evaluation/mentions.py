"""Reading a scorer's rows as mentions: the words that a span, a relation or a link is about, with its label."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cfie_jax.batching import rows
from cfie_jax.batching.contexts import Range
from cfie_jax.batching.pairing import Pair, Pairing
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import Record
from cfie_jax.evaluation.relation_scores import directed
from cfie_jax.evaluation.scores import Scorer, span_places
from cfie_jax.syntax.tokens import record_starts


class Mention(NamedTuple):
    label: str
    stem: str
    """The label without any direction such as `(e2,e1)`."""
    ranges: tuple[Range, ...]
    """The span, or the arguments in their true order, in tokens that count through the corpus."""
    types: tuple[str, ...] = ()
    """The labels of a link's spans, as far as the score compares them."""
    whole_words: bool = True
    """False for gold that begins or ends inside a word, and so differs from a prediction of the same tokens."""


Reader = Callable[[Sequence[int]], Mention]
"""Reads one row, of the gold or of the predictions."""


def span_reader(scorer: Scorer) -> Reader:
    true_ranges = _true_ranges(scorer.records)

    def read(row: Sequence[int]) -> Mention:
        place, label = (row[rows.START], row[rows.END]), scorer.labels[row[rows.LABEL]]
        return Mention(label, label, (true_ranges.get(place, place),), (), place not in true_ranges)

    return read


def link_reader(scorer: Scorer, vocabulary: Vocabulary, task: str, strict: bool) -> Reader:
    """In the boundary form, a relation has no types, and an event's argument has its event's type but no trigger."""
    true_ranges = _true_ranges(scorer.records)
    types = [*dict.fromkeys([*vocabulary.labels, *(span.label for each in scorer.records for span in each.spans)])]
    typed = [rows.TYPE] if task == "events" else [rows.TYPE, rows.SECOND_TYPE] * strict
    starts = [rows.SECOND_START] if task == "events" and not strict else [rows.START, rows.SECOND_START]

    def read(row: Sequence[int]) -> Mention:
        places, label = [(row[column], row[column + 1]) for column in starts], scorer.labels[row[rows.LABEL]]
        stem, order = directed(label, range(len(places)))
        ranges = tuple(true_ranges.get(places[at], places[at]) for at in order)
        return Mention(
            label, stem, ranges, tuple(types[row[at]] for at in typed), true_ranges.keys().isdisjoint(places)
        )

    return read


def pair_reader(scorer: Scorer, pairing: Pairing) -> Reader:
    """The inverse of the way in which `RelationScorer` numbers the pairs."""
    offered: list[tuple[int, Record, Pair]] = []
    never_offered: dict[tuple[int, int, str], tuple[int, Record, Pair]] = {}
    for offset, record in zip(record_starts(scorer.records).tolist(), scorer.records, strict=False):
        first, pairs = len(offered), dict.fromkeys(pairing.pairs(record))
        offered += [(offset, record, pair) for pair in pairs]
        for number, (pair, labels) in enumerate(pairing.listed(record).items()):
            if pair not in pairs:
                never_offered |= {(first, first + 2 + number, label): (offset, record, pair) for label in labels}

    def read(row: Sequence[int]) -> Mention:
        start, end, label = row[rows.START], row[rows.END], scorer.labels[row[rows.LABEL]]
        offset, record, pair = never_offered.get((start, end, label)) or offered[start]
        stem, arguments = directed(label, pair)
        ranges = (record.spans[index].token_range for index in arguments)
        return Mention(label, stem, tuple((offset + first, offset + last) for first, last in ranges))

    return read


def _true_ranges(records: Sequence[Record]) -> dict[Range, Range]:
    """Returns the tokens of each span to which `span_places` gives an end that no prediction has."""
    return {
        place: true
        for offset, record, places in zip(record_starts(records).tolist(), records, span_places(records), strict=False)
        for span, place in zip(record.spans, places, strict=True)
        if (true := (offset + span.token_range[0], offset + span.token_range[1])) != place
    }
