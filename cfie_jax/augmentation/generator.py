"""The interface of a generator, and of the models and settings that it is given."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from cfie_jax.augmentation.edits import Candidate
from cfie_jax.augmentation.examples import Example
from cfie_jax.config.schema import CocoConfig
from cfie_jax.corpus.records import Record
from cfie_jax.pretrained.vectors import Vectors


class Backbone(Protocol):
    @property
    def labels(self) -> Sequence[str | None]:
        """The labels in column order. The first is the negative label, or None if the corpus has none."""

    def __call__(self, records: Sequence[Record]) -> Float[np.ndarray, "records labels"]:
        """Returns the relation classifier's probabilities for the one pair of each parsed record."""


class LanguageModel(Protocol):
    def fill(
        self, sentences: Sequence[Sequence[str]], places: Sequence[Sequence[int]], count: int, hide: bool
    ) -> list[list[list[str]]]:
        """Returns the `count` likeliest whole words at some places of each sentence. `hide` masks the word there."""

    def states(self, sentences: Sequence[Sequence[str]]) -> list[Float[np.ndarray, "words size"]]:
        """Returns each word's contextual vector."""


class Fluency(Protocol):
    def losses(self, texts: Sequence[str]) -> list[Float[np.ndarray, " pieces"]]:
        """Returns minus the log probability of each piece of each text."""


@dataclass(frozen=True)
class Tools:
    config: CocoConfig
    seed: int
    vectors: Vectors | None = None
    backbone: Backbone | None = None
    language_model: LanguageModel | None = None
    gpt2: Fluency | None = None
    judges: Sequence[Backbone] = ()
    """Models that were each trained without one fold."""
    examples: Sequence[Example] = ()
    """All the training examples, by their numbers, whichever of them are edited."""
    negative: str | None = None
    """The label of a pair that has no relation."""


class Job(NamedTuple):
    source: Example
    donors: Sequence[Example]


@dataclass(frozen=True)
class Generator:
    """A method of generation. `propose` yields the candidates for some jobs, and counts how many reach its `steps`."""

    propose: Callable[[Sequence[Job], Tools, Counter[str]], Iterable[Candidate]]
    steps: tuple[str, ...] = ()
    takes_donors: bool = True
    """Such a generator sees each job alone and no model, so its jobs are shared among the workers."""
    parses_again: bool = False
    checked: bool = True
    """Whether its candidates must pass the backbone's check, `coco.check`."""
