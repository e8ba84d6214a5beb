"""Decoding on the devices. The host gets each rule's counts, and the spans of only those rules that it asks for."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from cfie_jax.batching.batches import FILLER, unit_positions
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.rows import NO_SPANS, Spans
from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.config.schema import Metric
from cfie_jax.devices import hosts
from cfie_jax.devices.mesh import REPLICATED, SHARDED, local_rows, place
from cfie_jax.devices.programs import Program, fetch
from cfie_jax.devices.staging import Planned
from cfie_jax.effects import RULES, Logits, Rule, names_of
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import families
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.decoding.step import NO_GOLD, Decoded, RuleFamily, decode


@dataclass(frozen=True)
class Capacity:
    """The capacity of a decoding program: its rules' names, the offsets for each, and the gold spans' nesting depth."""

    names: tuple[str, ...] = ()
    offsets: int = 0
    depth: int = 0

    @classmethod
    def of(cls, rules: Sequence[Rule], depth: int) -> "Capacity":
        return cls(names_of(rules), max(map(len, families(rules).values())), depth)

    def covers(self, other: "Capacity") -> bool:
        return set(other.names) <= set(self.names) and other.offsets <= self.offsets and other.depth <= self.depth

    def logits(self, logits: Logits) -> Logits:
        """Keeps only the logits that these rules read. One that was not computed gets a stand-in that goes unread."""
        computed = {name: array for name, array in logits._asdict().items() if array is not None}
        stand_in = next(iter(computed.values()))
        return Logits(**{field: computed.get(field, stand_in) for name in self.names for field in RULES[name].reads})


class DecodingPrograms:
    """A model's compiled decoding steps. Any request within the capacity `shared` reuses its programs."""

    def __init__(self, tags: TagSet, log_prior: np.ndarray, mesh: Mesh, unroll: int) -> None:
        self.tags, self.log_prior, self.mesh, self._unroll = tags, log_prior, mesh, unroll
        self.shared = Capacity()
        self._programs: dict[tuple[str, ...], Program] = {}

    def for_capacity(self, needed: Capacity) -> tuple[Capacity, Program]:
        capacity = self.shared if self.shared.covers(needed) else needed
        if capacity.names not in self._programs:
            function = partial(decode, capacity.names, self.tags, self._unroll)
            inputs = (REPLICATED, REPLICATED, SHARDED, SHARDED, SHARDED, SHARDED)
            self._programs[capacity.names] = Program("decode", function, self.mesh, inputs, SHARDED)
        return capacity, self._programs[capacity.names]

    def abstract_arguments(self, capacity: Capacity, rows: int, units: int) -> tuple:
        """Returns the step's arguments as shapes and dtypes, for compiling ahead of time."""
        logits = capacity.logits(Logits(jax.ShapeDtypeStruct((rows, units, self.tags.size), np.float32)))
        int_shapes = (
            (rows,),
            (rows, units, capacity.depth),
            (self.mesh.size, capacity.offsets, 3, len(self.tags.labels)),
        )
        family = _family(capacity, [Rule(capacity.names[0])], False)
        return family, self.log_prior, logits, *(jax.ShapeDtypeStruct(shape, np.int32) for shape in int_shapes)


