"""The config `parser`, and models that carry a parser of their own."""

import dataclasses
import json
import pickle
import shutil

import numpy as np
import pytest

import cfie_jax
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import GRAPH, from_tokens, without_syntax, write_records
from cfie_jax.devices.programs import Program
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.record_parser import RecordParser
from cfie_jax.main import main
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax import annotate
from cfie_jax.syntax.trees import repair
from tests.builders import flipped_bit, relation_config, relation_records, spans_of, tiny_config, write_corpus
from tests.linked import span_config, write_linked_corpus
from tests.stand_in_hub import files_in, serving

pytestmark = pytest.mark.xdist_group("parsers")
WORDS = {"DT": ["the", "a"], "JJ": ["old", "x"], "NN": ["Ada", "Acme", "Sorn", "Bo"], "VB": ["met", "left", "saw"]}
SMALL = {"model.encoder_size": "24", "model.encoder_layers": "1", "model.word_size": "16", "model.char_size": "0"}
SMALL |= {"data.vectors": "none", "data.spacy_model": "blank:en", "train.buckets": "1", "train.epochs": "4"}
SMALL |= {"train.learning_rate": "0.01", "train.batch_size": "16"}
TEXT = "the old Ada met a Sorn"


def sentence(number):
    """Two noun phrases around a verb. The graph links the nouns to each other, as no tree does, and to the verb."""
    rng = np.random.default_rng(number)
    first, second = (["DT"] * rng.integers(2) + ["JJ"] * rng.integers(4) + ["NN"] for _ in range(2))
    pos, verb = [*first, "VB", *second], len(first)
    heads = [verb - 1] * (verb - 1) + [verb, verb] + [len(pos) - 1] * (len(second) - 1) + [verb]
    deprels = [
        {"DT": "det", "JJ": "amod", "VB": "root"}.get(tag, "nsubj" if at < verb else "obj")
        for at, tag in enumerate(pos)
    ]
    graph = [[verb - 1, verb], [verb - 1, len(pos) - 1], [verb, len(pos) - 1]]
    tokens = [str(rng.choice(WORDS[tag])) for tag in pos]
    return from_tokens(str(number), tokens, pos=pos, heads=heads, deprels=deprels, extra={GRAPH: graph})


def conllu(records):
    lines = []
    for record in records:
        for at, (word, head) in enumerate(zip(record.tokens, record.heads, strict=True)):
            edges = "|".join(f"{a + 1}:arg" for a, b in record.extra[GRAPH] if b == at) or "_"
            cells = (at + 1, word, "_", "_", record.pos[at], "_", 0 if head == at else head + 1, record.deprels[at])
            lines.append("\t".join(map(str, (*cells, edges, "_"))))
        lines.append("")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def treebank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("treebank")
    for name, numbers in {"train": range(300), "dev": range(300, 340), "test": range(340, 400)}.items():
        (folder / f"{name}.conllu").write_text(conllu(map(sentence, numbers)))
    return folder


@pytest.fixture(scope="module")
def parser(treebank):
    cfie_jax.train(resolve("parser", SMALL | {"data.dir": str(treebank)}), treebank.parent / "parser")
    return treebank.parent / "parser"


def carrying(folder, trees, make=tiny_config, **settings):
    settings = {"data__trees": str(trees), "data__spacy_model": "blank:en", "train__epochs": 6} | settings
    return cfie_jax.train(make(data__dir=str(folder), **settings), folder / "run")


@pytest.fixture(scope="module")
def tagger(tmp_path_factory, parser):
    """CFIE on the trees of a parser that is then deleted, in a language for which spaCy has only a tokenizer."""
    folder = write_corpus(tmp_path_factory.mktemp("tagger"), (96, 16, 16))
    carrying(folder, shutil.copytree(parser, folder / "copy"), rules__rule="cfie", rules__tried=("plain",))
    shutil.rmtree(folder / "copy")
    return folder / "run"


