"""No score comes from a sentence that the model has seen, and nothing derived from a private file is open."""

import json
import os
import shutil
import stat

import numpy as np
import pytest

import cfie_jax
from cfie_jax.corpus.records import Relation, from_tokens
from cfie_jax.corpus.splits.recurring import only_sentences
from cfie_jax.main import main
from cfie_jax.support.permissions import as_private_as
from tests.builders import spans_of, tiny_config
from tests.experiment.test_true_scores import WORD_LIST

pytestmark = pytest.mark.xdist_group("true_scores")


def random_sentences(count, seed):
    """Each has a name of its own with a random label, so that a model can only learn it by heart."""
    labels = np.random.default_rng(seed).choice(["A", "B", "C"], count)
    return [(f"We met N{seed}x{at} today.", f"N{seed}x{at}", str(label)) for at, label in enumerate(labels)]


def write_texts(write, name, texts, joiner=" "):
    def row(sentences):
        text = joiner.join(sentence for sentence, _, _ in sentences)
        spans = [[at := text.index(f"{word} "), at + len(word), label] for _, word, label in sentences]
        return json.dumps({"text": text, "entities": spans, "patient": "Ada Lind"})

    return write(name, "\n".join(map(row, texts)))


def train(path, workdir, **settings):
    data = {"data__train": str(path), "data__test_share": 0.2, "data__trees": "spacy", "data__spacy_model": "blank:en"}
    return cfie_jax.train(tiny_config(**data | WORD_LIST | settings), workdir)


def test_texts_that_are_made_of_the_same_sentences_are_scored_on_unseen_ones(write, tmp_path, capsys):
    sentences, rng = random_sentences(60, 0), np.random.default_rng(0)
    texts = [[sentences[at] for at in rng.choice(60, 4, replace=False)] for _ in range(200)]
    metrics = train(path := write_texts(write, "all.jsonl", texts), tmp_path / "run")
    report = metrics["test"][metrics["rule"]]
    assert report["mentions"] >= 10 and report["micro_f1"] == 0 and metrics["overlap"]["sentences"]["test"] > 100
    assert main(["check", "--task", "ner", "--input", str(path)]) == 0 and "Leakage" in capsys.readouterr().out


def test_boilerplate_is_learnt_but_not_scored_by_a_run_or_by_evaluate(write, tmp_path, caplog):
    [footer], own = random_sentences(1, 1), random_sentences(40, 2)
    path = write_texts(write, "all.jsonl", [[each, footer] for each in own])
    metrics, extractor = train(path, tmp_path / "run"), cfie_jax.load(tmp_path / "run")
    assert metrics["test"][metrics["rule"]]["micro_f1"] == 0 and spans_of(extractor(footer[0])) == [[footer[1:]]]
    assert {each.spans[-1].text for each in cfie_jax.read(tmp_path / "run/predictions/test.jsonl", "ner")} == {
        footer[1]
    }

    quoting = write_texts(write, "new.jsonl", [[each, footer] for each in random_sentences(5, 3)], joiner="\n> ")
    copy = cfie_jax.load(shutil.copytree(tmp_path / "run/model", tmp_path / "copy"))
    scores = copy.evaluate(cfie_jax.read(quoting, "ner"))
    assert scores["overlap"] == {"sentences": {"the input": 5}} and scores["test"]["plain"]["mentions"] == 5
    scores = extractor.evaluate(cfie_jax.read(tmp_path / "run/learnt_from/train.jsonl.gz", "ner"))
    assert "trained_sentences" in scores["overlap"] and "say nothing about new text" in caplog.text


def test_a_record_without_some_sentences_keeps_its_offsets_tree_and_relations():
    spans, links = [(0, 1, "A"), (2, 3, "B"), (4, 5, "C")], [Relation((0, 1), "x"), Relation((2, 1), "y")]
    record = from_tokens("1", list("a.bcd"), spans, sentence_starts=[0, 2], heads=[0, 0, 3, 3, 3], relations=links)
    part = only_sentences(record, [False, True])
    assert (part.text, part.tokens, part.heads, part.sentences()) == ("    b c d", list("bcd"), [1, 1, 1], [(0, 3)])
    assert [(each.start, each.token_range) for each in part.spans] == [(4, (0, 1)), (8, (2, 3))]
    assert part.relations == [Relation((1, 0), "y")]


def test_what_is_derived_from_a_private_file_is_private(write, tmp_path, monkeypatch):
    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "out/cache"))
    path = write_texts(write, "all.jsonl", [[each] for each in random_sentences(30, 4)])
    path.chmod(0o600)
    run, replaced, umask = tmp_path / "out/run", write("out/predicted.jsonl", ""), os.umask(0o022)
    train(path, run)
    assert main(["predict", "--model", str(run), "--input", str(path), "--output", str(replaced)]) == 0
    assert main(["export", "--model", str(run), "--output", str(tmp_path / "out/export")]) == 0
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file() and "blank-en" not in file.parts]
    assert len(files) > 15 and {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in files} == {0}
    assert os.umask(umask) == 0o022
    assert {key for each in cfie_jax.read(run / "learnt_from/train.jsonl.gz", "ner") for key in each.extra} == {
        "read_from",
        "relations",
    }


@pytest.mark.parametrize(
    ("of_file", "of_folder", "output", "mode"),
    [(0o644, 0o755, "a", 0o644), (0o640, 0o755, "a", 0o640), (0o644, 0o700, "a", 0o600), (0o644, 0o700, "in/a", 0o644)],
)
def test_an_output_is_as_open_as_its_source_can_be_reached(write, tmp_path, of_file, of_folder, output, mode):
    source, umask = write("in/source", ""), os.umask(0o022)
    source.chmod(of_file)
    source.parent.chmod(of_folder)
    with as_private_as([source], tmp_path / output):
        assert stat.S_IMODE(write(output, "").stat().st_mode) == mode
    os.umask(umask)
