"""The jitted steps against the slow model, against each other, and across ways of batching."""

import dataclasses

import jax
import numpy as np
import pytest

from benchmarks.common.measuring import compilations
from cfie_jax.causal import masks
from cfie_jax.devices.hardware import ACCELERATOR, CPU
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.effects import RULES, Logits
from cfie_jax.inference.decoding import on_host
from cfie_jax.inference.logits_step import resumes
from cfie_jax.inference.runner import Runner
from tests.builders import encoded, in_corpus_order, random_model, random_records, random_vectors, tiny_config
from tests.slow_model import SlowModel

SCOPES = ["token", "parent", "one_hop", "token_and_one_hop", "two_hop", "null"]
FIELDS = Logits._fields[:7]
RECORDS = random_records([1, 2, 9, 5, 7, 3, 8, 9, 4, 6, 5, 2, 7])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(on_host, "BLOCK_TOKENS", 70)


def run(config, records=RECORDS, widths=(9,), rows=8, devices=1, general=False, hardware=CPU):
    """In f32, with several chunks to a batch, the last of them part full."""
    small = {"chains": 5, "copy_tokens": 64, "general_step_up_to": 10**9 * general}
    options = dataclasses.replace(hardware, half=False, **small)
    architecture, weights, sentences = random_model(config, records)
    architecture = dataclasses.replace(architecture, hardware=options)
    runner = Runner(architecture, config.mask, widths, rows, make_mesh(jax.devices("cpu")[:devices]))
    return in_corpus_order(runner.blocks(weights, sentences, FIELDS), FIELDS)


def assert_same(actual, expected):
    for name in actual:
        np.testing.assert_allclose(actual[name], expected[name], atol=3e-5, rtol=1e-4, err_msg=name)


def assert_matches_slow_model(config):
    architecture, weights, _ = random_model(config, RECORDS)
    slow = SlowModel(config, architecture.vocabulary, weights, random_vectors())
    expected = [slow.logits(record) for record in RECORDS]
    actual = run(config)
    assert_same(actual, {name: np.concatenate([record[name] for record in expected]) for name in actual})
    assert np.abs(actual["x"] - actual["x_star"]).max() > 1e-3


@pytest.mark.parametrize("site", ["input", "edge"])
@pytest.mark.parametrize("scope", SCOPES)
def test_every_scope_at_both_sites_equals_one_masked_pass_per_token(scope, site):
    assert_matches_slow_model(tiny_config(mask__scope=scope, mask__site=site, model__char_size=0))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model__encoder": "bilstm", "mask__scope": "one_hop", "mask__site": "input"},
        {"model__encoder": "bilstm", "model__encoder_layers": 2, "model__bidirectional": False},
        {"model__encoder": "bilstm", "model__edge": "none", "mask__site": "input"},
        {"model__edge": "gcn", "model__edge_layers": 2, "mask__scope": "two_hop"},
        {"model__edge": "gcn", "model__gcn_form": "paper", "mask__scope": "null", "mask__site": "input"},
        {"model__edge_layers": 2, "model__scheme": "bioes", "model__heads": ("x", "s")},
        {"model__edge": "mlp", "model__label_names": True, "data__vectors": "spacy", "mask__scope": "token"},
        {"model__label_parts": True, "model__edge_input_size": 6},
        {"model__edge": "lstm", "model__edge_input_size": 6},
        {"model__edge": "lstm", "model__edge_input_size": 6, "mask__scope": "token"},
        {"model__fusion": "gated", "mask__features": ("pos", "ner")},
    ],
    ids=lambda changes: ",".join(f"{key}={value}" for key, value in changes.items()) or "default",
)
def test_every_part_of_the_model_equals_its_equation(changes):
    assert_matches_slow_model(tiny_config(**changes))


