"""The interface of the decoders: two that find the same tags, on the host and on the devices, and the span model's."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from cfie_jax.batching.rows import Spans
from cfie_jax.config.schema import Metric
from cfie_jax.effects import Logits, Rule


class BatchLogits(NamedTuple):
    """A batch's padded logits, on the devices."""

    rows: np.ndarray
    """The index of the sentence in each row, over all hosts."""
    width: int
    logits: Logits
    lengths: Any
    """[batch]: the number of labelled units (tokens, or one pair) in each row."""
    link_logits: Logits | None = None
    kept: Any = None
    """The span model has this in place of `lengths`: the spans and the pairs that its logits are about."""


class Findings(Protocol):
    """The result of decoding a corpus with several rules. All hosts must make the same calls in the same order."""

    @property
    def considered(self) -> Spans | None:
        """The bounds of the candidates that got labels, if the model labels only some. It needs `confident`."""

    def spans(self, rule: Rule) -> Spans: ...

    def metric(self, rule: Rule, name: Metric) -> float:
        """Returns the rule's score against the decoder's gold spans."""

    def counts(self, rule: Rule) -> np.ndarray:
        """Returns [3, labels]: each label's right spans, predicted spans, and those with a gold span's bounds."""

    def predictions(self, rule: Rule) -> tuple[Spans, np.ndarray]:
        """Returns the rule's spans and their confidences. Every pair is listed, with -1 for the negative label.

        Among rules that differ only in their offset, all confidences are taken at the first one's.
        """


class CorpusDecoder(Protocol):
    """Decodes one corpus, any number of times."""

    def __call__(self, batches: Iterable[BatchLogits], rules: Sequence[Rule], confident: bool = False) -> Findings:
        """Decodes the batches with every rule. `Findings.predictions` is only available with `confident`."""
