"""Runs that train other models first: on the frozen encoder, to label raw text, or as a teacher."""

import contextlib
import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from etils import epath

import cfie_jax
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import from_tokens, write_records
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.experiment import held_out, preparation, stages, unfreezing
from cfie_jax.experiment.model_labels import confident, unlabelled_sentences, variations
from cfie_jax.experiment.preparation import prepare
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.model.members import split_members
from cfie_jax.model.weights import BERT
from cfie_jax.storage.model_folder import load_model
from cfie_jax.suggesting.training_texts import TrainingTexts
from cfie_jax.support.messages import CfieError
from cfie_jax.training.checkpoints import Checkpoint
from cfie_jax.training.step import make_optimiser
from tests.builders import (
    random_records,
    relation_config,
    relation_records,
    spans_of,
    tiny_config,
    write_corpus,
    write_relation_corpus,
)

pytestmark = pytest.mark.xdist_group("stages")
SMALL = {"model__char_size": 0, "model__heads": ("x",), "model__edge": "mlp", "mask__scope": "none"}
SMALL |= {"rules__tried": ("plain",), "data__spacy_model": "blank:en", "train__epochs": 6, "train__keep": "last"}
SMALL |= {"train__patience": 0, "train__eval_batch_size": 64, "model__input_dropout": 0.0, "model__hidden_dropout": 0.0}
SMALL |= {"model__word_dropout": 0.0, "train__warmup_steps": 1}


def changed(config, **sections):
    return dataclasses.replace(
        config, **{name: dataclasses.replace(getattr(config, name), **keys) for name, keys in sections.items()}
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("corpus"), (64, 24, 24))
    (folder.parent / "pool.txt").write_text("".join(f"{each.text}\n" for each in random_records([7] * 40, seed=7)))
    return {"data__dir": str(folder), "data__unlabelled": str(folder.parent / "pool.txt")}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, tiny_bert, data):
    encoder = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_layers": (1,)}
    encoder |= {"model__bert_frozen": True, "model__bert_keeps_words": True, "train__tune_encoder": "auto"}
    config = tiny_config(**SMALL, **encoder, **data, train__cross_fit=2, train__encoder_epochs=2)
    folder = tmp_path_factory.mktemp("tuned")
    return folder, config, cfie_jax.train(config, folder)


def test_the_encoder_is_tuned_after_a_frozen_model_whose_out_of_fold_predictions_are_kept(tuned):
    folder, config, metrics = tuned
    model, first = load_model(folder), load_model(folder / "first")
    assert metrics["encoder"] == "tuned" and model.config.model.tunes_bert and not first.config.model.tunes_bert
    assert (len(split_members(model.weights)), len(split_members(first.weights))) == (1, 3)
    moved = model.weights[f"{BERT}blocks/inner/kernel"] - read_bert(model.encoder, 1)["blocks/inner/kernel"]
    assert 0 < np.abs(moved).max() < 0.01
    assert metrics["test"]["plain"]["micro_f1"] > 90 and "test" not in json.loads(
        (folder / "first/metrics.json").read_text()
    )
    assert len(TrainingTexts.of(folder, "ner").out_of_fold) == len(load_splits(config)["train"])
    scored = cfie_jax.read(folder / "predictions/test.jsonl", "ner")
    assert spans_of(cfie_jax.load(folder)([each.text for each in scored])) == spans_of(scored)


def test_the_model_is_an_average_of_the_weights_before_and_after_tuning(tuned):
    folder, name = tuned[0], "heads/x/bias"
    before, kept = (split_members(load_model(each).weights)[0] for each in (folder / "first", folder))
    with contextlib.closing(Checkpoint(epath.Path(folder / "checkpoints/best"))) as best:
        after = best.restore(jax.device_put(kept))
    assert np.abs(after[name] - before[name]).max() > 1e-3
    np.testing.assert_allclose(kept[name], 0.3 * before[name] + 0.7 * after[name], atol=1e-6)


def test_model_labelled_records_are_trained_on_and_count_for_nothing_else(tuned):
    folder, _, metrics = tuned
    labelled = cfie_jax.read(folder / "predictions/model_labelled.jsonl", "ner")
    assert 0 < len(labelled) == metrics["model_labelled"]
    assert load_model(folder).vocabulary.mentions == load_model(folder / "first").vocabulary.mentions
    assert {each.text for each in labelled}.isdisjoint(TrainingTexts.of(folder, "ner").texts)