def test_resumed_path_equals_general_step_on_random_trees():
    records = random_records(np.random.default_rng(3).integers(1, 31, 150), seed=3)
    for heads in ([0, *range(29)], [*range(1, 30), 29], [0] * 30, [29] * 30, [-1, 1, 1, -1, *[2] * 26]):
        records.append(dataclasses.replace(random_records([30])[0], heads=heads))
    config = tiny_config(model__encoder="bilstm")
    expected = run(config, records, widths=(30,), general=True)
    for options in (CPU, ACCELERATOR):
        assert_same(run(config, records, widths=(30,), hardware=options), expected)


@pytest.mark.parametrize(
    ("changes", "exact"),
    [
        ({}, True),
        ({"model__encoder": "bilstm"}, True),
        ({"model__edge_layers": 2}, False),
        ({"model__edge": "gcn"}, False),
        ({"mask__site": "input"}, False),
        ({"mask__scope": "one_hop"}, False),
    ],
)
def test_resumed_path_is_chosen_where_it_is_exact(changes, exact):
    config = tiny_config(**changes)
    plain = random_model(config, RECORDS)[0]
    accelerated = dataclasses.replace(plain, hardware=ACCELERATOR)
    assert resumes(plain, config.mask, 8, 9) == resumes(accelerated, config.mask, 256, 30) == exact
    assert not resumes(accelerated, config.mask, 64, 30)


@pytest.mark.parametrize("general", [False, True])
def test_logits_do_not_depend_on_padding_batch_size_or_device_count(general):
    config = tiny_config(model__encoder="bilstm")
    expected = run(config, widths=(16,), general=general)
    assert_same(run(config, widths=(64,), rows=3, general=general), expected)
    assert_same(run(config, widths=(4, 9), rows=6, devices=4, general=general), expected)


def test_fewer_sentences_than_devices_and_one_wider_than_any_bucket():
    config, records = tiny_config(), random_records([21])
    assert_same(run(config, records, widths=(9,), devices=4), run(config, records, widths=(21,)))


def test_each_bucket_compiles_once_and_nothing_crosses_devices():
    config = tiny_config()
    architecture, weights, sentences = random_model(config, random_records([3, 9] * 20))
    runner = Runner(architecture, config.mask, (3, 9), 4, make_mesh())
    with compilations() as durations:
        for _ in range(2):
            list(runner.blocks(weights, sentences, RULES["cfie"].reads))
    assert len(durations) == 2
    loaded = runner.load(sentences)
    program = (
        runner.step(RULES["cfie"].reads)
        .start(*runner.abstract_arguments(loaded.feed, loaded.plan[0]))
        .result()
        .as_text()
    )
    assert not any(word in program for word in ("all-gather", "all-reduce", "all-to-all"))


def test_gold_labels_leave_no_trace_in_the_inputs():
    vocabulary = random_model(tiny_config(), RECORDS)[0].vocabulary
    blank = [dataclasses.replace(record, spans=()) for record in RECORDS]
    np.testing.assert_equal(*(dataclasses.asdict(encoded(records, vocabulary)) for records in (RECORDS, blank)))


@pytest.mark.parametrize(
    ("scope", "focus", "masked"),
    [
        ("none", [(1, 3)], set()),
        ("token", [(1, 3)], {1, 2}),
        ("parent", [(1, 3)], {3}),
        ("one_hop", [(1, 3)], {0, 3}),
        ("token_and_one_hop", [(1, 3)], {0, 1, 2, 3}),
        ("two_hop", [(1, 3)], {0, 3, 4}),
        ("null", [(1, 3)], {0, 1, 2, 3, 4, 5, 6}),
        ("path", [(1, 2), (5, 6)], {1, 2, 3, 4, 5}),
        ("context", [(1, 3), (5, 6)], {0, 3, 4, 6}),
    ],
)
def test_the_words_that_are_shown_as_masked(scope, focus, masked):
    assert masks.masked_words(scope, [2, 2, 3, 3, 3, 4, 6], focus) == masked
