"""Decoding for the span model: the devices rank each candidate's labels, and the host applies the offsets."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching import rows
from cfie_jax.batching.encoding import Sentences, Windows
from cfie_jax.batching.rows import Rows
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.schema import Metric
from cfie_jax.devices import hosts
from cfie_jax.devices.mesh import REPLICATED, SHARDED, local_rows, place
from cfie_jax.devices.programs import Program, fetch
from cfie_jax.effects import Rule, names_of
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import families
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.decoding.ranking import Ranked, rank

UNREAD = 256
"""How many results of the ranking step may wait on the devices."""


class Found(NamedTuple):
    """Labelled candidates, each with its own margin and then those of its two spans, which are inf for a span."""

    rows: Rows
    margins: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Found"]) -> "Found":
        empty = cls(np.zeros((0, rows.COLUMNS), np.int32), np.zeros((0, 3), np.float32))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def agreeing(self, vocabulary: Vocabulary) -> "Found":
        """Gives each link its spans' margins from the windows that answer for them, and drops it if they lack one."""
        if not vocabulary.reach:
            return self
        links, margins = rows.is_link(self.rows), self.margins.copy()
        of_span = dict(
            zip(map(tuple, self.rows[~links, : rows.TYPE].tolist()), margins[~links, 0].tolist(), strict=True)
        )
        for at, end in enumerate(rows.LINKED_SPANS, 1):
            own = [of_span.get(tuple(span), -np.inf) for span in self.rows[links][:, end].tolist()]
            margins[links, at] = np.where(np.isinf(margins[links, at]), np.inf, own)
        return Found(self.rows, margins)

    def over(self, rule: Rule) -> np.ndarray:
        """Returns the margins over the rule's offsets. A candidate is predicted if all three are above 0."""
        own = np.where(rows.is_link(self.rows), rule.link_offset, rule.offset)
        return self.margins - np.stack(np.broadcast_arrays(own, rule.offset, rule.offset), axis=1)

    def predictions(self, rule: Rule, first: Rule, vocabulary: Vocabulary) -> tuple[Rows, np.ndarray]:
        """Returns what the rule predicts, with confidences at the offsets of `first`.

        A link's confidence is its own probability times those of its spans.
        """
        predicted, columns = (self.over(rule) > 0).all(1), rows.COLUMNS if vocabulary.links else rows.TYPE
        found = Found(self.rows[predicted, :columns].astype(np.int64), self.margins[predicted])
        return found.rows, np.exp(-np.logaddexp(0, -found.over(first)).sum(1))


class RankingPrograms:
    """A model's compiled ranking steps, one for each set of rules."""

    def __init__(self, vocabulary: Vocabulary, mesh: Mesh) -> None:
        self.vocabulary, self.mesh = vocabulary, mesh
        self._programs: dict[tuple[str, ...], Program] = {}

    def of(self, names: tuple[str, ...]) -> Program:
        if names not in self._programs:
            inputs = (REPLICATED, REPLICATED, SHARDED, SHARDED, SHARDED)
            self._programs[names] = Program("rank", partial(rank, names, self.vocabulary), self.mesh, inputs, SHARDED)
        return self._programs[names]


@dataclass(frozen=True)
class SpanDecoder:
    programs: RankingPrograms
    corpus: Sentences
    scorer: Scorer | None

    def __call__(
        self, batches: Iterable[BatchLogits], rules: Sequence[Rule], confident: bool = False
    ) -> "SpanFindings":
        """Dispatches the work, and waits only if many results are unread."""
        names, groups = names_of(rules), families(rules)
        step, findings = self.programs.of(names), SpanFindings(self, groups, confident)
        values = [
            (
                np.int32(names.index(each.name)),
                np.array([each.alpha, each.s_share, each.tau, each.link_tau], np.float32),
            )
            for each in groups
        ]
        values = place(values, self.programs.mesh, REPLICATED)
        for batch in batches:
            ranked = [step(*family, (batch.logits, batch.link_logits), *batch.kept) for family in values]
            findings.add(batch.rows, (*batch.kept, ranked))
        return findings


