"""`train.start_from`: what is learnt and kept, what stays held out, and what is refused."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cfie_jax
from cfie_jax import CfieError
from cfie_jax.batching.vocabulary import TagSet
from cfie_jax.config.schema import freeze
from cfie_jax.corpus.records import Relation, from_tokens, write_records
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.corpus.splits.seen_texts import DEV, TRAINED, SeenTexts
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.warm_start.label_notes import unannotated
from cfie_jax.experiment.warm_start.learnt_from import read_past
from cfie_jax.experiment.warm_start.pseudo_labels import _with_guess, with_pseudo_labels
from cfie_jax.experiment.warm_start.replay import continued
from cfie_jax.experiment.warm_start.starting import prepare_run
from cfie_jax.tasks import learn_vocabulary
from cfie_jax.training.partial_labels import is_sure, marked, merged_into_outside
from tests.builders import random_records, tiny_config, unpacked

pytestmark = pytest.mark.xdist_group("starting")
SMALL = {"model__char_size": 0, "model__heads": ("x",), "model__edge": "none", "mask__scope": "none"}
SMALL |= {"train__cross_fit": 2, "rules__rule": "plain", "rules__tried": ("plain",), "data__test_share": 0.2}
SMALL |= {"train__epochs": 1, "train__min_epoch_steps": 40, "train__eval_batch_size": 128, "model__input_dropout": 0.0}
OLD, MORE = random_records([8] * 60), random_records([8] * 40, seed=1)


def only(labels, records):
    return [dataclasses.replace(each, spans=[span for span in each.spans if span.label in labels]) for each in records]


def texts(records):
    return {record.text for record in records}


def config_for(records, path, start=None, **changes):
    write_records(path, records)
    return tiny_config(data__train=str(path), train__start_from=start and str(start), **SMALL | changes)


def prepared(config):
    return prepare_run(load_splits(config), config)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A cross-fitted run that knows PER and ORG, with its config. Its texts have places too."""
    folder = tmp_path_factory.mktemp("old")
    config = config_for(only(("PER", "ORG"), OLD), folder / "train.jsonl")
    assert cfie_jax.train(config, folder / "run")["label_notes"]["new"] == []
    return folder / "run", config


def test_records_of_a_new_label_alone_add_it_to_the_old_ones(old, tmp_path, caplog):
    start, run = shutil.copytree(old[0], tmp_path / "private"), tmp_path / "run"
    config = config_for(only(("LOC",), MORE), tmp_path / "new.jsonl", start, train__epochs=2)
    caplog.set_level("INFO", "cfie_jax")
    metrics = cfie_jax.train(config, run)
    absent = ["ORG", "PER"]
    assert metrics["label_notes"] == {"new": ["LOC"], "absent_from_dev": absent, "absent_from_test": absent}
    assert "new to the model: LOC" in caplog.text and "mention in test: ORG, PER" in caplog.text
    assert metrics["members"] == 3 and metrics["start"]["replayed"] == {"train": len(load_splits(old[1])["train"])}
    assert texts(cfie_jax.read(run / "predictions/out_of_fold.jsonl", "ner")) <= texts(MORE)

    moved, log = start.rename(tmp_path / "moved"), (run / "log.jsonl").read_text()
    again = dataclasses.replace(config, train=dataclasses.replace(config.train, start_from=str(moved / "model")))
    assert cfie_jax.train(again, run) == metrics and (run / "log.jsonl").read_text() == log
    shutil.copytree(run, tmp_path / "other")
    for other, message in (
        (tmp_path / "other", "gives another model"),
        (run, "write over"),
        (run / "model", "write over"),
    ):
        with pytest.raises(CfieError, match=message):
            cfie_jax.train(config_for(only(("LOC",), MORE), tmp_path / "new.jsonl", other, train__epochs=2), run)

    shutil.rmtree(moved)
    assert {each.name for each in (run / "model").iterdir()} == {"model.json", "weights.safetensors"}
    assert str(tmp_path) not in (run / "model/model.json").read_text()
    scores = cfie_jax.load(run).evaluate(random_records([8] * 30, seed=2))["test"]["plain"]["classes"]
    assert {label: each["f1"] for label, each in scores.items()} == {"LOC": 100, "ORG": 100, "PER": 100}