def test_a_run_keeps_its_choice_on_a_slower_machine_and_repeats_no_training(tuned, tmp_path, monkeypatch, capsys):
    folder, _, metrics = tuned
    shutil.copytree(folder, tmp_path / "run")
    (tmp_path / "run/metrics.json").unlink()
    monkeypatch.setattr(unfreezing, "MOST_CPU_MINUTES", 0)
    assert cfie_jax.train(resolve(str(tmp_path / "run/config.json")), tmp_path / "run") == metrics
    assert (tmp_path / "run/log.jsonl").read_text() == (folder / "log.jsonl").read_text()


@pytest.mark.parametrize(
    ("choice", "minutes", "tunes", "said"),
    [("auto", 60, True, "about 1 minute"), ("auto", 0, False, "stays frozen"), ("always", 0, True, "then tuning")],
)
def test_a_cpu_tunes_the_encoder_only_within_its_time(
    tuned, tmp_path, monkeypatch, caplog, choice, minutes, tunes, said
):
    config = changed(tuned[1], train={"tune_encoder": choice})
    monkeypatch.setattr(unfreezing, "MOST_CPU_MINUTES", minutes)
    with caplog.at_level("INFO", "cfie_jax"):
        chosen = stages.encoder_choice(prepare(load_splits(config), config), config, RunFolder(tmp_path))
    assert bool(chosen) == tunes and said in caplog.text


