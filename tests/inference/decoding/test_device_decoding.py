"""Rules, decoding, confidences and counts on the devices, against NumPy's."""

import dataclasses

import numpy as np
import pytest

from cfie_jax.batching.batches import into_rows, shape_for, unit_positions
from cfie_jax.config.schema import RulesConfig
from cfie_jax.corpus.records import spans_on_tokens
from cfie_jax.devices import timings
from cfie_jax.devices.mesh import SHARDED, make_mesh, place
from cfie_jax.effects import RULES, Logits
from cfie_jax.evaluation.tuning import candidates
from cfie_jax.inference.decoding.findings import BatchLogits
from cfie_jax.inference.decoding.on_device import DecodingPrograms, DeviceDecoder
from cfie_jax.inference.decoding.on_host import HostDecoder
from cfie_jax.tasks import learn_vocabulary, task_of
from tests.builders import random_records, relation_config, relation_records, tiny_config

GRID = RulesConfig(alphas=(0.6,), s_shares=(0.25,), taus=(0.0, 1.0), offsets=(-1.5, 0.0, 1.0))
CANDIDATES = [rule for name in RULES for rule in candidates(name, GRID)][::-1]


def with_awkward_gold(record):
    """Nested spans, two labels on one word, a label that training lacks, and a span across two sentences."""
    gold = [(*span.token_range, span.label) for span in record.spans]
    gold += [(0, 2, "LOC"), (1, 2, "PER"), (1, 2, "ORG"), (1, 2, "NEW"), (2, 4, "PER")]
    spans = spans_on_tokens(record.text, record.tokens, [(*span, None) for span in set(gold)])
    return dataclasses.replace(record, spans=spans, sentence_starts=[0, 3], heads=[-1] * len(record.tokens))


def corpus_for(scheme):
    if scheme in ("bio", "bioes"):
        records = random_records([1, 9, 4, 2, 7, 5] * 6)
        scored = [with_awkward_gold(record) if len(record.tokens) > 4 else record for record in records]
        return tiny_config(model__scheme=scheme), records, scored
    records = relation_records([5, 9, 6] * 15)
    records = [record for record in records if scheme == "open" or record.relations[0].label != "no_relation"]
    return relation_config(data__pairs="all" if scheme == "open" else "listed"), records, records


def in_order(spans):
    return sorted(spans.tolist())


@pytest.mark.parametrize("scheme", ["bio", "bioes", "open", "closed"])
def test_every_rule_finds_counts_and_trusts_the_same_spans(scheme):
    config, records, scored = corpus_for(scheme)
    vocabulary, mesh, rng = learn_vocabulary(records, config), make_mesh(), np.random.default_rng(0)
    task, tags = task_of(config, vocabulary), vocabulary.tags(config.model.scheme)
    assert tags.scheme == scheme
    corpus, scorer, log_prior = task.encode(scored), task.scorer(scored), vocabulary.log_prior(tags)
    rows = into_rows(rng.permutation(len(corpus.lengths)), 22, mesh.size)
    plan, batches = [(batch, shape_for(corpus, rows, 9, mesh.size)) for batch in rows], []
    for batch in rows:
        real = unit_positions(corpus, batch, 9)[1]
        logits = Logits(*rng.normal(size=(len(Logits._fields), *real.shape, tags.size)).astype(np.float32))
        batches.append(BatchLogits(batch, 9, *place((logits, real.sum(1, dtype=np.int32)), mesh, SHARDED)))

    expected = HostDecoder(corpus, tags, log_prior, scorer)(batches, CANDIDATES, confident=True)
    metrics = ["macro_f1", "micro_f1", *(["accuracy"] if config.task == "re" else [])]
    with timings.recording() as spent:
        actual = DeviceDecoder(DecodingPrograms(tags, log_prior, mesh, 4), corpus, plan, scorer)(
            batches, CANDIDATES, True
        )
        values = [[side.metric(rule, name) for rule in CANDIDATES for name in metrics] for side in (actual, expected)]
    assert values[0] == values[1] and max(values[0]) > 0
    assert sum(spent.bytes_to_host.values()) <= 4 * mesh.size * (len(CANDIDATES) + 2) * 3 * len(tags.labels)
    for rule in CANDIDATES:
        assert in_order(actual.spans(rule)) == in_order(expected.spans(rule)), rule
        np.testing.assert_array_equal(actual.counts(rule), expected.counts(rule))
        ours, theirs = (
            {tuple(span): score for span, score in zip(*side.predictions(rule), strict=True)}
            for side in (actual, expected)
        )
        assert ours == pytest.approx(theirs, abs=1e-5) and CANDIDATES[0].offset
