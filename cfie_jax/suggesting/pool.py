"""Choosing the texts of a pool that are most worth annotating.

A candidate span or link with the chance p is worth p / (1 + n)^RARITY, where n counts its label's examples: those of
training, and those expected in the texts chosen so far. So the rarest labels come first, and they take turns. Words
that were already chosen r times under that label are worth 1 / (1 + r) of that.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cfie_jax.corpus.records import Record
from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.labels import Item, Label, Labels

THRESHOLD = 0.02
"""The least chance of a candidate. It is low, since a rule passes over most mentions of a rare label."""
RARITY = 1.0
SENTENCE_TOKENS = 50
"""A longer text takes longer to annotate, so it is valued per this many tokens."""
RESERVE = 3
"""For each text that is wanted, this many are kept from one part of the pool to the next."""


class Offer(NamedTuple):
    """A text as the pool gave it, with the model's candidates and the effort of annotating it."""

    record: Record
    candidates: Sequence[Item]
    effort: float


class Choice(NamedTuple):
    record: Record
    reason: Item | None
    """The candidate that was worth most, if the text has any."""


class _Tally:
    """The examples of training, and those that the chosen texts are expected to add."""

    def __init__(self, counts: Mapping[Label, int], rarity: float) -> None:
        self._rarity = rarity
        self._examples: dict[Label, float] = defaultdict(float, counts)
        self._repeats: dict[tuple[Label, str], float] = {}

    def worths(self, offer: Offer) -> list[float]:
        """Returns what each candidate adds, after the text's earlier ones."""
        worths, earlier = [], defaultdict[Label, float](float)
        for item in offer.candidates:
            chance, examples = item.score or 0.0, self._examples[item.key] + earlier[item.key]
            repeats = self._repeats.get(_wording(item), 0.0)
            worths.append(chance / (1 + examples) ** self._rarity / (1 + repeats) / offer.effort)
            earlier[item.key] += chance
        return worths

    def add(self, offer: Offer) -> None:
        for item in offer.candidates:
            self._examples[item.key] += item.score or 0.0
            self._repeats[_wording(item)] = self._repeats.get(_wording(item), 0.0) + 1


def _wording(item: Item) -> tuple[Label, str]:
    return item.key, "\n".join(item.words).casefold()


class Shortlist:
    """The best texts of a pool that comes in parts. Its memory grows with `count`, and not with the pool.

    It takes no near-copy of a text in `annotated`, nor of one that it has taken.
    """

    def __init__(self, labels: Labels, count: int, annotated: Texts, rarity: float = RARITY) -> None:
        self._labels, self._count, self._annotated, self._rarity = labels, count, annotated, rarity
        self._kept: list[Offer] = []

    def __len__(self) -> int:
        return len(self._kept)

    def offer(self, records: Iterable[Record], predicted: Iterable[Record]) -> None:
        """Takes a part of the pool, and the model's predictions for it at THRESHOLD."""
        offers = self._kept + [
            Offer(record, self._labels.items(answer), max(1, len(answer.tokens) / SENTENCE_TOKENS))
            for record, answer in zip(records, predicted, strict=True)
            if record.text.strip()
        ]
        self._kept = [offer for offer, _ in self._best(offers, RESERVE * self._count)]

    def chosen(self) -> list[Choice]:
        """Returns up to `count` texts, the best first."""
        return [Choice(offer.record, reason) for offer, reason in self._best(self._kept, self._count)]

    def _best(self, offers: Sequence[Offer], count: int) -> Iterator[tuple[Offer, Item | None]]:
        """Chooses greedily. A text's worth only ever falls, so it is computed again only when it comes to the top."""
        tally, taken = _Tally(self._labels.counts, self._rarity), Texts()
        queue = sorted((-sum(tally.worths(offer)), index) for index, offer in enumerate(offers))
        while queue and count:
            _, index = heapq.heappop(queue)
            offer, worths = offers[index], tally.worths(offers[index])
            if queue and (-sum(worths), index) > queue[0]:
                heapq.heappush(queue, (-sum(worths), index))
            elif not any(texts.has_near_copy(offer.record.text) for texts in (taken, self._annotated)):
                yield offer, offer.candidates[worths.index(max(worths))] if worths else None
                tally.add(offer)
                taken.add(offer.record.text)
                count -= 1