def test_a_parser_learns_trees_tags_and_graphs(parser):
    scores = json.loads((parser / "metrics.json").read_text())["test"]["plain"]
    assert min(scores[name] for name in ("uas", "las", "pos", "edge_f1")) > 95
    empty, found = cfie_jax.load(parser)(["", f"{TEXT}\n\nBo left Acme"])
    assert empty.heads is None and found.sentence_starts == [0, 6]
    assert found.heads == [2, 2, 3, 3, 5, 3, 7, 7, 7] and found.pos[:4] == ["DT", "JJ", "NN", "VB"]
    assert found.deprels[-3:] == ["nsubj", "root", "obj"] and found.entity_tags is None
    assert found.extra[GRAPH] == [[2, 3], [2, 5], [3, 5], [6, 7], [6, 8], [7, 8]]


def test_a_parser_reads_nothing_of_the_gold_and_evaluate_agrees_with_the_run(parser, treebank, tmp_path, capsys):
    extractor, gold = cfie_jax.load(parser), cfie_jax.read(treebank / "test.conllu", "parser")
    wrong = [dataclasses.replace(each, heads=[0] * len(each.tokens), extra={GRAPH: [[0, 1]]}) for each in gold]
    assert extractor(gold) == extractor(wrong) == extractor([without_syntax(each, graph=True) for each in gold])
    assert extractor.evaluate(wrong)["test"]["plain"]["uas"] < 50
    flags = ["--model", str(parser), "--input", str(treebank / "test.conllu")]
    assert main(["evaluate", *flags, "--output", str(tmp_path / "m.json")]) == 0
    assert "Labelled attachment" in capsys.readouterr().out
    ours, theirs = (json.loads(file.read_text()) for file in (tmp_path / "m.json", parser / "metrics.json"))
    assert ours["test"]["plain"]["las"] == pytest.approx(theirs["test"]["plain"]["las"], abs=1)
    assert main(["predict", *flags, "--output", str(tmp_path / "out.jsonl")]) == 0
    assert [each.heads for each in cfie_jax.read(tmp_path / "out.jsonl", "parser")] == [
        each.heads for each in extractor(gold)
    ]


def test_an_exported_parser_has_a_card_and_parses_alike(parser, tmp_path):
    assert main(["export", "--model", str(parser), "--output", str(tmp_path / "out")]) == 0
    assert "Labelled attachment" in (tmp_path / "out/README.md").read_text()
    assert cfie_jax.load(tmp_path / "out")(TEXT) == cfie_jax.load(parser)(TEXT)


def test_sdp_columns_teach_a_graph_and_no_tree(tmp_path, tiny_bert):
    def rows(record):
        predicates = sorted({a for a, _ in record.extra[GRAPH]})
        for at, word in enumerate(record.tokens):
            roles = ["ARG" if [each, at] in record.extra[GRAPH] else "_" for each in predicates]
            yield "\t".join(
                [str(at + 1), word, word, record.pos[at], "-", "+" if at in predicates else "-", "_", *roles]
            )

    (tmp_path / "a.sdp").write_text("".join("\n".join(rows(sentence(at))) + "\n\n" for at in range(200)))
    settings = {"data.train": str(tmp_path / "a.sdp"), "model.encoder": "bert", "model.bert": str(tiny_bert)}
    settings |= {"train.epochs": "1", "model.bert_keeps_words": "true"}
    scores = cfie_jax.train(resolve("parser", SMALL | settings), tmp_path / "run")["test"]["plain"]
    assert scores["edge_f1"] > 50 and "uas" not in scores and cfie_jax.load(tmp_path / "run")(TEXT)[0].heads is None
    with pytest.raises(CfieError, match="finds no trees"):
        cfie_jax.train(resolve("demo", {"data.trees": str(tmp_path / "run")}), tmp_path / "other")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict --model {parser} --text a --output {out}.csv", "only JSON Lines"),
        ("predict --model {parser} --text a --threshold 0.5", "A threshold needs a model"),
        ("explain --model {parser} --text a", "is a parser"),
        ("--config parser --config.model.fusion=gated", "a task other than parser"),
        ("--config parser --config.model.input_features=pos", "from words alone"),
        ("compare --config parser --config.compare.systems=roberta", "each parser by itself"),
        ("--config parser --config.data.train={out}.jsonl --workdir {out}", "neither a tree nor a graph"),
        ("--config demo --config.data.trees=spcy --workdir {out}", "not spacy, file or learnt"),
    ],
)
def test_what_a_parser_cannot_do_is_refused(parser, tmp_path, words, message, capsys):
    (tmp_path / "out.jsonl").write_text('{"text": "a b", "spans": []}\n')
    assert main(words.format(parser=parser, out=tmp_path / "out").split()) and message in capsys.readouterr().err


