"""What earlier releases stored must open whole. An archive in `stored/` is never made again.

To add one for a new format: python -m tests.experiment.test_stored tests/stored/format-N
"""

import contextlib
import json
import pickle
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from etils import epath

import cfie_jax
from cfie_jax.inference.extractor import Extractor
from cfie_jax.main import main
from cfie_jax.storage.exporting import export
from cfie_jax.storage.model_folder import load_model
from cfie_jax.training.checkpoints import is_whole
from tests.builders import spans_of, tiny_config, unpacked
from tests.linked import labelled_links, span_config, write_linked_corpus


def holds(now, stored):
    """Whether every stored figure is as it was. There may be further keys."""
    return all(holds(now[key], stored[key]) for key in stored) if isinstance(stored, dict) else now == stored


def without_scores(records):
    return [[(span.start, span.end, span.label) for span in record.spans] for record in records]


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_run_predicts_scores_and_resumes(name, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(unpacked(name, tmp_path))
    metrics = json.loads(Path("run/metrics.json").read_text())
    expected = cfie_jax.read("run/predictions/test.jsonl", "ner")

    found = cfie_jax.load("run")(cfie_jax.read("test.jsonl", "ner"))
    assert without_scores(found) == without_scores(expected)
    scores = [[span.score for record in records for span in record.spans] for records in (found, expected)]
    assert scores[0] and scores[0] == pytest.approx(scores[1], abs=2e-4)

    sure = cfie_jax.load("run")(cfie_jax.read("test.jsonl", "ner"), threshold=0.9)
    assert "no calibration" in caplog.text and all(span.score >= 0.9 for record in sure for span in record.spans)

    shutil.rmtree("run/model")
    log = Path("run/log.jsonl").read_text()
    again = cfie_jax.train("run/config.json", "run")
    model, test = cfie_jax.load("run"), cfie_jax.read("test.jsonl", "ner")
    assert holds(
        Extractor(replace(load_model("run"), seen_file=None)).evaluate(test)["test"]["plain"], metrics["test"]["plain"]
    )
    trained = {each.text for each in cfie_jax.read("train.jsonl", "ner")}  # The stored run had trained on a test text.
    unseen = [each for each in test if each.text not in trained]
    assert len(unseen) < len(test) and again["test"] == model.evaluate(unseen)["test"] == model.evaluate(test)["test"]
    assert Path("run/log.jsonl").read_text() == log


def test_a_stored_cross_fitted_run_predicts_its_calibrated_scores_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked("format-3", tmp_path))
    expected, weights = cfie_jax.read("run/predictions/test.jsonl", "ner"), Path("run/model/weights.safetensors")
    found = cfie_jax.load("run")(cfie_jax.read("test.jsonl", "ner"))
    assert without_scores(found) == without_scores(expected)
    scores = [[span.score for record in records for span in record.spans] for records in (found, expected)]
    assert scores[0] and scores[0] == pytest.approx(scores[1], abs=1e-3)

    stored = weights.read_bytes()
    shutil.rmtree("run/model")
    assert cfie_jax.train("run/config.json", "run")["members"] == 3 and weights.read_bytes() == stored


@pytest.mark.parametrize("model", ["run", "export"])
@pytest.mark.parametrize("name", ["format-4", "format-5"])
def test_a_stored_span_model_and_its_export_predict_their_links(name, model, tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked(name, tmp_path))
    expected = cfie_jax.read("run/predictions/test.jsonl", "joint")
    found = cfie_jax.load(model)(cfie_jax.read("test.jsonl", "joint"))
    assert without_scores(found) == without_scores(expected)
    assert list(map(labelled_links, found)) == list(map(labelled_links, expected))
    scores = [[link.score for record in records for link in record.relations] for records in (found, expected)]
    assert scores[0] and scores[0] == pytest.approx(scores[1], abs=2e-3)


def test_a_stored_export_parses_with_the_parser_that_it_carries(tmp_path):
    folder = unpacked("format-5-trees", tmp_path)
    expected = cfie_jax.read(folder / "predictions.jsonl", "ner")
    found = cfie_jax.load(folder / "export")([record.text for record in expected])
    assert any(spans_of(found)) and spans_of(found) == spans_of(expected)
    assert [(each.heads, each.pos) for each in found] == [(each.heads, each.pos) for each in expected]


