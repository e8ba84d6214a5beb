"""`Extractor.pipe` predicts what a run scores, in fixed shapes, for a stream of any length."""

import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import cfie_jax
from cfie_jax import CfieError, Record
from cfie_jax.corpus.records import from_tokens
from cfie_jax.devices import hardware, timings
from cfie_jax.effects import Rule
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.members import join_members
from cfie_jax.model.trained import Model
from cfie_jax.pretrained.encoders import open_pretrained
from cfie_jax.syntax import parsing
from cfie_jax.syntax.annotate import MAX_SENTENCE, annotate
from tests.builders import random_model, random_records, random_vectors, relation_config, relation_records, tiny_config
from tests.linked import linked_records

pytestmark = pytest.mark.xdist_group("stream")
BARE = {"model__edge": "mlp", "model__heads": ("x",), "mask__scope": "none", "model__char_size": 0}
BERT = {"model__encoder": "bert", "model__bert_keeps_words": True}
SMALL = {"grids": ((2, 16),), "encoder_grids": ((1, 32),), "word_blocks": (8,), "resident_tokens": 48}
"""Options with which a few sentences take several chunks, fill the table of words and add wider shapes."""
TEXTS = ["near Ada by the old Sorn. Then Bo Lind of Acme left.", "", " \n", "x\ud800 Ada\n\n  Sorn  " + "y" * 600, "a"]


def untrained(config, records, members=1):
    architecture, weights, _ = random_model(config, records)
    if architecture.vocabulary.shapes:
        weights["heads/x/bias"][0] -= 8  # Random weights may put O ahead of every span.
    encoder = open_pretrained(config.model.bert) if config.model.encoder == "bert" else None
    every = [{name: weight * (1 - member / 8) for name, weight in weights.items()} for member in range(members)]
    rules = {"plain": Rule("plain")}
    if config.mask.scope != "none":
        rules["cfie"] = Rule("cfie", alpha=0.5, offset=0.3)
    parts = (architecture.vocabulary, random_vectors(), encoder, (16,), ("a file",), join_members(every))
    return Model(config, *parts, rules, rule=list(rules)[-1])


@pytest.fixture
def small_shapes(monkeypatch):
    monkeypatch.setattr(hardware, "CPU", dataclasses.replace(hardware.CPU, **SMALL))
    monkeypatch.setattr(hardware, "ACCELERATOR", dataclasses.replace(hardware.ACCELERATOR, half=False, **SMALL))