def test_a_model_predicts_in_one_program_as_it_was_scored_on_its_parsers_trees(tagger, parser, monkeypatch):
    model, scored = load_model(tagger), cfie_jax.read(tagger / "predictions/test.jsonl", "ner")
    texts, called, call = [each.text for each in scored], set(), Program.__call__
    tokens = [dataclasses.replace(without_syntax(each), spans=()) for each in scored]
    monkeypatch.setattr(
        Program, "__call__", lambda self, *given: called.add((self.name, id(self))) or call(self, *given)
    )
    found = cfie_jax.load(tagger)(tokens)
    assert [name for name, _ in called].count("predict") == 1
    assert any(spans_of(found)) and spans_of(found) == spans_of(scored)
    for ours, theirs, alone in zip(found, scored, cfie_jax.load(parser)(tokens), strict=True):
        assert (ours.heads, ours.pos, ours.deprels) == (theirs.heads, theirs.pos, theirs.deprels)
        assert (ours.heads, ours.parser) == (alone.heads, theirs.parser) and repair(ours.heads) == ours.heads
    by_predictor = Predictor(model).predict(RecordParser.of(model)(tokens), model.rules["cfie"])
    ours, theirs = ([span.score for each in own for span in each.spans] for own in (found, by_predictor))
    assert ours == pytest.approx(theirs, abs=1e-4)
    assert all(each.heads for each in cfie_jax.load(tagger)(texts))


def test_a_carried_parser_goes_with_every_copy_and_serves_every_verb(tagger, tmp_path, capsys):
    extractor = cfie_jax.load(tagger)
    assert main(["export", "--model", str(tagger), "--output", str(tmp_path / "out")]) == 0
    assert cfie_jax.load(tmp_path / "out")(TEXT) == pickle.loads(pickle.dumps(extractor))(TEXT) == extractor(TEXT)
    assert str(tagger.parent) not in (tmp_path / "out/model.json").read_text()
    assert main(["explain", "--model", str(tmp_path / "out"), "--text", TEXT]) == 0
    assert "no parser" not in capsys.readouterr().err
    own = extractor.evaluate(cfie_jax.read(tagger.parent / "test.jsonl", "ner"))["test"]["cfie"]["micro_f1"]
    assert own == pytest.approx(json.loads((tagger / "metrics.json").read_text())["test"]["cfie"]["micro_f1"])
    with flipped_bit(tmp_path / "out/trees/weights.safetensors"), pytest.raises(CfieError, match="damaged"):
        cfie_jax.load(tmp_path / "out")
    shutil.rmtree(tmp_path / "out/trees")
    with pytest.raises(CfieError, match="lacks its parser"):
        cfie_jax.load(tmp_path / "out")


@pytest.mark.parametrize("names_a_file", [False, True])
def test_a_carried_parser_comes_from_the_hub_unless_it_names_other_files(tagger, tmp_path, monkeypatch, names_a_file):
    monkeypatch.chdir(tmp_path)
    assert main(["export", "--model", str(tagger), "--output", "out"]) == 0
    with serving("acme/tagger", files_in(tmp_path / "out"), tmp_path, monkeypatch) as hub:
        if names_a_file:
            changed = json.loads(hub.files["trees/model.json"]) | {"local": {"data.vectors": "note"}}
            hub.files["trees/model.json"] = json.dumps(changed).encode()
            with pytest.raises(CfieError, match="names files of its own"):
                load_model("acme/tagger")
        else:
            assert load_model("acme/tagger").parser.parser_name == load_model(tagger).parser.parser_name