@pytest.mark.parametrize("copied", [False, True], ids=["run", "copied model"])
def test_a_grown_file_keeps_its_splits_and_folds(old, tmp_path, copied):
    start = shutil.copytree(old[0] / "model", tmp_path / "copy") if copied else old[0]
    config = config_for(only(("PER", "ORG"), OLD) + MORE, tmp_path / "grown.jsonl", start)
    before, corpus = load_splits(old[1]), prepared(config)
    assert texts(load_splits(config)["test"]) & texts(before["train"])  # What the splitter alone would do.
    assert all(texts(corpus.splits[name]) & texts(OLD) == texts(before[name]) for name in before)
    assert sum(map(len, corpus.splits.values())) == 100 and all(
        texts(each) & texts(MORE) for each in corpus.splits.values()
    )

    def folds_by_text(folds):
        return dict(zip((each.text for each in folds.records), folds.numbers.tolist(), strict=True))

    earlier = folds_by_text(Folds.of(before["train"], old[1]))
    assert not earlier.items() <= folds_by_text(Folds.of(corpus.splits["train"], config)).items()
    assert earlier.items() < folds_by_text(Folds.of(corpus.splits["train"], config, corpus.seen)).items()


def test_a_given_split_loses_what_was_trained_on(old, tmp_path):
    trained = load_splits(old[1])["train"]
    write_records(tmp_path / "test.jsonl", trained[:3] + MORE[:2])
    config = config_for(
        only(("PER", "ORG"), MORE[2:]), tmp_path / "new.jsonl", old[0], data__test=str(tmp_path / "test.jsonl")
    )
    corpus = prepared(config)
    assert texts(corpus.splits["test"]) == texts(MORE[:2]) and corpus.start_notes["left_out"] == {"test": 3}
    assert texts(corpus.splits["train"]) >= texts(trained) and texts(corpus.splits["dev"]) > texts(
        load_splits(old[1])["dev"]
    )
    write_records(tmp_path / "test.jsonl", trained[:3])
    with pytest.raises(CfieError, match="test split has no labelled record left"):
        prepared(config)