@pytest.fixture(scope="module")
def tagger():
    """It reads no trees, and so needs no parser."""
    config = tiny_config(data__spacy_model="blank:en", data__trees="spacy", **BARE)
    extractor = cfie_jax.Extractor(untrained(config, random_records([6] * 9)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hardware, "CPU", dataclasses.replace(hardware.CPU, **SMALL))
        extractor(TEXTS)
    return extractor


def assert_same(found, expected):
    assert any(record.spans for record in expected)
    for mine, other in zip(found, expected, strict=True):
        assert dataclasses.replace(mine, spans=(), relations=()) == dataclasses.replace(other, spans=(), relations=())
        for one, two in zip([*mine.spans, *mine.relations], [*other.spans, *other.relations], strict=True):
            assert dataclasses.replace(one, score=None) == dataclasses.replace(two, score=None)
            assert one.score == pytest.approx(two.score, abs=2e-3)


MODELS = {
    "characters, trees and members": (tiny_config, {"model__scheme": "bioes"}, 3),
    "members in one pass": (tiny_config, {"hardware": "accelerator", "model__edge": "lstm", "mask__scope": "token"}, 2),
    "frozen encoder": (tiny_config, BARE | BERT | {"model__bert_frozen": True}, 2),
    "tuned encoder": (tiny_config, BARE | {"model__encoder": "bert"}, 1),
    "encoder masked at its input": (
        tiny_config,
        BARE | BERT | {"model__bert_frozen": True, "mask__scope": "null", "mask__site": "input"},
        1,
    ),
    "pairs that share states": (
        relation_config,
        BARE | BERT | {"model__bert_frozen": True, "data__pairs": "all", "model__readout": "between"},
        2,
    ),
    "marked pairs": (
        relation_config,
        BARE | {"model__encoder": "bert", "model__arguments": "marked", "model__readout": "means"},
        1,
    ),
    "links": (tiny_config, BARE | {"task": "joint", "model__span_size": 8}, 2),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_stream_predicts_what_a_run_scores(kind, tiny_bert, small_shapes):
    make_config, settings, members = MODELS[kind]
    config = make_config(**settings | ({"model__bert": str(tiny_bert)} if "model__encoder" in settings else {}))
    by_task = {"re": lambda: relation_records([4, 5, 7, 9, 6, 8, 5, 4, 9, 7] * 2), "joint": lambda: linked_records(20)}
    records = by_task.get(config.task, lambda: random_records([1, 3, 5, 9, 14, 2] * 5))()
    records = [each for each in records if len("".join(each.tokens)) < 30]
    if config.task == "ner":  # One document with more tokens, and more distinct words, than the devices hold.
        words, starts = [f"{number}" for number in range(220)], list(range(0, 220, 11))
        tags = dict.fromkeys(("pos", "entity_tags", "deprels"), ["N"] * 220)
        heads = [start for start in starts for _ in range(11)]
        records.append(from_tokens("long", words, heads=heads, sentence_starts=starts, **tags))
    model = untrained(config, records, members)
    extractor, predictor = cfie_jax.Extractor(model), Predictor(model)
    for threshold in (None, 0.05):
        expected = predictor.predict(records, model.rules[model.rule], threshold)
        assert_same(extractor(records, threshold=threshold), expected)


def test_plain_texts_give_the_records_that_training_makes_of_them(tagger):
    model, given = tagger._model, [Record(str(at), text, labelled=False) for at, text in enumerate(TEXTS * 9, 1)]
    annotated = annotate(given, model.config, "texts", model.task.needs())
    found = tagger(TEXTS * 9)
    assert_same(found, Predictor(model).predict(annotated, model.rules["plain"]))
    assert found[3].tokens == ["x", "\ud800", "Ada", "Sorn", "y" * 600] and found[3].sentence_starts == [0, 3]
    assert_same(tagger([annotated[0], *given[1:5]]), found[:5])


def test_an_overlong_sentence_of_plain_text_is_tagged_in_pieces(caplog):
    config = tiny_config(data__spacy_model="blank:en", **BARE)
    [record] = cfie_jax.Extractor(untrained(config, random_records([6] * 9)))("Ada " * (MAX_SENTENCE + 3))
    assert record.sentence_starts == [0, MAX_SENTENCE] and "tagged in pieces" in caplog.text


def test_an_endless_stream_is_read_only_a_few_chunks_ahead(tagger):
    taken = itertools.count()
    stream = tagger.pipe(f"Ada left Sorn on day {next(taken)}." for _ in itertools.count())
    assert [record.id for record in itertools.islice(stream, 100)] == [str(number) for number in range(1, 101)]
    assert next(taken) < 130
    stream.close()
    assert tagger([]) == [] and len(tagger(TEXTS)) == len(TEXTS)


def test_a_bad_input_comes_after_all_the_results_before_it_and_a_bad_rule_at_once(tagger):
    found = []
    with pytest.raises(CfieError, match="Input 31 is of type int"):
        for record in tagger.pipe([TEXTS[0]] * 30 + [7]):
            found.append(record)
    assert len(found) == 30
    with pytest.raises(CfieError, match="no rule"):
        tagger.pipe(TEXTS, rule="absent")


def test_streams_that_run_at_once_do_not_disturb_each_other(tagger):
    batches = [[f"Ada w{each}{number} Sorn near Acme" for number in range(40)] for each in range(4)]
    expected = [tagger(texts) for texts in batches]
    assert [list(each) for each in zip(*zip(*map(tagger.pipe, batches), strict=True), strict=True)] == expected
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(tagger, batches)) == expected


@pytest.mark.parametrize("kind", ["tagger", "relations", "joint"])
def test_nothing_compiles_after_a_warm_up(kind, tiny_bert, small_shapes):
    settings = BARE | {"data__spacy_model": "blank:en"}
    frozen = BERT | {"model__bert": str(tiny_bert), "model__bert_frozen": True, "model__char_size": 4}
    config = {
        "tagger": lambda: tiny_config(**settings | frozen),
        "relations": lambda: relation_config(**settings | {"model__encoder": "words"}),
        "joint": lambda: tiny_config(task="joint", **settings),
    }[kind]()
    records = [each for each in relation_records([4, 5, 7, 9, 20] * 6) if len("".join(each.tokens)) <= 64]
    extractor = cfie_jax.Extractor(untrained(config, records, members=2))
    extractor.warm_up(longest_sentence=64 if kind == "tagger" else 32)
    with timings.recording() as recorded:
        assert_same([extractor(record)[0] for record in records], extractor(records))
        extractor(records[:3], threshold=0.1)
    assert recorded.programs == []
    with pytest.raises(CfieError, match="longest_sentence"):
        extractor.warm_up(longest_sentence=0)


@pytest.mark.parametrize("finder", ["spaCy", "a tagger with trees", "a tagger without"])
def test_raw_text_is_parsed_once_for_relations(finder, tiny_pipeline, small_shapes, monkeypatch):
    settings = BARE | {"data__spacy_model": str(tiny_pipeline), "data__trees": "spacy"}
    config = relation_config(**settings | {"model__encoder": "words", "model__heads": ("x", "ner")})
    tagging = tiny_config(**settings | ({"model__edge": "gcn"} if "trees" in finder else {}))
    entities = None if finder == "spaCy" else cfie_jax.Extractor(untrained(tagging, random_records([6] * 9)))
    parsed, parse = [], parsing._parse_chunk
    monkeypatch.setattr(parsing, "_parse_chunk", lambda chunk, *others: parsed.extend(chunk) or parse(chunk, *others))
    record, empty = cfie_jax.Extractor(untrained(config, relation_records([6] * 9)), entities)(TEXTS[:2])
    assert len(parsed) == len(record.sentences()) == 2 and record.spans and record.entity_tags and not empty.spans


def test_a_model_that_reads_trees_says_that_a_blank_pipeline_has_none():
    model = untrained(tiny_config(data__spacy_model="blank:da", data__trees="spacy"), random_records([6] * 9))
    with pytest.raises(CfieError, match="blank:da has only a tokenizer"):
        cfie_jax.Extractor(model)("Ada rejste.")
