"""The span model from the command line and the API, on corpora whose words decide all spans and links."""

import csv
import dataclasses
import itertools
import json

import numpy as np
import pytest

import cfie_jax
from cfie_jax.corpus.records import from_relations, write_records
from cfie_jax.inference.explaining import explain
from cfie_jax.inference.predictor import Predictor
from cfie_jax.main import main
from cfie_jax.storage.model_folder import load_model
from tests.builders import spans_of
from tests.linked import labelled_links, linked_records, span_config, write_linked_corpus

pytestmark = pytest.mark.xdist_group("span model")
NO_MASK = {"mask__scope": "none", "model__edge": "lstm", "rules__tried": ("plain",), "rules__rule": "tail"}


def trained(folder, task, **changes):
    write_linked_corpus(folder, task)
    metrics = cfie_jax.train(span_config(task, data__dir=str(folder), **changes), folder / "run")
    return metrics, cfie_jax.read(folder / "test.jsonl", task)


@pytest.fixture(scope="module")
def joint(tmp_path_factory, english):
    folder = tmp_path_factory.mktemp("joint")
    settings = {"train__cross_fit": 2, "model__label_parts": True, "rules__tried": ("plain", "x_only", "tail", "cfie")}
    return folder, *trained(folder, "joint", data__spacy_model=english, **settings)


def test_nested_spans_and_links_with_several_labels_are_learnt(joint):
    folder, metrics, gold = joint
    predicted = cfie_jax.read(folder / "run/predictions/test.jsonl", "joint")
    assert spans_of(predicted) == spans_of(gold) and list(map(labelled_links, predicted)) == list(
        map(labelled_links, gold)
    )
    report = metrics["test"][metrics["rule"]]
    assert report["micro_f1"] == report["strict"]["micro_f1"] == report["spans"]["micro_f1"] == 100
    assert report["classes"].keys() == {"works_for", "member_of"} and report["calibration_error"] < 0.2
    assert report["lost"]["links"] == {"gold": sum(len(each.relations) for each in gold)} | dict.fromkeys(
        ("across_sentences", "too_wide", "not_in_top"), 0
    )
    assert metrics["members"] == 3 and metrics["out_of_fold"]["cfie"]["micro_f1"] > 90
    assert 'id="span-labels"' in (folder / "run/report.html").read_text()