def test_a_model_from_elsewhere_is_taught_from_and_predicts_nothing_out_of_fold(old, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "cache"))
    config = config_for(
        only(("LOC",), MORE), tmp_path / "new.jsonl", shutil.copytree(old[0] / "model", tmp_path / "copy")
    )
    corpus = with_pseudo_labels(prepared(config), config)
    assert "Nothing records which texts" in caplog.text and not corpus.start_notes["texts_known"]
    gold = {each.text: {(span.start, span.label) for span in each.spans} for each in MORE}
    for name, labels in (("train", "PER LOC ORG"), ("dev", "PER LOC ORG"), ("test", "LOC")):
        for record in corpus.splits[name]:
            assert {(span.start, span.label) for span in record.spans} == {
                each for each in gold[record.text] if each[1] in labels
            }
            assert not unannotated(record)
    folds = Folds.of(corpus.splits["train"], config, corpus.seen)
    assert folds.members == 3 and not folds.records


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "ed"}, "task is ner there and ed here"),
        (
            {"model__word_size": 9, "model__scheme": "bioes"},
            "model.word_size is 8 there and 9 here; model.scheme is bio",
        ),
        ({"model__span_model": "always"}, "a tagger and model.span_model is always"),
        ({"data__folds": 2}, "needs data.folds=0"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(old, tmp_path, changes, message):
    with pytest.raises(CfieError, match=message):
        cfie_jax.train(config_for(MORE, tmp_path / "new.jsonl", old[0], **changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("name", "changed"), [("format-1", False), ("format-3", False), ("format-3", True)])
def test_a_run_of_an_earlier_release_tells_what_it_was_trained_on(name, changed, tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked(name, tmp_path))
    trained = cfie_jax.read("train.jsonl", "ner")
    write_records("train.jsonl" if changed else "new.jsonl", trained[20:] + MORE)
    settings = json.loads(Path("run/config.json").read_text())["config"]
    settings["data"] |= {"dir": None, "train": "train.jsonl" if changed else "new.jsonl", "test_share": 0.3}
    settings["train"]["start_from"] = "run"
    corpus = prepared(freeze(settings))
    assert corpus.seen.complete and corpus.start_notes["moved"] and bool(corpus.start_notes["replayed"]) != changed
    held = texts(cfie_jax.read("dev.jsonl", "ner") + cfie_jax.read("test.jsonl", "ner"))
    assert not texts(corpus.splits["dev"] + corpus.splits["test"]) & (texts(trained) - held)
    assert (max(corpus.seen.roles.values()) == 2) == (name == "format-3" and not changed)


def test_a_document_is_known_by_its_passages_and_a_fold_only_while_its_member_lives():
    first, second, third = (from_tokens("", [text]) for text in ("Ada left Acme. Bo came.", "Bo sang.", "Cy hid."))
    seen = SeenTexts("salt").with_run({"train": [first, second], "dev": [third]}, [1, 3], 4)
    assert [seen.role(text) for text in ("ada  left acme.", "Ada left Acme. New.", "Cy hid.", "New.")] == [
        1,
        1,
        DEV,
        None,
    ]
    assert seen.role("Bo came. Bo sang.") == TRAINED and seen.role("Bo came. This is mostly a new text.") is None
    assert [seen.fold(text, 2, 2) for text in ("Bo came.", "Bo sang.", "Cy hid.")] == [1, TRAINED, 2]
    later = seen.with_run({"train": [third], "test": [first]}, [1], 2)
    assert [later.role(each.text) for each in (first, second, third)] == [1, TRAINED, 1]


def test_a_taught_event_comes_with_its_arguments_and_yields_to_annotations():
    def event(*spans, links=()):
        return from_tokens("", list("abcd"), spans, relations=[Relation(args, role) for args, role in links])

    config = tiny_config(task="events")
    guess = event((0, 1, "Go"), (1, 2, "ARG"), (2, 3, "Go"), (3, 4, "ARG"), links=[((0, 1), "who"), ((2, 3), "who")])
    record = event((2, 3, "Eat"), (3, 4, "ARG"), links=[((0, 1), "who")])
    result = _with_guess(record, guess, {"Go"}, learn_vocabulary([guess], config), config)
    assert [(span.text, span.label) for span in result.spans] == [("c", "Eat"), ("d", "ARG"), ("a", "Go"), ("b", "ARG")]
    assert [(link.args, link.extra) for link in result.relations] == [((0, 1), {}), ((2, 3), {"model_labelled": True})]


def test_an_unsure_unit_counts_a_new_label_as_right():
    logits = np.log([[0.1, 0.2, 0.7]] * 2)
    merged = merged_into_outside(logits, np.array([True, False]), TagSet(["old", "new"], "open"), {"new"})
    np.testing.assert_allclose(np.exp(merged), [[0.8, 0.2, 0], [0.1, 0.2, 0.7]], atol=1e-6)


def test_the_span_model_is_unsure_of_a_new_label_only_on_a_bare_candidate_of_a_replayed_sentence():
    gold = marked(np.ones((2, 1, 7), int), None, np.array([True, False]))
    sure = is_sure(np.array([[[True, False], [False, False]]] * 2), gold, ["old", "new"], {"new"})
    assert np.argwhere(~sure).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize("given", ["only new records", "a new copy"])
def test_records_that_were_deleted_from_the_corpus_are_not_replayed(tmp_path, given):
    word_list = {"model__encoder": "word_list", "train__cross_fit": 0}
    config = config_for(OLD, tmp_path / "old.jsonl", **word_list)
    cfie_jax.train(config, tmp_path / "run")
    deleted = texts(load_splits(config)["train"][:5])
    left = [each for each in OLD if each.text not in deleted]
    write_records(tmp_path / "old.jsonl", left if given == "only new records" else OLD)
    config = config_for(MORE if given == "only new records" else left + MORE, tmp_path / "new.jsonl", tmp_path / "run")
    past, known = read_past(tmp_path / "run", "", config), learn_vocabulary(OLD, config)
    splits, _ = continued(load_splits(config), past, known, config)
    assert set().union(*map(texts, splits.values())) == texts(left + MORE)
