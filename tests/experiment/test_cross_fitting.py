"""Cross-fitted runs, their calibrated scores and thresholds, on corpora whose labels are partly chance."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import cfie_jax
from cfie_jax.batching.batches import FILLER
from cfie_jax.batching.schedule import Schedule
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.devices import hardware
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.inference.predictor import Predictor
from cfie_jax.main import main
from cfie_jax.model.members import split_members
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.messages import CfieError
from tests.builders import (
    in_corpus_order,
    random_model,
    random_records,
    relation_config,
    relation_records,
    spans_of,
    tiny_config,
    write_corpus,
)

pytestmark = pytest.mark.xdist_group("cross_fitting")
SMALL = {"model__char_size": 0, "model__heads": ("x", "s"), "model__edge": "mlp", "mask__scope": "none"}
SMALL |= {"train__cross_fit": 3, "rules__tried": ("plain", "x_and_s"), "rules__s_shares": (0.5,), "rules__taus": (0.0,)}
SETTLED = {"train__epochs": 12, "train__keep": "last", "train__patience": 0, "train__batch_size": 32}
SETTLED |= {"train__eval_batch_size": 256, "model__input_dropout": 0.0, "model__hidden_dropout": 0.0}
SETTLED |= {"train__learning_rate": 0.02, "model__word_dropout": 0.0}
"""With these, every member learns all that can be learnt."""
KEPT = {"Ada": 0.95, "Bo Lind": 0.7, "Sorn": 0.2, "Upper Vale End": 0.85, "Acme": 0.6}
"""The chance that a name is annotated, and so the best score that it can get."""
KEPT_LABELS = {"no_relation": 0.45, "holds": 0.9, "knows": 0.45}
"""The chance that a pair keeps its label. Otherwise it gets any of the three."""


def noisy_entities(count, seed):
    rng = np.random.default_rng(seed)
    records = random_records([5 + number % 4 for number in range(count)], seed)
    return [
        dataclasses.replace(record, spans=[span for span in record.spans if rng.random() < KEPT[span.text]])
        for record in records
    ]


def noisy_relations(count, seed):
    rng, records = np.random.default_rng(seed), relation_records([6 + number % 3 for number in range(count)], seed)
    kept = [rng.random() < KEPT_LABELS[record.relations[0].label] for record in records]
    labels = [None if keeps else str(rng.choice(["no_relation", "holds", "knows"])) for keeps in kept]
    return [
        dataclasses.replace(record, relations=[dataclasses.replace(record.relations[0], label=label)])
        if label
        else record
        for record, label in zip(records, labels, strict=True)
    ]


def trained(folder, make_records, config):
    for seed, (name, size) in enumerate({"train": 500, "dev": 30, "test": 900}.items()):
        write_records(folder / f"{name}.jsonl", make_records(size, seed))
    config = dataclasses.replace(config, data=dataclasses.replace(config.data, dir=str(folder)))
    return folder / "run", config, cfie_jax.train(config, folder / "run")


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    settings = SETTLED | {"train__loss": "focal"}  # Its confidences are far from the chances.
    return trained(tmp_path_factory.mktemp("tagger"), noisy_entities, tiny_config(**SMALL, **settings))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    settings = SETTLED | {"model__encoder": "words", "model__input_features": ("role",), "model__readout_size": 32}
    config = relation_config(**SMALL | settings | {"rules__tried": ("plain", "offset_only")})
    return trained(tmp_path_factory.mktemp("classifier"), noisy_relations, config)


def test_folds_keep_documents_whole_and_spread_a_rare_label():
    records = [dataclasses.replace(each, doc_id=f"d{at // 4}") for at, each in enumerate(random_records([9] * 80))]
    for at in (0, 4, 8):
        records[at] = dataclasses.replace(records[at], spans=[dataclasses.replace(records[at].spans[0], label="RARE")])
    folds = Folds.of(records, tiny_config(train__cross_fit=3))
    assert (folds.numbers.reshape(-1, 4) == folds.numbers[::4, None]).all()
    assert sorted(folds.numbers[[0, 4, 8]]) == [1, 2, 3]
    assert (folds.left_out == (np.arange(4)[:, None] == folds.numbers)).all()


def test_one_long_document_is_dealt_by_its_records():
    records = [dataclasses.replace(each, doc_id="book") for each in random_records([9] * 30)]
    assert np.bincount(Folds.of(records, tiny_config(train__cross_fit=3)).numbers)[1:].min() >= 7


def test_a_member_sees_nothing_that_was_generated_from_its_fold():
    records = relation_records([8] * 12)
    extra = {"generator": "synco", "source": {"text": records[0].text}, "donor_id": records[5].id}
    generated = dataclasses.replace(relation_records([8], seed=9)[0], id="new", extra=extra)
    folds = Folds.of([*records, generated], relation_config(train__cross_fit=4))
    assert folds.records == records
    assert set(np.flatnonzero(folds.left_out[:, -1])) == {folds.numbers[0], folds.numbers[5]}


@pytest.mark.parametrize(
    ("count", "settings"),
    [(2, {}), (30, {"train__cross_fit_up_to": 29}), (30, {"model__heads": ("x",), "train__second_stage": "crt"})],
)
def test_one_model_is_trained_where_folds_do_not_suit(count, settings):
    assert Folds.of(random_records([9] * count), tiny_config(train__cross_fit=3, **settings)) is None


def test_members_take_equal_steps_over_exactly_their_own_sentences():
    config, records = tiny_config(), random_records([3] * 20 + [12] * 9 + [30])
    sentences = random_model(config, records)[2]
    left_out = np.arange(3)[:, None] == np.random.default_rng(0).choice(3, 30, p=[0.6, 0.3, 0.1])
    tags, widths = np.zeros(len(sentences.words), np.int32), []
    for member in range(3):
        schedule = Schedule(sentences, tags, (4, 12, 32), config.train, member, 4, False, left_out[member])
        steps = [schedule.rows(step) for step in range(schedule.steps_per_epoch)]
        rows = np.concatenate([rows for _, rows in steps])
        assert sorted(rows[rows != FILLER]) == np.flatnonzero(~left_out[member]).tolist()
        widths.append([width for width, _ in steps])
    assert widths[0] == widths[1] == widths[2]


def test_the_model_predicts_with_its_members_average(tagger):
    model, records = load_model(tagger[0]), noisy_entities(20, 7)
    predictor = Predictor(model)

    def logits(weights):
        other = predictor.with_model(dataclasses.replace(model, weights=weights))
        return in_corpus_order(other.blocks(other.encode(records), ["y"]), ["y"])["y"]

    alone = [logits(member) for member in split_members(model.weights)]
    assert len(alone) == tagger[2]["members"] == 4 and not np.allclose(alone[0], alone[1], atol=0.01)
    np.testing.assert_allclose(logits(model.weights), np.average(alone, 0, [3, 1, 1, 1]), atol=1e-5)


@pytest.mark.parametrize("run", ["tagger", "classifier"])
def test_each_training_record_is_predicted_by_the_member_that_left_it_out(run, request):
    folder, config, metrics = request.getfixturevalue(run)
    model, train = load_model(folder), load_splits(config)["train"]
    stored = cfie_jax.read(folder / "predictions" / "out_of_fold.jsonl", config.task)
    assert [record.text for record in stored] == [record.text for record in train]
    folds, predictor = Folds.of(train, config), Predictor(model)
    for member, weights in enumerate(split_members(model.weights)[1:], 1):
        rows = np.flatnonzero(folds.numbers == member)
        alone = predictor.with_model(dataclasses.replace(model, weights=weights))
        expected = alone.predict([train[row] for row in rows], model.rules[model.rule])
        found = [stored[row] for row in rows]
        assert spans_of(found) == spans_of(expected)
        scores = [[each.score for one in side for each in one.relations or one.spans] for side in (found, expected)]
        assert scores[0] == pytest.approx(scores[1], abs=2e-4)
    classes = metrics["out_of_fold"][metrics["rule"]]["classes"].values()
    assert all(row["support"] == row["train"] for row in classes)


@pytest.mark.parametrize("rule", ["plain", "x_and_s"])
def test_a_spans_score_is_the_chance_that_it_is_right(tagger, rule):
    gold = noisy_entities(600, 11)
    found = cfie_jax.load(tagger[0])(gold, rule, threshold=0.15)
    spans = [span for record in found for span in record.spans]
    for name, chance in KEPT.items():
        assert np.mean([span.score for span in spans if span.text == name]) == pytest.approx(chance, abs=0.1), name
    assert tagger[2]["test"][rule]["calibration_error"] < 0.05


def test_a_relations_score_is_the_chance_that_it_is_right_for_the_negative_label_too(classifier):
    found = [record.relations[0] for record in cfie_jax.load(classifier[0])(noisy_relations(200, 11))]
    scores = {label: np.mean([each.score for each in found if each.label == label]) for label in KEPT_LABELS}
    for label, held_out in classifier[2]["out_of_fold"][classifier[2]["rule"]]["classes"].items():
        assert scores[label] == pytest.approx(held_out["precision"] / 100, abs=0.12), label
    assert scores["holds"] > 0.8 and scores["no_relation"] == pytest.approx(0.45 + 0.55 / 3, abs=0.11)


@pytest.mark.parametrize("run", ["tagger", "classifier"])
def test_a_threshold_moves_precision_against_recall_both_ways(run, request):
    folder, config, metrics = request.getfixturevalue(run)
    extractor, rule, test = cfie_jax.load(folder), metrics["rule"], load_splits(config)["test"]
    usual = metrics["test"][rule]
    low, high = (extractor.evaluate(test, rule, threshold)["test"][rule] for threshold in (0.05, 0.75))
    assert low["micro_recall"] > usual["micro_recall"] > high["micro_recall"]
    assert low["micro_precision"] < usual["micro_precision"] < high["micro_precision"]
    for threshold, report in (("0.05", low), ("0.75", high)):
        assert usual["thresholds"][threshold]["micro_f1"] == pytest.approx(report["micro_f1"])
    assert "Precision against recall" in (folder / "report.html").read_text()


def test_every_listed_pair_is_answered_under_a_threshold(classifier):
    extractor, records = cfie_jax.load(classifier[0]), noisy_relations(20, 5)
    lowest, highest = ([each.relations[0] for each in extractor(records, threshold=value)] for value in (0, 1))
    assert "no_relation" not in {each.label for each in lowest}
    assert {each.label for each in highest} == {"no_relation"} and all(0 < each.score < 1 for each in highest)


def test_the_command_line_takes_a_threshold(tagger, tmp_path, capsys):
    model, test = ["--model", str(tagger[0])], ["--input", str(tagger[0].parent / "test.jsonl")]
    main(["predict", *model, *test, "--threshold", "0.8", "--output", str(tmp_path / "out.jsonl")])
    scores = [span.score for record in cfie_jax.read(tmp_path / "out.jsonl", "ner") for span in record.spans]
    assert min(scores) >= 0.8 and len(scores) == tagger[2]["test"][tagger[2]["rule"]]["thresholds"]["0.80"]["predicted"]
    main(["evaluate", *model, *test, "--threshold", "0.8", "--output", str(tmp_path / "out.json")])
    assert json.loads((tmp_path / "out.json").read_text())["threshold"] == 0.8
    assert "whose score is at least 0.8" in capsys.readouterr().out


@pytest.mark.parametrize("threshold", [80, -0.1, float("nan"), "0.5", True])
def test_a_threshold_that_is_no_chance_is_refused(tagger, threshold):
    with pytest.raises(CfieError, match="from 0 to 1"):
        cfie_jax.load(tagger[0])(noisy_entities(1, 0), threshold=threshold)


def test_a_run_resumes_from_its_own_settings_and_trains_only_the_missing_member(tagger, tmp_path):
    run = shutil.copytree(tagger[0], tmp_path / "run")
    shutil.rmtree(run / "members" / "2")
    logs = [(run / name).read_text() for name in ("log.jsonl", "members/1/log.jsonl")]
    with pytest.raises(CfieError, match=r"--config .*config\.json"):
        cfie_jax.train(dataclasses.replace(tagger[1], seed=1), run)
    assert cfie_jax.train(run / "config.json", run) == tagger[2]
    assert logs == [(run / name).read_text() for name in ("log.jsonl", "members/1/log.jsonl")]
    assert load_model(run).weights_sha256() == load_model(tagger[0]).weights_sha256()


def test_members_in_one_program_learn_what_they_learn_in_turn(tmp_path, monkeypatch, caplog):
    config = tiny_config(**SMALL, data__dir=str(write_corpus(tmp_path)), train__epochs=2)
    in_turn = cfie_jax.train(config, tmp_path / "in-turn")
    options = dataclasses.replace(hardware.CPU, seeds_together=8, decodes_on_device=True, few_programs=True)
    monkeypatch.setattr(hardware, "CPU", options)
    caplog.set_level("INFO", "cfie_jax")
    together = cfie_jax.train(config, tmp_path / "together")
    assert "Member 1, 2, 3, 4 of 4" in caplog.text
    first, second = (load_model(tmp_path / name).weights for name in ("in-turn", "together"))
    for name in first:
        np.testing.assert_allclose(first[name], second[name], atol=1e-3, err_msg=name)
    for split in ("out_of_fold", "test"):
        ours, theirs = (each[split]["x_and_s"] for each in (in_turn, together))
        assert ours["classes"] == theirs["classes"]
        assert ours["calibration_error"] == pytest.approx(theirs["calibration_error"], abs=2e-3)