def test_evaluate_gives_the_scores_again_and_predict_a_table(joint, capsys):
    folder, metrics, gold = joint
    flags = ["--model", str(folder / "run"), "--input", str(folder / "test.jsonl"), "--output"]
    assert main(["evaluate", *flags, str(folder / "scores.json")]) == 0
    assert json.loads((folder / "scores.json").read_text())["test"] == metrics["test"]
    assert "strict form" in capsys.readouterr().out
    assert main(["predict", *flags, str(folder / "triples.csv")]) == 0
    with (folder / "triples.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == "relation"]
    triples = [(row["label"], *((row[end], row[f"{end}_type"]) for end in ("subject", "object"))) for row in rows]
    assert sorted(triples) == sorted(link for record in gold for link in labelled_links(record))


def test_a_threshold_applies_to_spans_and_links_and_the_gold_is_not_read(joint):
    folder, _, gold = joint
    extractor = cfie_jax.load(folder / "run")
    every = extractor(gold, threshold=0)
    assert every == extractor([dataclasses.replace(each, spans=(), relations=()) for each in gold], threshold=0)
    scores = sorted(link.score for record in every for link in record.relations)
    for threshold in (scores[len(scores) // 2], 0.5):
        kept = extractor(gold, threshold=threshold)
        for part in ("spans", "relations"):
            found, known = (
                [each.score for record in records for each in getattr(record, part)] for records in (kept, every)
            )
            assert found == [score for score in known if score >= threshold]


def test_explain_covers_links_and_spans(joint):
    model = load_model(joint[0] / "run")
    found = explain(model, "the Bo joined Acme of the", ["Bo", "Acme"])
    assert {each.label for each in found} == {"works_for", "member_of"}
    for explanation in found:
        unmasked, *masked = (effect.probability for effect in explanation.effects)
        assert unmasked > 0.5 and min(masked) < unmasked


def test_candidates_and_logits_do_not_depend_on_the_padding(joint):
    model, found = load_model(joint[0] / "run"), []
    for widths in (model.widths, [19]):
        predictor = Predictor(dataclasses.replace(model, widths=widths))
        [candidates] = predictor.uncalibrated(predictor.encode(joint[2]), [model.rules["x_only"]], ["x_only"]).values()
        found.append((np.unique(candidates.considered, axis=0), np.sort(candidates.scores)))
    np.testing.assert_array_equal(found[0][0], found[1][0])
    np.testing.assert_allclose(found[0][1], found[1][1], atol=1e-4)


def test_events_are_learnt_in_the_accelerators_options(tmp_path):
    metrics, gold = trained(tmp_path, "events", hardware="accelerator", **NO_MASK)
    predicted = cfie_jax.read(tmp_path / "run/predictions/test.jsonl", "events")
    assert spans_of(predicted) == spans_of(gold) and list(map(labelled_links, predicted)) == list(
        map(labelled_links, gold)
    )
    assert metrics["test"]["tail"]["spans"]["classes"].keys() == {"Joined", "Hired"}


def test_ner_chooses_the_span_model_and_says_so(tmp_path, caplog):
    caplog.set_level("INFO")
    metrics, gold = trained(tmp_path, "ner", model__span_model="auto", **NO_MASK)
    assert "Using the span model" in caplog.text
    assert spans_of(cfie_jax.read(tmp_path / "run/predictions/test.jsonl", "ner")) == spans_of(gold)
    inner = sum("Sorn" in each.text for each in linked_records(16, seed=2))
    assert metrics["test"]["tail"]["inner"] == {"recall": 100, "support": inner}


def listing(firms, cities, seed):
    """Every firm is in every city."""
    rng = np.random.default_rng(seed)
    names = [
        rng.choice(words, count).tolist() for words, count in ((["Acme", "Bolt"], firms), (["Lyon", "Sorn"], cities))
    ]
    tokens = [*" , ".join(names[0]).split(), "in", *" , ".join(names[1]).split(), f"x{seed}"]
    spans = [(2 * at, 2 * at + 1, "ORG" if at < firms else "LOC") for at in range(firms + cities)]
    return from_relations(str(seed), tokens, [((a, b), "in") for a in spans[:firms] for b in spans[firms:]])


def test_a_sentence_gets_room_for_more_links_than_training_had_and_says_when_it_is_full(tmp_path, caplog):
    for name, seeds in {"train": range(150), "dev": range(150, 180)}.items():
        write_records(tmp_path / f"{name}.jsonl", [listing(1 + seed % 3, 1 + seed // 3 % 3, seed) for seed in seeds])
    settings = NO_MASK | {"model__edge": "mlp", "model__heads": ("x", "s"), "model__tree_features": False}
    settings |= {"data__dir": str(tmp_path), "data__trees": "spacy", "data__spacy_model": "blank:en"}
    cfie_jax.train(
        span_config("joint", **settings | {"model__top_spans": 0.5, "model__top_links": 0.7}), tmp_path / "run"
    )
    extractor = cfie_jax.load(tmp_path / "run")
    small, dense = extractor([listing(2, 2, 0).text, listing(6, 6, 0).text])
    assert (len(small.relations), len(dense.relations)) == (4, 36) and "may be missing" not in caplog.text
    assert len(extractor(listing(20, 20, 0).text)[0].relations) < 400 and "may be missing" in caplog.text


def story(sentences, seed):
    """Each person, who may be mentioned alone, works for the firm of the next sentence if that has one."""
    rng, tokens, spans = np.random.default_rng(seed), [], []
    for _ in range(sentences):
        label = str(rng.choice(["PER", "ORG"]))
        spans.append((len(tokens) + 1, len(tokens) + 2, label))
        tokens += [
            "Then",
            str(rng.choice({"PER": ["Ada", "Bo"], "ORG": ["Acme", "Bolt"]}[label])),
            f"x{rng.integers(999)}",
            ".",
        ]
    links = [((a, b), "works_for") for a, b in itertools.pairwise(spans) if (a[2], b[2]) == ("PER", "ORG")]
    return from_relations(str(seed), tokens, links, spans, sentence_starts=list(range(0, len(tokens), 4)))


def test_links_are_found_between_any_two_neighbouring_sentences_of_a_long_text(tmp_path):
    for name, seeds in {"train": range(40), "dev": range(40, 48), "test": range(48, 56)}.items():
        write_records(tmp_path / f"{name}.jsonl", [story(1 + seed % 8, seed) for seed in seeds])
    settings = NO_MASK | {"model__tree_features": False, "train__cross_fit": 2, "data__dir": str(tmp_path)}
    settings |= {"data__trees": "spacy", "data__spacy_model": "blank:en", "train__epochs": 8}
    metrics = cfie_jax.train(span_config("joint", **settings), tmp_path / "run")
    for split in ("test", "out_of_fold"):
        report = metrics[split]["tail"]
        assert report["micro_f1"] > 95 and report["spans"]["micro_f1"] == 100
        assert report["lost"]["links"]["across_sentences"] == 0
    gold, model = [story(101, 99), story(1, 1), story(2, 7)], load_model(tmp_path / "run")
    found = cfie_jax.load(tmp_path / "run")([each.text for each in gold])
    assert spans_of(found) == spans_of(gold)
    assert [[link.args for link in each.relations] for each in found] == [
        [link.args for link in each.relations] for each in gold
    ]
    assert model.vocabulary.reach == 1 and len(model.task.inputs(gold).words) < 2 * 4 * 104
    assert main(["explain", "--model", str(tmp_path / "run"), "--text", "Then Ada x . Then Acme x ."]) == 0