def test_a_stored_pickle_predicts_as_it_did(tmp_path):
    folder = unpacked("format-4-pickle", tmp_path)
    expected = cfie_jax.read(folder / "predictions.jsonl", "ner")
    found = pickle.loads((folder / "extractor.pickle").read_bytes())(expected)
    assert any(spans_of(found)) and spans_of(found) == spans_of(expected)


def test_a_stored_checkpoint_with_checksums_is_whole(tmp_path):
    [step] = unpacked("format-5", tmp_path).glob("run/checkpoints/best/*")
    assert is_whole(epath.Path(step))


def test_a_stopped_run_goes_on_under_todays_defaults_and_other_hardware(tmp_path, monkeypatch):
    """Commit a732d20 stopped it in mid-epoch."""
    monkeypatch.chdir(unpacked("format-1-stopped", tmp_path))
    log = Path("run/log.jsonl").read_text()
    settings = {"data__dir": ".", "seed": 3, "train__epochs": 6, "model__char_size": 0, "model__heads": ("x", "s")}
    settings |= {"rules__tried": ("x_only",), "hardware": "accelerator"}
    metrics = cfie_jax.train(tiny_config(**settings), "run")
    added = [json.loads(line) for line in Path("run/log.jsonl").read_text().removeprefix(log).splitlines()]
    assert [line["step"] for line in added] == [18, 24, 30, 36]
    scores = [line["dev"] for line in map(json.loads, Path("run/log.jsonl").read_text().splitlines()) if "dev" in line]
    assert len(scores) == 6 and scores[metrics["best_epoch"] - 1] == max(scores)
    assert added[0]["loss"] < json.loads(log.splitlines()[0])["loss"] / 2


@pytest.mark.parametrize("cross_fit", [0, 2])
def test_a_stopped_run_can_be_told_to_finish_with_its_best_epoch(tmp_path, monkeypatch, cross_fit):
    monkeypatch.chdir(unpacked("format-1-stopped", tmp_path))
    stored, log = json.loads(Path("run/config.json").read_text()), Path("run/log.jsonl").read_text()
    stored["config"]["train"]["cross_fit"] = cross_fit  # As if it had been stopped in its first member.
    Path("run/config.json").write_text(json.dumps(stored))
    assert main(["--config", "run/config.json", "--workdir", "run", "--finish"]) == 0
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert (metrics["best_epoch"], metrics["finish"]) == (2, True) and Path("run/log.jsonl").read_text() == log
    assert load_model("run").calibrations and not cfie_jax.load_config("run/config.json").train.finish


if __name__ == "__main__":
    import spacy
    from spacy.tokenizer import Tokenizer

    from tests.encoders import save_tiny_encoder
    from tests.storage.exports import write_pipeline

    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_linked_corpus(Path())
        nlp = spacy.load(write_pipeline(Path("tiny")))
        nlp.tokenizer = Tokenizer(nlp.vocab)  # Without spaCy's own rules, which are not ours to store.
        nlp.to_disk("tiny")
        settings = {"train__cross_fit": 2, "rules__rule": "tail", "rules__tried": ("plain",), "mask__scope": "none"}
        settings |= {"data__spacy_model": "tiny", "data__vectors": "spacy", "model__edge": "lstm", "train__epochs": 6}
        settings |= {"model__encoder": "bert", "model__bert_frozen": True, "model__bert_keeps_words": True}
        Path("bert").mkdir()
        save_tiny_encoder(Path("bert"), "bert")
        cfie_jax.train(
            span_config("joint", data__dir=".", model__bert="bert", model__label_names=True, **settings), "run"
        )
        export("run", "export")
        for name in ("tensorboard", "checkpoints/latest", "members"):  # One checkpoint shows the format.
            shutil.rmtree(Path("run", name))
        for older in sorted(Path("run/checkpoints/best").iterdir(), key=lambda step: int(step.name))[:-1]:
            shutil.rmtree(older)
        shutil.make_archive(str(target), "gztar")
