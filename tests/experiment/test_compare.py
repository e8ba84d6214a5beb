import json
from xml.etree import ElementTree

import numpy as np
import pytest

import cfie_jax
from cfie_jax.experiment import pipeline
from cfie_jax.main import main
from tests.builders import TINY, spans_of, write_corpus

pytestmark = pytest.mark.xdist_group("compare")

CONFIG = """
import cfie_jax
from cfie_jax.config.variants import TAGGING as VARIANTS

def get_config():
    config = cfie_jax.load_config()
    config.update_from_flattened_dict({settings})
    return config
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("compare"), (48, 20, 60))
    settings = TINY | {"data.dir": str(folder), "model.char_size": 0, "train.epochs": 14}
    del settings["model.char_hidden_size"]
    (folder / "tiny.py").write_text(CONFIG.format(settings=settings))
    return folder


def compare(folder, systems, *others):
    flags = ["--config", str(folder / "tiny.py"), "--workdir", str(folder / "work"), "--config.compare.seeds=1"]
    return main(["compare", *flags, f"--config.compare.systems={systems}", *others])


def rows(folder):
    return {row["name"]: row for row in json.loads((folder / "work/comparison.json").read_text())["systems"]}


def test_systems_that_differ_only_afterwards_share_a_model_and_finished_runs_are_skipped(folder, monkeypatch, capsys):
    systems = "bilstm,crt,lws,tau_norm,Same | again: bilstm,Sampled: bilstm score.sample=9"
    assert compare(folder, systems) == 0
    assert len(list((folder / "work/trained").iterdir())) == 1
    found = rows(folder)
    assert all(row["figures"]["micro_f1"]["mean"] > 50 for row in found.values())
    assert found["Same | again"]["gain"]["macro_f1"] == {"mean": 0, "low": 0, "high": 0}
    assert "tau" in found["tau_norm"]["tuned"][0]["stage"] and "gain" not in found["Sampled"]
    out, err = capsys.readouterr()
    assert "Sampled (sample of 9)" in out and err.count("Running ") == 6
    assert r"| Same \| again |" in (folder / "work/comparison.md").read_text()
    assert "tau_norm" in "".join(ElementTree.parse(folder / "work/comparison.svg").getroot().itertext())

    run = folder / "work/systems/crt/seed0"
    predicted = cfie_jax.load(run)(cfie_jax.read(folder / "test.jsonl", "ner"))
    assert spans_of(predicted) == spans_of(cfie_jax.read(run / "predictions/test.jsonl", "ner"))
    monkeypatch.delattr(pipeline, "run")
    assert compare(folder, systems) == 0 and rows(folder) == found


def test_seeds_give_a_mean_a_spread_and_an_interval_around_the_gain(folder):
    weak = "Weak: bilstm_crf train.epochs=1 train.learning_rate=0.001"
    assert compare(folder, f"{weak},word_list", "--config.compare.seeds=2") == 0
    baseline, word_list = rows(folder).values()
    own, gain = baseline["figures"]["micro_f1"], word_list["gain"]["micro_f1"]
    assert (own["mean"], own["spread"]) == pytest.approx(
        (np.mean(own["seeds"]), np.std(own["seeds"], ddof=1)), abs=0.02
    )
    assert word_list["figures"]["micro_f1"]["seeds"] == [100, 100]
    assert 0 < gain["low"] <= gain["mean"] <= gain["high"] and gain["mean"] == pytest.approx(100 - own["mean"])


def test_the_pooled_scorer_gets_columns_when_every_system_has_it(folder):
    pooled = "Pooled: word_list score.pooled=true"
    for systems, shown in ((pooled, True), (f"{pooled},word_list", False)):
        assert compare(folder, systems) == 0 and rows(folder)["Pooled"]["figures"]["pooled.macro_f1"]["mean"] == 100
        assert ("| Pooled MF1 | Pooled micro F1 |" in (folder / "work/comparison.md").read_text()) == shown


@pytest.mark.parametrize(
    ("systems", "message"),
    [
        ("", "Name the systems"),
        ("cfie,bilsm", "Did you mean bilstm"),
        ("cfie,CFIE: x_only", "share a folder"),
        ("cfie,S: cfie seed=7", "holds for all systems"),
        ("cfie,B: cfie data.dir= data.train={folder}/train.jsonl", "no labelled test split"),
    ],
)
def test_a_bad_list_is_refused_before_anything_runs(folder, capsys, systems, message):
    assert compare(folder, systems.format(folder=folder)) == 2
    assert message in capsys.readouterr().err and not (folder / "work/systems/cfie").exists()


def test_an_override_must_suit_the_systems_and_need_not_suit_the_bare_config(folder, capsys):
    assert compare(folder, "Counts: word_list", "--config.model.encoder=word_list") == 0
    assert rows(folder)["Counts"]["figures"]["micro_f1"]["mean"] == 100
    assert compare(folder, "cfie,bilstm", "--config.rules.rule=cfie") == 2
    assert "In the system 'bilstm': rules.rule=cfie needs a counterfactual" in capsys.readouterr().err


def test_what_holds_for_every_system_is_said_once(folder, capsys):
    systems = "One: word_list,Two: word_list rules.rule=plain"
    assert compare(folder, systems, "--config.data.dir=", f"--config.data.train={folder}/train.jsonl") == 0
    assert capsys.readouterr().err.count("Held out of the training data") == 1


def test_a_finished_run_is_not_reused_once_its_vectors_have_changed(folder, capsys):
    system = f"Vectors: bilstm train.epochs=1 model.label_names=true data.vectors={folder}/glove.txt"
    for content, code in (("per 1 2\nloc 0 1\n", 0), ("per 1 2\nloc 0 7.5\n", 2)):
        (folder / "glove.txt").write_text(content)
        assert compare(folder, system) == code
    assert "the vectors data differs" in capsys.readouterr().err
