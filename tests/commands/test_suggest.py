"""`cfie suggest`, with a stored run that was cross-fitted."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import cfie_jax
from cfie_jax.corpus.records import write_records
from cfie_jax.main import main
from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.training_texts import TrainingTexts
from tests.builders import random_records, spans_of, unpacked


@pytest.fixture
def cross_fitted(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked("format-3", tmp_path))


def suggest(*flags, model="run"):
    assert main(["suggest", "--model", model, "--output", "out.jsonl", *flags]) == 0
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_a_pool_gives_new_texts_whose_guesses_are_not_labels(cross_fitted, capsys):
    train, fresh = cfie_jax.read("train.jsonl", "ner"), random_records([8] * 40, seed=9)
    pool = [dataclasses.replace(each, id=f"p{at}", spans=(), labelled=False) for at, each in enumerate(fresh * 2)]
    write_records("mixed.jsonl", [*train[:3], *pool, *(dataclasses.replace(each, labelled=False) for each in train)])
    lines = suggest("--input", "mixed.jsonl", "--count", "6")
    out, err = capsys.readouterr()
    assert "3 labelled text(s) are left out" in err and "warning" not in err and lines[0]["id"] in out
    assert len({line["text"] for line in lines}) == 6 and all(line["id"].startswith("p") for line in lines)
    assert not any(Texts(each.text for each in train).has_near_copy(line["text"]) for line in lines)
    assert lines[0]["reason"].startswith("may hold") and any(line["spans"] for line in lines)
    assert main(["check", "--task", "ner", "--input", "out.jsonl"]) == 2
    assert "no labels" in capsys.readouterr().err


def test_a_planted_error_is_found_from_the_out_of_fold_predictions(cross_fitted, capsys):
    train = cfie_jax.read("train.jsonl", "ner")
    stored = {each.id: spans_of([each]) for each in cfie_jax.read("run/predictions/out_of_fold.jsonl", "ner")}
    records = [each for each in train if each.spans and spans_of([each]) == stored.get(each.id)]
    first, *others = records[0].spans
    records[0] = dataclasses.replace(records[0], spans=[dataclasses.replace(first, label="SLIP"), *others])
    write_records("edited.jsonl", records)
    [line] = suggest("--input", "edited.jsonl", model="run/model")
    [doubt] = line["doubts"]
    assert line["id"] == records[0].id and line["spans"][0]["label"] == doubt["annotated"]["label"] == "SLIP"
    assert (doubt["kind"], doubt["predicted"]["label"]) == ("wrong_label", first.label)
    assert "0 are predicted now" in capsys.readouterr().err


def test_without_out_of_fold_predictions_it_warns_and_a_labelled_file_can_be_a_pool(cross_fitted, capsys):
    Path("run/predictions/out_of_fold.jsonl").unlink()
    suggest("--input", "train.jsonl")
    assert "warning: The model trained on" in capsys.readouterr().err
    shutil.copytree("run/model", "alone")
    lines = suggest("--input", "train.jsonl", "--mode", "pool", "--count", "48", model="alone")
    assert lines and all(line["labelled"] is False and "doubts" not in line for line in lines)
    assert all("score" in span for line in lines for span in line["spans"])
    assert "training texts are unknown" in capsys.readouterr().err


def test_training_texts_come_from_the_data_files_only_while_those_are_unchanged(cross_fitted):
    expected = TrainingTexts.of("run", "ner").texts
    Path("run/predictions/out_of_fold.jsonl").unlink()
    assert expected and TrainingTexts.of("run", "ner") == TrainingTexts(expected)
    write_records("train.jsonl", random_records([6] * 30, seed=5))
    assert TrainingTexts.of("run", "ner").texts is None


def test_the_texts_of_dev_and_test_count_as_annotated(tmp_path):
    folder = unpacked("format-4", tmp_path)
    tested = {each.text for each in cfie_jax.read(folder / "run/predictions/test.jsonl", "joint")}
    assert tested and tested < set(TrainingTexts.of(folder / "run", "joint").held_out)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input train.jsonl --count 0", "at least one"),
        ("--input train.jsonl --output train.jsonl", "is the input"),
        ("--input train.jsonl --output run/predictions/out_of_fold.jsonl", "belongs to the run"),
        ("--input pool.txt --output train.jsonl", "may hold annotations"),
        ("--input pool.txt --mode errors", "has no labels"),
        ("--input absent.txt", "cannot be read"),
    ],
)
def test_mistakes_are_refused(flags, message, cross_fitted, capsys):
    Path("pool.txt").write_text("Ada left.\nBo came.\n")
    assert main(["suggest", "--model", "run", *flags.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--input pool.txt --to label_studio", "--input train.jsonl --mode errors"])
def test_an_output_is_replaced_only_until_somebody_edits_it(flags, cross_fitted):
    Path("pool.txt").write_text("Ada left.\nBo came.\n")
    command, output = ["suggest", "--model", "run", *flags.split(), "--output", "edited.json"], Path("edited.json")
    output.write_text("")
    assert main(command) == main(command) == 0
    output.write_text(edited := output.read_text().replace('"text"', '"checked": true, "text"'))
    assert "checked" in edited and main(command) == 2 and output.read_text() == edited