class SpanFindings:
    """Keeps, for each family of rules, the candidates that its lowest offsets predict."""

    def __init__(self, decoder: SpanDecoder, groups: Mapping[Rule, Sequence[Rule]], confident: bool) -> None:
        self._decoder, self._confident, self._groups = decoder, confident, list(groups.values())
        self._family = {rule: number for number, group in enumerate(self._groups) for rule in group}
        self._unread: deque[tuple[np.ndarray, Any]] = deque()
        self._parts: list[list[Found]] = [[] for _ in groups]
        self._kept: list[Rows] = [np.zeros((0, 4), np.int32)]

    def add(self, sentences: np.ndarray, results: Any) -> None:
        self._unread.append((sentences, results))
        if len(self._unread) * len(self._groups) > UNREAD:
            self._read(*self._unread.popleft())

    def spans(self, rule: Rule) -> Rows:
        """Returns the predictions as the decoder's scorer compares them."""
        predicted, scorer = self.predictions(rule)[0], self._decoder.scorer
        return predicted if scorer is None else scorer.rows(predicted)

    def metric(self, rule: Rule, name: Metric) -> float:
        assert self._decoder.scorer is not None
        return self._decoder.scorer.metric(self.spans(rule), name)

    def counts(self, rule: Rule) -> np.ndarray:
        assert self._decoder.scorer is not None
        return self._decoder.scorer.label_counts(self.spans(rule))

    def predictions(self, rule: Rule) -> tuple[Rows, np.ndarray]:
        family = self._family[rule]
        return self._found[0][family].predictions(rule, self._groups[family][0], self._decoder.programs.vocabulary)

    @property
    def considered(self) -> Rows:
        """The bounds of every span and pair that was kept, as the columns `rows.BOUNDS`. It needs `confident`."""
        return self._found[1]

    @cached_property
    def _found(self) -> tuple[list[Found], Rows]:
        while self._unread:
            self._read(*self._unread.popleft())
        found, kept = zip(
            *hosts.all_gather((list(map(Found.join, self._parts)), np.concatenate(self._kept))), strict=True
        )
        self._parts, self._kept = [], []
        return [
            Found.join(parts).agreeing(self._decoder.programs.vocabulary) for parts in zip(*found, strict=True)
        ], np.concatenate(kept)

    def _read(self, sentences: np.ndarray, results: Any) -> None:
        spans, pairs, by_family = fetch(results)
        corpus, own, vocabulary = self._decoder.corpus, local_rows(sentences), self._decoder.programs.vocabulary
        if self._confident:
            filled = [spans[..., 1] > 0, *([] if pairs is None else [pairs[..., 0] >= 0])]
            self._kept += [
                each[mask] for each, mask in zip(_bounds(spans, pairs, corpus.places.starts[own]), filled, strict=True)
            ]
        for parts, group, ranked in zip(self._parts, self._groups, by_family, strict=True):
            parts.append(found_in(group, vocabulary, corpus.places, own, (spans, pairs, ranked)))


def found_in(
    family: Sequence[Rule], vocabulary: Vocabulary, places: Windows, sentences: np.ndarray, results: tuple
) -> Found:
    """Returns the candidates of a batch that a family's lowest offsets predict.

    `sentences` index the `places`. `results` are the kept spans, the kept pairs and what `rank` made of them.
    """
    spans, pairs, ranked = results
    bounds, lowest = _bounds(spans, pairs, places.starts[sentences]), min(rule.offset for rule in family)
    if vocabulary.reach:  # What begins before a window's own part is the earlier window's.
        is_own = (each[..., ::2].max(-1) >= places.own_starts[sentences, None] for each in bounds)
        ranked = [
            each._replace(margins=np.where(own[..., None], each.margins, -np.inf))
            for each, own in zip(ranked, is_own, strict=True)
        ]
    found = [_above(ranked[0], bounds[0], 0, lowest, lowest)]
    if ranked[1] is not None:
        lowest_of_links = min(rule.link_offset for rule in family)
        found.append(_above(ranked[1], bounds[1], len(vocabulary.labels), lowest_of_links, lowest))
    return Found.join(found)


def _bounds(spans: np.ndarray, pairs: np.ndarray | None, starts: np.ndarray) -> list[np.ndarray]:
    """Returns the columns `rows.BOUNDS` of a batch's spans, and of any pairs, counted through the corpus."""
    spans = spans + starts[:, None, None].astype(np.int32)
    bounds = [np.concatenate([spans, np.zeros_like(spans)], axis=-1)]
    if pairs is not None:
        bounds.append(spans[np.arange(len(spans))[:, None, None], pairs].reshape(*pairs.shape[:2], 4))
    return bounds


def _above(ranked: Ranked, bounds: np.ndarray, first_label: int, offset: float, span_offset: float) -> Found:
    """Returns the labelled candidates whose margin is above `offset`, and whose spans' are above `span_offset`."""
    passes = ranked.margins > offset
    if ranked.types is not None:
        passes &= (ranked.type_margins > span_offset).all(-1)
    sentence, slot, _ = np.nonzero(passes)
    found = Found(np.zeros((len(slot), rows.COLUMNS), np.int32), np.full((len(slot), 3), np.inf, np.float32))
    found.rows[:, rows.BOUNDS], found.margins[:, 0] = bounds[sentence, slot], ranked.margins[passes]
    found.rows[:, rows.LABEL] = first_label + ranked.labels[passes]
    if ranked.types is not None:
        found.rows[:, [rows.TYPE, rows.SECOND_TYPE]] = ranked.types[passes]
        found.margins[:, 1:] = ranked.type_margins[passes]
    return found