class DeviceDecoder:
    def __init__(
        self, programs: DecodingPrograms, corpus: Sentences, plan: Sequence[Planned], scorer: Scorer | None
    ) -> None:
        self.corpus, self.scorer, self._programs, self._plan = corpus, scorer, programs, plan
        self._gold_on_device: dict[tuple[int, int], jax.Array] = {}
        self._gold = None if scorer is None else _by_last_unit(scorer.gold, corpus.units)
        self.depth = 0 if self._gold is None else self._gold.shape[1]

    def compile(self, rules: Sequence[Rule]) -> None:
        """Starts compiling the step for each of the corpus's shapes, in the background."""
        capacity, step = self._programs.for_capacity(Capacity.of(rules, self.depth))
        for rows, units in dict.fromkeys((len(rows), self._units(shape.width)) for rows, shape in self._plan):
            step.start(*self._programs.abstract_arguments(capacity, rows, units))

    def __call__(
        self, batches: Iterable[BatchLogits], rules: Sequence[Rule], confident: bool = False
    ) -> "DeviceFindings":
        """Dispatches the work without waiting for it. The Findings block when they are asked for a result."""
        self.compile(rules)
        (capacity, step), mesh = self._programs.for_capacity(Capacity.of(rules, self.depth)), self._programs.mesh
        groups = list(families(rules).values())
        arrays = [_family(capacity, group, confident) for group in groups]
        arrays, log_prior = place((arrays, self._programs.log_prior), mesh, REPLICATED)
        zeros = np.zeros((mesh.size // hosts.count(), capacity.offsets, 3, len(self._programs.tags.labels)), np.int32)
        totals = [place(zeros, mesh, SHARDED)] * len(groups)
        tags: dict[Rule, list[jax.Array]] = {rule: [] for rule in rules}
        confidences: dict[Rule, list[jax.Array]] = {rule: [] for rule in rules}
        for index, batch in enumerate(batches):
            inputs = (log_prior, capacity.logits(batch.logits), batch.lengths, self._batch_gold(index, capacity.depth))
            for number, group in enumerate(groups):
                decoded: Decoded = step(arrays[number], *inputs, totals[number])
                totals[number] = decoded.totals
                for rule, rule_tags, rule_confidences in zip(group, decoded.tags, decoded.confidences, strict=False):
                    tags[rule].append(rule_tags)
                    confidences[rule] += [rule_confidences] if confident else []
        return DeviceFindings(self, tags, confidences, list(zip(groups, totals, strict=True)))

    def _units(self, width: int) -> int:
        return width if self.corpus.arguments is None else 1

    def _batch_gold(self, index: int, depth: int) -> jax.Array:
        """Returns a batch's gold spans as `decode` takes them, less any that begin in an earlier sentence."""
        if (index, depth) not in self._gold_on_device:
            every_row, shape = self._plan[index]
            rows, units = local_rows(every_row), self._units(shape.width)
            gold = np.full((len(rows), units, depth), NO_GOLD, np.int32)
            if self._gold is not None:
                positions, real = unit_positions(self.corpus, rows, shape.width)
                start, label = np.moveaxis(self._gold[positions], -1, 0)
                first = start - positions[:, :1, None]
                gold[..., : self.depth] = np.where(real[..., None] & (first >= 0), label * units + first, NO_GOLD)
            self._gold_on_device[index, depth] = place(gold, self._programs.mesh, SHARDED)
        return self._gold_on_device[index, depth]

    def read(self, tags: Sequence[jax.Array], confidences: Sequence[jax.Array] = ()) -> tuple[Spans, np.ndarray]:
        """Gathers all hosts' spans from the batches' BIO tags. With confidences, negative pairs are included too."""
        own = spans_in(self.corpus, [local_rows(rows) for rows, _ in self._plan], *fetch((tags, confidences)))
        every_span, every_score = zip(*hosts.all_gather(own), strict=True)
        return np.concatenate(every_span), np.concatenate(every_score)


@dataclass(frozen=True)
class DeviceFindings:
    decoder: DeviceDecoder
    tags: dict[Rule, list[jax.Array]]
    confidences: dict[Rule, list[jax.Array]]
    totals: list[tuple[list[Rule], jax.Array]]
    considered = None

    def spans(self, rule: Rule) -> Spans:
        return self.decoder.read(self.tags[rule])[0]

    def metric(self, rule: Rule, name: Metric) -> float:
        assert self.decoder.scorer is not None
        correct, predicted, same_bounds = self._counts[rule]
        return self.decoder.scorer.metric_of_counts(correct, predicted, same_bounds, name)

    def counts(self, rule: Rule) -> np.ndarray:
        return self._counts[rule]

    def predictions(self, rule: Rule) -> tuple[Spans, np.ndarray]:
        return self.decoder.read(self.tags[rule], self.confidences[rule])

    @cached_property
    def _counts(self) -> dict[Rule, Any]:
        by_host = hosts.all_gather(fetch([totals for _, totals in self.totals]))
        summed = (np.concatenate(parts).sum(0) for parts in zip(*by_host, strict=True))
        pairs = zip(self.totals, summed, strict=True)
        return {rule: counts for (rules, _), by_offset in pairs for rule, counts in zip(rules, by_offset, strict=False)}


def spans_in(
    corpus: Sentences, batches: Sequence[np.ndarray], tags: Sequence[np.ndarray], confidences: Sequence[np.ndarray]
) -> tuple[Spans, np.ndarray]:
    """Returns the spans in some batches' BIO tags, and any confidences. With those, negative pairs are included too."""
    spans, scores = [NO_SPANS], [np.zeros(0, np.float32)]
    for rows, bio, batch_scores in itertools.zip_longest(batches, tags, confidences):
        flat = bio.ravel()
        if corpus.arguments is None:
            inside = (flat > 0) & (flat % 2 == 0)
            firsts, lasts = np.flatnonzero(flat % 2), np.flatnonzero((flat > 0) & ~np.append(inside[1:], False))
            row, column = np.divmod(firsts, bio.shape[1])
            starts = corpus.starts[rows[row]] + column
        else:
            firsts = lasts = np.flatnonzero(flat if batch_scores is None else rows != FILLER)
            starts = rows[firsts]
        spans.append(np.stack([starts, starts + lasts - firsts + 1, (flat[firsts].astype(int) - 1) // 2], axis=1))
        if batch_scores is not None:
            scores.append(batch_scores.ravel()[firsts])
    return np.concatenate(spans), np.concatenate(scores)


def _family(capacity: Capacity, rules: Sequence[Rule], confident: bool) -> RuleFamily:
    first = rules[0]
    return RuleFamily(
        rule=np.int32(capacity.names.index(first.name)),
        values=np.array([first.alpha, first.s_share, first.tau], np.float32),
        offsets=np.resize(np.array([rule.offset for rule in rules], np.float32), capacity.offsets),
        confident=np.bool_(confident),
    )


def _by_last_unit(gold: Spans, units: int) -> np.ndarray:
    """Returns [units, depth, 2]: the start and the label of each gold span that ends on a unit, padded with -1."""
    gold = gold[gold[:, 1] <= units]
    gold = gold[np.argsort(gold[:, 1], kind="stable")]
    level = np.arange(len(gold)) - np.searchsorted(gold[:, 1], gold[:, 1])
    table = np.full((units, level.max(initial=0) + 1, 2), -1)
    table[gold[:, 1] - 1, level] = gold[:, [0, 2]]
    return table
