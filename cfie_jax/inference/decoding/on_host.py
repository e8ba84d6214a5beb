"""Decoding in NumPy. On a CPU it is as fast as the compiled step, and has nothing to compile."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cfie_jax.batching.batches import unit_positions
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.rows import NO_SPANS, Spans
from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.config.schema import Metric
from cfie_jax.devices import hosts
from cfie_jax.devices.mesh import local_rows
from cfie_jax.devices.programs import fetch
from cfie_jax.effects import Logits, Rule, logits_read_by
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import families
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.decoding.numpy_viterbi import Block, Decoder

BLOCK_TOKENS = 16_384
"""Logits are copied to the host in blocks of about this many tokens."""
BLOCK_VALUES = 1 << 22
"""With very many tags a block ends sooner, at about this many values for each field of Logits."""


class BlockSpans(NamedTuple):
    """The spans of all rules in one block.

    They share one int32 array: tuning keeps hundreds of rules' spans, and an array for each would fragment the heap.
    """

    spans: np.ndarray
    bounds: np.ndarray
    """Rule i's spans are spans[bounds[i] : bounds[i + 1]]."""
    confidences: np.ndarray
    """One for each span, if they were asked for. Negative pairs are then among the spans."""


@dataclass(frozen=True)
class HostFindings:
    numbers: Mapping[Rule, int]
    """Each rule's index in `BlockSpans.bounds`."""
    blocks: Sequence[BlockSpans]
    scorer: Scorer | None
    considered = None

    def spans(self, rule: Rule) -> Spans:
        spans = self.predictions(rule)[0]
        return spans[spans[:, 2] >= 0]

    def metric(self, rule: Rule, name: Metric) -> float:
        assert self.scorer is not None
        return self.scorer.metric(self.spans(rule), name)

    def counts(self, rule: Rule) -> np.ndarray:
        assert self.scorer is not None
        return self.scorer.label_counts(self.spans(rule))

    def predictions(self, rule: Rule) -> tuple[Spans, np.ndarray]:
        number = self.numbers[rule]
        parts = [(part, slice(*part.bounds[number : number + 2])) for part in self.blocks]
        spans = np.concatenate([NO_SPANS, *(part.spans[rows] for part, rows in parts)])
        return spans, np.concatenate([np.zeros(0), *(part.confidences[rows] for part, rows in parts)])


@dataclass(frozen=True)
class HostDecoder:
    corpus: Sentences
    tags: TagSet
    log_prior: np.ndarray
    scorer: Scorer | None

    def __call__(self, batches: Iterable[BatchLogits], rules: Sequence[Rule], confident: bool = False) -> HostFindings:
        """Decodes block by block, so that only one block of logits is in memory at a time."""
        grouped = families(rules)
        decode = partial(self._decode, grouped, confident)
        parts = list(map(decode, blocks(self.corpus, batches, logits_read_by(rules))))
        numbers = {rule: number for number, rule in enumerate(itertools.chain(*grouped.values()))}
        return HostFindings(numbers, [part for host in hosts.all_gather(parts) for part in host if part], self.scorer)

    def _decode(self, grouped: Mapping[Rule, Sequence[Rule]], confident: bool, block: Block) -> BlockSpans | None:
        if not len(block.positions):
            return None
        by_rule, confidences = [], [np.zeros(0)]
        for without_offset, family in grouped.items():
            decoder = Decoder(without_offset(block.logits, self.log_prior), block.lengths, self.tags)
            decode = decoder.choices if confident and self.corpus.arguments is not None else decoder.spans
            for rule in family:
                spans = decode(rule.offset)
                by_rule.append(block.in_corpus(spans))
                if confident:
                    confidences.append(decoder.confidence(spans, family[0].offset))
        bounds = np.cumsum([0, *map(len, by_rule)])
        return BlockSpans(np.concatenate(by_rule, dtype=np.int32), bounds, np.concatenate(confidences))


def blocks(corpus: Sentences, batches: Iterable[BatchLogits], wanted: Collection[str]) -> Iterator[Block]:
    """Regroups this host's logits into unpadded blocks. The device works on a batch while the host reads the last.

    Every host yields the same number of blocks, so some may be empty.
    """
    waiting: list[BatchLogits] = []
    for batch in batches:
        tokens = sum(len(held.rows) * held.width for held in waiting)
        values = sum(max(array.size for array in held.logits if array is not None) for held in waiting)
        if tokens >= BLOCK_TOKENS * hosts.count() or values >= BLOCK_VALUES * hosts.count():
            yield _to_host(corpus, waiting, wanted)
            waiting = []
        waiting.append(batch)
    if waiting:
        yield _to_host(corpus, waiting, wanted)


def _to_host(corpus: Sentences, batches: Sequence[BatchLogits], wanted: Collection[str]) -> Block:
    slots = [unit_positions(corpus, local_rows(batch.rows), batch.width) for batch in batches]
    ends, logits = np.cumsum([real.sum() for _, real in slots]), {}
    for name in wanted:
        padded = fetch([getattr(batch.logits, name) for batch in batches])
        logits[name] = np.empty((ends[-1], padded[0].shape[-1]), padded[0].dtype)
        for values, (_, real), part in zip(padded, slots, np.split(logits[name], ends[:-1]), strict=True):
            # Any mode but the default lets `take` write straight into the block.
            values.reshape(real.size, -1).take(np.flatnonzero(real), axis=0, out=part, mode="clip")
    return Block(
        positions=np.concatenate([positions[real] for positions, real in slots]),
        lengths=np.concatenate([real.sum(1)[real.any(1)] for _, real in slots]),
        logits=Logits(**logits),
    )
