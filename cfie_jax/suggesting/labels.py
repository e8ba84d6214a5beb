"""A model's labels, and its spans and links as items that can be compared and ranked."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cfie_jax.corpus.records import Record
from cfie_jax.tasks.protocol import LINK_KINDS, Task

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

    def __init__(self, task: Task) -> None:
        self.counts: dict[Label, int] = {
            (kind in LINK_KINDS, label): count
            for kind, known in task.labels_by_kind.items()
            for label, count in zip(known.labels, known.annotated or known.mentions, strict=True)
        }
        self.negative, self.may_overlap, self._task = task.vocabulary.negative, task.allows_overlap, task

    def items(self, record: Record) -> list[Item]:
        """Returns the record's spans and links, as far as the model's task has them. Negative pairs are left out."""
        found = (item for item in self._all(record) if item.key != (True, self.negative))
        return list(dict.fromkeys(item._replace(label=self._task.learnt_as(item.label)) for item in found))

    def negative_pairs(self, record: Record) -> list[Item]:
        return [item for item in self._all(record) if item.key == (True, self.negative)]

    def _all(self, record: Record) -> Iterator[Item]:
        for _, label, score, spans in self._task.annotations(record):
            yield Item(
                tuple((each.start, each.end) for each in spans), label, tuple(each.text for each in spans), score
            )
