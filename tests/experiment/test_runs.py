"""Whole runs, through the command line and the Python API."""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
import spacy

import cfie_jax
from cfie_jax import CfieError
from cfie_jax.corpus.records import write_records
from cfie_jax.effects import RULES
from cfie_jax.main import main
from cfie_jax.support.files import absolute
from tests.builders import TINY, random_records, spans_of, tiny_flags, write_corpus

TAGGING_RULES = [name for name in RULES if name != "released"]
pytestmark = pytest.mark.xdist_group("runs")

FLAGS = ["--config", "ner:light", *tiny_flags({"train.epochs": 8, "rules.confidence": 0}, "model.encoder_size")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    data = write_corpus(tmp_path_factory.mktemp("data"))
    return [*FLAGS, "--config.data.spacy_model=en_core_web_sm", f"--config.data.dir={data}"]


@pytest.fixture(scope="module")
def run(flags, tmp_path_factory):
    """A finished run, in a workdir that was given as a relative path."""
    folder = tmp_path_factory.mktemp("work")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main([*flags, "--workdir", "runs/a"]) == 0
    return folder / "runs/a"


@pytest.fixture(scope="module")
def test_file(flags):
    return Path(flags[-1].partition("=")[2], "test.jsonl")


@pytest.fixture(scope="module")
def extractor(run):
    return cfie_jax.load(run)


def test_a_run_learns_and_writes_its_folder(run, test_file):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["format"] == 1 and list(metrics["test"]) == list(metrics["dev"]) == TAGGING_RULES
    assert metrics["test"][metrics["rule"]]["micro_f1"] > 80
    assert metrics["dev"][metrics["rule"]]["macro_f1"] >= metrics["dev"]["x_only"]["macro_f1"]
    predicted = cfie_jax.read(run / "predictions/test.jsonl", "ner")
    assert [each.id for each in predicted] == [each.id for each in cfie_jax.read(test_file, "ner")]
    assert all(0 < span.score <= 1 for each in predicted for span in each.spans)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"best", "latest"}
    assert json.loads((run / "config.json").read_text())["data"].keys() >= {"train", "dev", "test"}


def test_the_spacy_component_takes_a_threshold(run, english):
    text = "the Ada near Upper Vale End by Acme of Bo Lind"
    lowest = min(span.score for span in cfie_jax.load(run)(text)[0].spans)
    counts = []
    for threshold in (lowest, lowest + 1e-4):
        nlp = spacy.blank("en")
        nlp.add_pipe("cfie", config={"model": str(run), "threshold": threshold})
        scores = nlp(text).spans["cfie"].attrs["scores"]
        assert all(score >= threshold for score in scores)
        counts.append(len(scores))
    assert counts[0] > counts[1]


def test_the_same_command_again_trains_no_further_and_prints_the_table(run, flags, capsys):
    before = [(run / name).read_bytes() for name in ("metrics.json", "log.jsonl", "model/weights.safetensors")]
    assert main([*flags, "--workdir", str(run)]) == 0
    assert before == [(run / name).read_bytes() for name in ("metrics.json", "log.jsonl", "model/weights.safetensors")]
    printed = capsys.readouterr()
    assert all(word in printed.out for word in ("Few", "Medium", "Many", "Overall", "plain"))
    assert printed.out.count(f"{json.loads(before[0])['rule']} *") == 1 and "logit_adjusted" not in printed.out
    assert "Resuming" in printed.err and "POOLED" not in printed.out
    assert main([*flags, "--workdir", str(run), "--config.score.test=false"]) == 0
    assert (run / "metrics.json").read_bytes() == before[0]


def test_another_config_other_data_or_a_second_process_is_refused(run, flags, test_file, capsys):
    before, command = contents(run), [*flags, "--workdir", str(run)]
    assert main([*command, "--config.seed=1"]) == main([*command, f"--config.data.dev={test_file}"]) == 2
    with filelock.FileLock(run / ".lock"):
        assert main(command) == 2
    errors = capsys.readouterr().err
    assert all(part in errors for part in ("seed is 0 there and 1 here", "dev data differs", "Another process"))
    assert contents(run).items() >= {(path, each) for path, each in before.items() if path.name != ".lock"}