def test_after_a_warm_up_a_carried_parser_compiles_nothing(tagger, monkeypatch):
    extractor = cfie_jax.load(tagger)
    extractor.warm_up(longest_sentence=8)
    monkeypatch.setattr(Program, "_compile", lambda *_: pytest.fail("compiled"))
    assert extractor([TEXT, "Bo left Acme"] * 20)[-1].heads == [1, 1, 1]


def test_a_warm_up_covers_the_parser_that_runs_before_windows(parser, tmp_path, monkeypatch):
    settings = {"model__link_reach": 1, "mask__scope": "none", "rules__tried": ("plain",), "train__epochs": 1}
    carrying(write_linked_corpus(tmp_path), parser, lambda **given: span_config("joint", **given), **settings)
    extractor = cfie_jax.load(tmp_path / "run")
    extractor.warm_up(longest_sentence=8)
    monkeypatch.setattr(Program, "_compile", lambda *_: pytest.fail("compiled"))
    assert extractor("Bo left Acme")[0].heads == [1, 1, 1]


def test_learnt_trees_are_taught_by_spacy_once_and_an_export_has_only_its_tokenizer(tmp_path, english, monkeypatch):
    settings = {"data__spacy_model": english, "train__parser_epochs": 1, "model__heads": ("x", "s", "pos", "ner")}
    metrics = carrying(write_corpus(tmp_path), "learnt", **settings)
    assert metrics["parser"]["pos"] > 30 and {"uas", "entity_tags"} <= metrics["parser"].keys()
    assert main(["export", "--model", str(tmp_path / "run"), "--output", str(tmp_path / "out")]) == 0
    assert json.loads(next((tmp_path / "out/parser").glob("*/meta.json")).read_text())["components"] == []
    monkeypatch.setattr(annotate, "parse", lambda *_, **__: pytest.fail("spaCy parsed"))
    [found] = cfie_jax.load(tmp_path / "out")(TEXT)
    assert found.entity_tags and found == cfie_jax.load(tmp_path / "run")(TEXT)[0]

    carrying(
        write_corpus(tmp_path / "next", (60, 13, 11)), "learnt", **settings, train__start_from=str(tmp_path / "run")
    )
    assert cfie_jax.load(tmp_path / "next/run")(TEXT)[0].parser == found.parser
    with pytest.raises(CfieError, match="a parser of its own"):
        carrying(write_corpus(tmp_path / "other"), "spacy", **settings, train__start_from=str(tmp_path / "run"))


def test_relations_and_coco_take_a_trained_parsers_trees_and_graphs(parser, tmp_path):
    for seed, (name, size) in enumerate({"train": 48, "dev": 12, "test": 12}.items()):
        write_records(tmp_path / f"{name}.jsonl", relation_records([6, 7, 8] * (size // 3), seed))
    (tmp_path / "vectors.txt").write_text("".join(f"{word} {at} 1\n" for at, word in enumerate(["the", "of", "near"])))
    settings = {"coco__generators": ("semco",), "coco__graphs": str(parser), "coco__check": "none", "coco__workers": 1}
    carrying(tmp_path, parser, relation_config, **settings, data__vectors=str(tmp_path / "vectors.txt"))
    assert json.loads((tmp_path / "run/counterfactuals.json").read_text())["real_graphs"] > 0
    extractor, scored = cfie_jax.load(tmp_path / "run"), cfie_jax.read(tmp_path / "run/predictions/test.jsonl", "re")
    for ours, theirs in zip(extractor(cfie_jax.read(tmp_path / "test.jsonl", "re")), scored, strict=True):
        assert ours.heads == theirs.heads and ours.relations[0].score == pytest.approx(
            theirs.relations[0].score, abs=1e-3
        )
    with pytest.raises(CfieError, match="finds no entities"):
        extractor(TEXT)
