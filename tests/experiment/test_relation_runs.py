"""Relation models from the command line and the API, on a corpus whose labels follow from the arguments' types."""

import dataclasses
import json

import pytest

import cfie_jax
from cfie_jax import CfieError, Relation
from cfie_jax.corpus.records import write_records
from cfie_jax.main import main
from tests.builders import (
    relation_config,
    relation_records,
    tiny_config,
    tiny_flags,
    write_corpus,
    write_relation_corpus,
)

pytestmark = pytest.mark.xdist_group("relations")
EASY = {"model__input_features": ("ner", "role"), "train__epochs": 12, "train__learning_rate": 0.02}
EASY |= {f"model__{name}_dropout": 0.0 for name in ("word", "input", "hidden")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_relation_corpus(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def run(data, tmp_path_factory, english):
    folder = tmp_path_factory.mktemp("run")
    cfie_jax.train(relation_config(data__dir=str(data), data__spacy_model=english, **EASY), folder)
    return folder


def flags(data, *idle, **changes):
    settings = {"data.dir": data, "model.edge_size": 12, "model.readout_size": 9, "train.epochs": 2} | changes
    return tiny_flags(settings, *idle)


def test_a_run_learns_and_evaluate_gives_its_scores_again(run, data, capsys):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["test"]["plain"]["accuracy"] > 90 and metrics["test"].keys() >= {"tde", "tde_zero", "released"}
    assert (
        main(["evaluate", "--model", str(run), "--input", str(data / "test.jsonl"), "--output", str(data / "m")]) == 0
    )
    assert json.loads((data / "m").read_text())["test"] == metrics["test"] and "accuracy" in capsys.readouterr().out


def test_given_pairs_are_answered_without_reading_their_labels(run, data):
    gold, extractor = cfie_jax.read(data / "test.jsonl", "re"), cfie_jax.load(run)
    blind = [dataclasses.replace(each, relations=[Relation(each.relations[0].args)], labelled=False) for each in gold]
    predicted = extractor(blind)
    assert predicted == extractor(gold) == cfie_jax.read(run / "predictions/test.jsonl", "re")
    assert {each.relations[0].label for each in predicted} == {"knows", "holds", "no_relation"}
    assert all(0 < each.relations[0].score <= 1 for each in predicted)


def test_spans_without_pairs_get_the_related_ones_of_all_pairs(run):
    (record,) = cfie_jax.load(run)(dataclasses.replace(relation_records([12], arity=3)[0], relations=()))
    assert len(record.relations) > 1 and "no_relation" not in {each.label for each in record.relations}


def test_raw_text_takes_its_spans_from_a_tagger_or_from_spacy(run, tmp_path, english, capsys):
    config = tiny_config(
        data__dir=str(write_corpus(tmp_path)), data__spacy_model=english, mask__scope="none", train__epochs=8
    )
    cfie_jax.train(config, tmp_path / "ner")
    assert main(["predict", "--model", str(run), "--entities", str(tmp_path / "ner"), "--text", "Ada near Sorn"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [span["label"] for span in found["spans"]] == ["PER", "LOC"] and found["relations"]
    named, empty, single = cfie_jax.load(run)(["Barack Obama visited Paris in 2009.", "", "It rains."])
    assert [span.text for span in named.spans] == ["Barack Obama", "Paris"]
    assert not empty.relations and not single.relations
    with pytest.raises(CfieError, match="names a tagger"):
        cfie_jax.load(run, entities=run)

    gold, both = relation_records([6] * 20, seed=5), cfie_jax.load(run, entities=tmp_path / "ner")
    write_records(tmp_path / "gold.jsonl", gold)
    models = ["--model", str(run), "--entities", str(tmp_path / "ner")]
    assert main(["evaluate", *models, "--input", str(tmp_path / "gold.jsonl"), "--output", str(tmp_path / "m")]) == 0
    predicted = both([dataclasses.replace(each, spans=(), relations=(), labelled=False) for each in gold])
    found, wanted = (
        {
            (each.id, link.label, *(each.spans[at].token_range for at in link.args))
            for each in records
            for link in each.relations
            if link.label != "no_relation"
        }
        for records in (predicted, gold)
    )
    scores = json.loads((tmp_path / "m").read_text())["test"][both.rule]
    assert found & wanted and scores["micro_f1"] == pytest.approx(
        200 * len(found & wanted) / (len(found) + len(wanted))
    )
    assert scores["strict"]["micro_f1"] <= scores["micro_f1"] < scores["spans"]["micro_f1"]


def test_factors_reports_each_effect(run, data, tmp_path):
    assert (
        main(["factors", "--model", str(run), "--input", str(data / "test.jsonl"), "--output", str(tmp_path / "f")])
        == 0
    )
    factors = json.loads((tmp_path / "f").read_text())["factors"]
    assert list(factors) == ["X", "S", "NER", "POS", "TAGS", "Context", "DepEdges"]
    assert factors["X"]["logit"] > 0 and factors["Context"]["probability"] > 0


def test_compare_shares_a_backbone_and_never_predicts_a_negative_label_that_is_not_there(data, tmp_path):
    systems = {
        "compare.systems": "cgcn,crt,tau_norm",
        "compare.seeds": 1,
        "data.negative_label": "",
        "model.heads": "x",
    }
    assert main(["compare", "--config", "re", "--workdir", str(tmp_path), *flags(data, **systems)]) == 0
    rows = json.loads((tmp_path / "comparison.json").read_text())["systems"]
    assert len(list((tmp_path / "trained").iterdir())) == 1 and "accuracy" in rows[1]["gain"]
    assert all(row["figures"]["accuracy"] == row["figures"]["micro_f1"] for row in rows)

    model, output = ["--model", str(tmp_path / "systems/cgcn/seed0")], tmp_path / "sure.jsonl"
    assert (
        main(["predict", *model, "--input", str(data / "test.jsonl"), "--threshold", "1", "--output", str(output)]) == 0
    )
    answers = [json.loads(line)["relations"] for line in output.read_text().splitlines()]
    assert answers and all(answer.keys() == {"args"} for [answer] in answers)


def test_folds_are_run_in_turn_and_averaged(tmp_path, capsys):
    for fold in range(2):
        write_records(tmp_path / "data" / str(fold) / "test.jsonl", relation_records([7] * 30, fold, arity=3))
    settings = flags(
        tmp_path / "data", "model.edge_size", **{"data.folds": 2, "data.dev_share": 0.3, "data.negative_label": "auto"}
    )
    assert main(["--config", "pubmed:palstm", "--workdir", str(tmp_path / "run"), *settings]) == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    first, second = (fold["test"]["plain"]["accuracy"] for fold in metrics["folds"])
    assert metrics["test"]["plain"]["accuracy"] == pytest.approx((first + second) / 2)
    assert "mean of 2 folds" in capsys.readouterr().out
    with pytest.raises(CfieError, match="fold0"):
        cfie_jax.load(tmp_path / "run")


@pytest.mark.parametrize("frozen", [False, True])
def test_cfie_runs_on_bert_over_all_pairs(data, tmp_path, tiny_bert, frozen):
    bert = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_frozen": frozen}
    config = relation_config(data__dir=str(data), data__pairs="all", train__epochs=1, rules__tried=("tde",), **bert)
    report = cfie_jax.train(config, tmp_path)["test"]["tde"]
    predicted = [
        each for record in cfie_jax.read(tmp_path / "predictions/test.jsonl", "re") for each in record.relations
    ]
    assert len(predicted) == sum(each["predicted"] for each in report["classes"].values())


def test_explain_masks_a_pairs_path_and_tags(run, capsys):
    command = ["explain", "--model", str(run), "--text", "Ada moved to the old Sorn.", "--args", "Ada", "Sorn"]
    assert main(command) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line.strip()}
    assert rows.keys() >= {"Ada", "nothing", "1-hop", "2-hop", "POS", "NER"} and "Ada moved to Sorn" in rows["path"]
    assert main(command[:-1]) == 2


def test_the_spacy_component_relates_a_docs_entities(run):
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": "Ada"}, {"label": "LOC", "pattern": "Sorn"}])
    nlp.add_pipe("cfie", config={"model": str(run)})
    doc = nlp("near Ada by the Sorn")
    found = {(doc.spans["cfie"][each["args"][0]].text, each["label"]) for each in doc._.cfie_relations}
    assert found == {("Ada", "knows"), ("Sorn", "holds")}
    second = nlp.add_pipe("cfie", "second", config={"model": str(run)})
    assert [each["group"] for each in second(second(doc))._.cfie_relations] == ["cfie", "cfie", "second", "second"]