def test_a_run_that_left_nothing_gives_way_to_other_settings_and_data(flags, test_file, tmp_path, monkeypatch):
    def out_of_memory(trainer):
        raise CfieError("out of memory")

    command = [*flags, "--workdir", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr("cfie_jax.training.trainer.Trainer.train_step", out_of_memory)
        assert main([*command, "--config.seed=1", f"--config.data.dev={test_file}"]) == 2
    failed = json.loads((tmp_path / "config.json").read_text())
    assert main([*command, "--config.train.epochs=1"]) == 0
    finished = json.loads((tmp_path / "config.json").read_text())
    assert (failed["config"]["seed"], finished["config"]["seed"]) == (1, 0)
    assert failed["data"]["dev"] != finished["data"]["dev"]


def test_evaluate_repeats_the_runs_scores_and_labels_the_pooled_scorer(run, test_file, tmp_path, capsys):
    command = ["evaluate", "--model", str(run / "model"), "--input", str(test_file)]
    assert main([*command, "--output", str(tmp_path / "scores.json")]) == 0
    ours, stored = (json.loads(path.read_text()) for path in (tmp_path / "scores.json", run / "metrics.json"))
    assert ours["test"] == stored["test"]
    assert main([*command, "--rule", "cfie", "--pooled"]) == 0
    assert "POOLED" in capsys.readouterr().out


def test_a_moved_model_predicts_what_the_run_did(run, test_file, tmp_path):
    moved = shutil.copytree(run / "model", tmp_path / "moved")
    assert main(["predict", "--model", str(moved), "--input", str(test_file), "--output", str(tmp_path / "o")]) == 0
    assert spans_of(cfie_jax.read(tmp_path / "o", "ner")) == spans_of(
        cfie_jax.read(run / "predictions/test.jsonl", "ner")
    )


def test_gold_spans_never_change_a_prediction(extractor, test_file):
    records = cfie_jax.read(test_file, "ner")
    wrong = [dataclasses.replace(each, spans=random_records([3], 2)[0].spans) for each in records]
    assert extractor(records, rule="cfie") == extractor(wrong, rule="cfie")


def test_raw_text_of_any_kind_gets_spans_at_its_own_offsets(extractor, english, caplog):
    texts = ["😀 then  Ada of the old Sorn.\n\n" * 30, "", " \n", "by Ada " * 300]
    records = extractor(texts)
    assert [each.text for each in records] == texts and [bool(each.spans) for each in records] == [1, 0, 0, 1]
    assert all(each.text[span.start : span.end] == span.text for each in records for span in each.spans)
    assert "trained on trees from a file" in caplog.text


def test_predict_prints_records_and_nothing_else(run, english, capfd):
    assert main(["predict", "--model", str(run), "--text", "then Ada of the old Sorn"]) == 0
    assert {"text": "Ada", "label": "PER"}.items() <= json.loads(capfd.readouterr().out)["spans"][0].items()


def test_an_unseen_label_is_warned_of(extractor, caplog):
    [record] = random_records([3])
    gold = dataclasses.replace(record, spans=[cfie_jax.Span(0, 1, 0, 1, "?", "NEW")])
    assert extractor.evaluate([gold], "plain")["test"]["plain"]["classes"]["NEW"]["group"] == "unseen"
    assert "unseen in training" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a config"),
        ("predcit", "Did you mean predict"),
        ("--config ner", "No data is named"),
        ("--config ner --config.seed", "needs a value"),
        ("--config ner --config.data.train=absent.conll", "absent.conll cannot be read"),
        ("--config maven", "cfie --config demo"),
        ("predict --model absent --text a", "holds no model"),
        ("predict --model {run} --text a --rule cfei", "Did you mean cfie"),
        ("predict --model {run} --input {file} --output {file}", "would be lost"),
    ],
)
def test_a_mistake_exits_2_with_one_message_and_writes_nothing(
    run, test_file, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.format(run=run, file=test_file).split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("error:") == 1
    assert not printed.out and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("weights.safetensors", "cut", "damaged"),
        ("model.json", "{", "damaged"),
        ("model.json", '{"format": 99}', "Upgrade"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(run, tmp_path, name, content, message):
    (shutil.copytree(run / "model", tmp_path / "model") / name).write_text(content)
    with pytest.raises(CfieError, match=message):
        cfie_jax.load(tmp_path)


def test_official_maven_is_scored_on_validation_and_gets_a_submission(shared, english, tmp_path):
    config = cfie_jax.load_config("maven:paper")
    config.update_from_flattened_dict(TINY | {"data.trees": "spacy", "data.spacy_model": english, "train.epochs": 1})
    config.data.dir = str(shared / "data/maven/official_schema_rebuilt")
    config.rules.update(offsets=(0.0,))
    metrics = cfie_jax.train(config, tmp_path)
    assert "micro_f1" in metrics["test"]["cfie"]["official"]
    scored, validation = tmp_path / "predictions/test.jsonl", Path(config.data.dir, "valid.jsonl")
    assert [each.id for each in cfie_jax.read(scored, "ed")] == [each.id for each in cfie_jax.read(validation, "ed")]
    assert len((tmp_path / "submission/results.jsonl").read_text().splitlines()) == 20


def test_after_prepare_training_needs_no_spacy(english, write, tmp_path):
    records = [dataclasses.replace(each, heads=None) for each in random_records([5] * 30, seed=5)]
    write_records(tmp_path / "train.jsonl", records)
    settings = {
        "data.train": tmp_path / "train.jsonl",
        "data.trees": "spacy",
        "data.spacy_model": english,
        "data.vectors": write("glove.txt", "the 1 2 3\nAda 0 1 0\n"),
        "data.dev_share": 0.3,
        "train.epochs": 1,
    }
    command = [
        *(word for word in FLAGS if "word_size" not in word),
        *(f"--config.{key}={value}" for key, value in settings.items()),
    ]
    assert main(["prepare", *command]) == 0
    script = "import sys; sys.modules['spacy'] = None; from cfie_jax.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", script, *command, "--workdir", tmp_path / "run"], check=True)
    assert spans_of(cfie_jax.load(tmp_path / "run")("")) == [[]]


def test_a_remote_workdir_is_left_as_it_is():
    assert str(absolute("gs://bucket/runs/a")) == "gs://bucket/runs/a"
