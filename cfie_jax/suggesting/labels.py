"""The spans and links of every task in one form, so that one ranking serves them all."""

from typing import Any, NamedTuple

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.corpus.records import Record

Place = tuple[tuple[int, int], ...]
"""The characters of a span, or of each of a link's arguments."""
Label = tuple[bool, str]
"""Whether it is a link's label, and its name."""


class Item(NamedTuple):
    """A span or a link. It is a prediction if the model made it, and otherwise an annotation."""

    place: Place
    label: str
    words: tuple[str, ...]
    score: float | None = None

    @property
    def key(self) -> Label:
        return len(self.place) > 1, self.label

    def overlaps(self, other: "Item") -> bool:
        """Returns whether both are spans that overlap, or links whose arguments all do."""
        ends = zip(self.place, other.place, strict=False)
        return len(self.place) == len(other.place) and all(a[0] < b[1] and b[0] < a[1] for a, b in ends)

    def __str__(self) -> str:
        return f"{self.label} " + " -> ".join(f'"{each}"' for each in self.words)

    def to_json(self) -> dict[str, Any]:
        parts = [{"start": a, "end": b, "text": words} for (a, b), words in zip(self.place, self.words, strict=True)]
        return (parts[0] if len(parts) == 1 else {"args": parts}) | {"label": self.label}


class Labels:
    """The labels that a model predicts, with their training counts."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        pairing, links, own = vocabulary.pairing, vocabulary.links, vocabulary.of_spans()
        counts = zip(own.labels, own.annotated or own.mentions, strict=True)
        self.counts: dict[Label, int] = {(bool(pairing), label): count for label, count in counts}
        if links:
            self.counts |= {(True, label): count for label, count in zip(links.labels, links.counts, strict=True)}
        self.negative = pairing.negative if pairing else links.negative if links else None
        self.may_overlap = vocabulary.shapes is not None
        """Whether the model can predict several labels for the same words."""
        self._has_spans, self._has_links = not pairing, bool(pairing or links)
        self._merged = pairing.merged if pairing else None
        self._mere_arguments = set(vocabulary.labels) - set(own.labels)

    def items(self, record: Record) -> list[Item]:
        """Returns the record's spans and links, as far as the model's task has them. Negative pairs are left out."""
        spans = [span for span in record.spans if self._has_spans and span.label not in self._mere_arguments]
        found = [Item(((span.start, span.end),), span.label, (span.text,), span.score) for span in spans]
        links = (item for item in self._links(record) if item.label != self.negative)
        return list(dict.fromkeys([*found, *(item._replace(label=self._merged or item.label) for item in links)]))

    def negative_pairs(self, record: Record) -> list[Item]:
        return [item for item in self._links(record) if item.label == self.negative]

    def _links(self, record: Record) -> list[Item]:
        links = []
        for link in record.relations if self._has_links else ():
            ends = [record.spans[index] for index in link.args]
            place, words = tuple((end.start, end.end) for end in ends), tuple(end.text for end in ends)
            links += [Item(place, link.label, words, link.score)] if link.label else []
        return links
