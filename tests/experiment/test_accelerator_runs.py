"""Whole runs with hardware=accelerator, on the CPU."""

import dataclasses
import json
import os
import signal

import numpy as np
import pytest
from etils import epath

import cfie_jax
from cfie_jax.batching.schedule import Schedule
from cfie_jax.devices import staging
from cfie_jax.devices.hardware import ACCELERATOR, CPU
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.experiment import fitting, pipeline
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.inference.predictor import Predictor
from cfie_jax.main import main
from cfie_jax.model.trained import Model
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.messages import Stopped
from cfie_jax.tasks.tagger import TaggerTask
from cfie_jax.training.trainer import Trainer
from tests.builders import (
    in_corpus_order,
    random_model,
    random_records,
    spans_of,
    tiny_config,
    tiny_flags,
    write_corpus,
)

pytestmark = pytest.mark.xdist_group("accelerator")
SMALL = {"model.heads": ("x", "s"), "model.char_size": 0, "train.epochs": 6, "train.log_steps": 4}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("data"), (48, 21, 40))


def config_for(data, **changes):
    return tiny_config(**SMALL | {"data.dir": str(data), "hardware": "accelerator"} | changes)


def read(folder, name):
    return json.loads((folder / name).read_text())


def losses(folder):
    return [json.loads(line)["loss"] for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    cfie_jax.train(config_for(data, seed=1), folder)
    return folder


def test_dev_tuning_and_test_share_their_programs_and_the_time_is_accounted_for(alone):
    spent = read(alone, "timings.json")
    others = ("jit(slice)", "jit(_around_arguments)")  # Orbax's, and the masks that the report draws.
    names = sorted(each["name"] for each in spent["programs"]["each"] if each["name"] not in others)
    assert names == [f"jit({name})" for name in ("decode", "initialise", "logits", "snapshot", "update")]
    assert spent["seconds"].keys() >= {"prepare", "compile", "train", "dev", "checkpoints", "tune", "test", "write"}
    assert sum(spent["seconds"].values()) == pytest.approx(spent["total_seconds"], abs=0.1)
    assert (spent["hardware"], spent["products"]) == ("accelerator", "bf16")
    decodings = len(read(alone, "metrics.json")["rules"]) + len(TaggerTask.runner_up_shifts)
    assert 0 < spent["bytes_to_host"]["test"] <= 40 * 8 * decodings * (2 + 4)  # A tag and a confidence, and no logits.


def test_the_run_scores_as_its_model_does_on_either_hardware(alone, data):
    metrics, gold = read(alone, "metrics.json"), cfie_jax.read(data / "test.jsonl", "ner")
    stored, model = cfie_jax.read(alone / "predictions/test.jsonl", "ner"), load_model(alone)
    assert metrics["test"][metrics["rule"]]["micro_f1"] > 80
    for hardware in ("accelerator", "cpu"):
        config = dataclasses.replace(model.config, hardware=hardware)
        assert spans_of(cfie_jax.Extractor(dataclasses.replace(model, config=config))(gold)) == spans_of(stored)


def test_a_stopped_run_resumes_to_the_same_bits(alone, data, tmp_path, monkeypatch):
    train_step = Trainer.train_step

    def stopping(trainer):
        if trainer.step == 14:
            os.kill(os.getpid(), signal.SIGTERM)
        return train_step(trainer)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Trainer, "train_step", stopping)
        cfie_jax.train(config_for(data, seed=1), tmp_path)
    assert max(map(int, os.listdir(tmp_path / "checkpoints/latest"))) == 15
    assert cfie_jax.train(config_for(data, seed=1), tmp_path) == read(alone, "metrics.json")
    assert load_model(tmp_path).weights_sha256() == load_model(alone).weights_sha256()


def test_compare_trains_the_seeds_in_one_program_and_each_as_it_is_alone(alone, data, tmp_path, capsys):
    settings = SMALL | {"model.heads": "x,s", "data.dir": data, "hardware": "accelerator"}
    settings |= {"compare.systems": "x_only", "compare.seeds": 2, "train.cross_fit": 0, "model.recase": False}
    flags = tiny_flags(settings, "model.encoder_size", "model.char_hidden_size")
    assert main(["compare", "--config", "ner:light", "--workdir", str(tmp_path), *flags]) == 0
    assert "Running x_only, seed 0, 1" in capsys.readouterr().err
    spent = read(tmp_path / "systems/x_only/seed1", "timings.json")
    assert [each["name"] for each in spent["programs"]["each"]].count("jit(update)") == 1 and spent["seeds"] == [0, 1]
    by_seed = {read(each, "config.json")["config"]["seed"]: losses(each) for each in (tmp_path / "trained").iterdir()}
    assert by_seed[1] == pytest.approx(losses(alone), rel=0.01) and by_seed[0] != pytest.approx(by_seed[1], rel=0.01)


def test_seeds_that_do_not_fit_together_are_trained_in_turn(data, tmp_path, monkeypatch):
    calls = []

    def fit(trainer, *_):
        calls.append([each.seed for each in trainer.schedules])
        if len(calls[-1]) > 1:
            raise ValueError("RESOURCE_EXHAUSTED: out of memory")
        return [({}, 1)]

    monkeypatch.setattr(fitting, "fit", fit)
    monkeypatch.setattr(pipeline, "tune_and_score", lambda *_: {})
    monkeypatch.setattr(pipeline, "note_in_cache", lambda _: None)
    pipeline.run({config_for(data, seed=seed): RunFolder(epath.Path(tmp_path, str(seed))) for seed in (0, 1)})
    assert calls == [[0, 1], [0], [1]]


def test_a_short_run_takes_the_same_batches_in_three_shapes():
    config, widths = tiny_config(), range(3, 33, 3)
    sentences = random_model(config, random_records([*range(1, 31)] * 5))[2]
    every, few = (Schedule(sentences, sentences.words, widths, config.train, 5, 1, each) for each in (False, True))
    assert (len(set(every.shapes.values())), len(set(few.shapes.values()))) == (10, 3)
    for step in range(2 * every.steps_per_epoch):
        (_, own), (_, padded) = every.batch(step), few.batch(step)
        assert (padded[:, : own.shape[1]] == own).all() and not padded[:, own.shape[1] :].any()


def test_a_frozen_encoders_states_stay_on_the_device_where_they_fit(tiny_bert, monkeypatch):
    settings = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_frozen": True}
    config, records = tiny_config(model__edge="mlp", mask__scope="none", **settings), random_records([2, 4, 3] * 3)
    records = [each for each in records if max(map(len, each.tokens)) < 20]
    architecture, weights, _ = random_model(config, records)
    model = Model(config, architecture.vocabulary, None, open_pretrained(str(tiny_bert)), (9,), (), weights)
    small = dataclasses.replace(ACCELERATOR, encoder_grids=((2, 32),), resident_tokens=16)

    def logits(predictor):
        sentences = predictor.encode(records, use_cache=False)
        on_device = predictor.evaluator(sentences, ["y"]).loaded.feed.tables.states is not None
        return on_device, in_corpus_order(predictor.blocks(sentences, ["y"]), ["y"])["y"]

    plain, predictor = logits(Predictor(model, make_mesh(), CPU))[1], Predictor(model, make_mesh(), small)
    stays, kept = logits(predictor)
    monkeypatch.setattr(staging, "states_fit", lambda *_: False)
    still_stays, sent = logits(predictor)
    assert stays and not still_stays and (kept == sent).all()
    assert 0 < np.linalg.norm(kept - plain) < 0.05 * np.linalg.norm(plain)