def test_a_machine_with_little_memory_leaves_the_encoder_frozen(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(unfreezing, "_BYTES_A_WEIGHT", 1e12)
    assert not stages.encoder_choice(prepare(load_splits(tuned[1]), tuned[1]), tuned[1], RunFolder(tmp_path))


def test_a_tuned_model_is_a_start_for_the_same_config(tuned, tmp_path):
    folder, config, _ = tuned
    still = {"start_from": str(folder), "bert_learning_rate": 1e-12, "cross_fit": 0}
    metrics = cfie_jax.train(changed(config, train=still, data={"unlabelled": None}), tmp_path)
    name = f"{BERT}blocks/inner/kernel"
    np.testing.assert_allclose(load_model(tmp_path).weights[name], load_model(folder).weights[name], atol=1e-6)
    assert metrics["start"]["weights_sha256"] == load_model(folder).weights_sha256()
    assert metrics["test"]["plain"]["micro_f1"] > 90


def test_a_student_learns_from_its_teacher_and_the_report_compares_them(tuned, data, tmp_path):
    config = tiny_config(**SMALL | {"train__epochs": 2}, **data, train__teacher=str(tuned[0]))
    metrics = cfie_jax.train(config, tmp_path)
    both = metrics["distilled"]
    assert both["teacher"]["micro_f1"] == pytest.approx(tuned[2]["test"]["plain"]["micro_f1"])
    assert both["student"]["micro_f1"] == metrics["test"]["plain"]["micro_f1"] > 90
    assert metrics["model_labelled"] > 4 * len(load_splits(config)["train"])
    assert all(row["words_per_second"] > 0 for row in both.values())
    assert "Teacher and student" in (tmp_path / "report.html").read_text()


def test_a_student_of_relations_trains_its_own_teacher(tuned, tmp_path, monkeypatch):
    write_relation_corpus(tmp_path, (96, 21, 19))
    bare = [dataclasses.replace(each, relations=(), labelled=False) for each in relation_records([7] * 12, seed=8)]
    write_records(tmp_path / "pool.jsonl", bare)
    settings = SMALL | {"data__dir": str(tmp_path), "model__encoder": "words", "model__input_features": ("role",)}
    teacher = changed(relation_config(**settings), train={"tune_encoder": "always", "encoder_epochs": 1})
    encoder = {name: getattr(tuned[1].model, name) for name in ("encoder", "bert", "bert_layers", "bert_frozen")}
    monkeypatch.setattr(preparation, "resolve", lambda _: changed(teacher, model=encoder | {"bert_keeps_words": True}))
    student = relation_config(**settings, train__teacher="best", data__unlabelled=str(tmp_path / "pool.jsonl"))
    metrics = cfie_jax.train(student, tmp_path / "run")
    of_teacher = json.loads((tmp_path / "run/teacher/metrics.json").read_text())
    assert of_teacher["encoder"] == "tuned" and metrics["model_labelled"] == 12
    assert metrics["distilled"]["teacher"]["micro_f1"] == pytest.approx(of_teacher["test"]["plain"]["micro_f1"])


def test_a_run_that_is_stopped_in_its_first_stage_can_be_finished(tuned, tmp_path):
    folder, config, _ = tuned
    shutil.copytree(folder / "first", tmp_path / "first", ignore=shutil.ignore_patterns("metrics.json", "model"))
    shutil.copy(folder / "config.json", tmp_path)
    metrics = cfie_jax.train(changed(config, train={"finish": True}), tmp_path)
    assert metrics["encoder"] == "frozen" and metrics["test"]["plain"]["micro_f1"] > 90


def test_a_small_dev_split_is_joined_by_the_first_stages_out_of_fold_predictions(tuned, tmp_path, monkeypatch):
    folder, config, metrics = tuned
    shutil.copytree(folder, tmp_path / "run")
    monkeypatch.setattr(held_out, "SMALL_DEV", 1)
    assert cfie_jax.train(config, tmp_path / "run").keys() == metrics.keys()
    assert load_model(tmp_path / "run").calibrations != load_model(folder).calibrations


def test_a_teacher_that_trained_on_the_test_texts_is_refused(tuned, data, tmp_path):
    train, dev, test = (f"{data['data__dir']}/{name}.jsonl" for name in ("train", "dev", "test"))
    config = tiny_config(**SMALL, data__train=test, data__dev=dev, data__test=train, train__teacher=str(tuned[0]))
    with pytest.raises(CfieError, match=r"was trained on .* sentences of this run's dev or test"):
        cfie_jax.train(config, tmp_path)


def test_unlabelled_texts_never_overlap_a_split(write):
    long = [
        "The",
        "council",
        "of",
        "Sorn",
        "met",
        "on",
        "Monday",
        "to",
        "hear",
        "the",
        "case",
        "against",
        "the",
        "old",
        "mill",
    ]
    splits = {"train": [from_tokens("1", ["Ada", "left", "."])], "test": [from_tokens("2", [*long, "."])]}
    lines = ["ada left", " ".join(long).upper(), f"Yes, {' '.join(long[:9])} it.", "Bo came. Ada left.", "Bo came."]
    config = tiny_config(data__unlabelled=str(write("pool.txt", "\n".join(lines))), data__spacy_model="blank:en")
    assert [each.tokens for each in unlabelled_sentences(config, splits)] == [["Bo", "came", "."]]


def test_only_sure_sentences_are_kept_and_those_of_rare_labels_first():
    def answer(name, *found):
        record = from_tokens(name, ["a", "b"], [(at, at + 1, label) for at, (label, _) in enumerate(found)])
        spans = [dataclasses.replace(span, score=score) for span, (_, score) in zip(record.spans, found, strict=True)]
        return dataclasses.replace(record, spans=spans)

    train = [answer("1", ("PER", None), ("PER", None)), answer("2", ("ORG", None))]
    answers = [answer("common", ("PER", 0.9)), answer("doubtful", ("ORG", 0.9), ("PER", 0.4)), answer("empty")]
    answers += [answer("rare", ("ORG", 0.8)), answer("one too many", ("PER", 0.9))]
    kept = confident(lambda sentences, threshold: sentences, answers, train, tiny_config())
    assert [each.id for each in kept] == ["rare", "common"]


def test_variations_are_unlabelled_and_mostly_new():
    train = random_records([12] * 20)
    varied = variations(train, seed=0)
    assert not any(each.spans or each.labelled for each in varied) and varied == variations(train, seed=0)
    assert len({each.text for each in varied} - {each.text for each in train}) > 2 * len(train)


def test_lower_layers_learn_more_slowly():
    train = tiny_config(train__layer_decay=0.5, train__bert_learning_rate=0.05, train__warmup_steps=1).train
    weights = {
        f"{BERT}blocks/inner/kernel": np.zeros((3, 1, 1)),
        f"{BERT}pieces": np.zeros(1),
        "heads/x/bias": np.zeros(1),
    }
    optimiser = make_optimiser(train, 1)
    updates, _ = optimiser.update({name: each + 1 for name, each in weights.items()}, optimiser.init(weights), weights)
    assert np.concatenate([updates[name].ravel() for name in weights]) / -0.05 == pytest.approx(
        [0.25, 0.5, 1, 0.125, 1], 1e-3
    )
