"""Small requests run on the ladder: with the same predictions, and after a warm-up without compiling."""

import dataclasses
import gc

import numpy as np
import pytest

import cfie_jax
from cfie_jax.batching import encoding, ladder
from cfie_jax.batching.batches import FILLER, make_batch
from cfie_jax.batching.encoding import encode
from cfie_jax.batching.ladder import Rung, on_its_own, plan_on_ladder, rungs_up_to
from cfie_jax.corpus.records import from_tokens
from cfie_jax.devices import timings
from cfie_jax.effects import Rule
from cfie_jax.inference import extractor as extractor_module
from cfie_jax.inference.model import Model
from cfie_jax.model.members import join_members
from cfie_jax.pretrained import configs, encoders
from cfie_jax.pretrained.encoders import START, open_pretrained
from cfie_jax.support.collector import collector_paused
from cfie_jax.syntax.pipelines import load_parser, load_pipeline, locate
from tests.builders import random_model, random_records, random_vectors, relation_config, relation_records, tiny_config

BARE = {"model__edge": "mlp", "model__heads": ("x",), "mask__scope": "none", "model__char_size": 0}


def untrained(config, records, members=1):
    architecture, weights, _ = random_model(config, records)
    encoder = open_pretrained(config.model.bert) if config.model.encoder == "bert" else None
    parts = (architecture.vocabulary, random_vectors(), encoder, (9,), ("a file",), join_members([weights] * members))
    return Model(config, *parts, {"plain": Rule("plain")})


@pytest.mark.parametrize("shards", [1, 4])
@pytest.mark.parametrize("reads_chars", [True, False])
def test_any_sentences_fit_the_rungs_with_their_own_words(shards, reads_chars):
    records = random_records([1, 2, 16, 17, 300, *range(5, 70, 3)])
    records.append(from_tokens("long", [f"{number:030}"[::-1] for number in range(32)], heads=[0] * 32))
    vocabulary, vectors = random_model(tiny_config(**BARE), records[:-1])[0].vocabulary, random_vectors()
    corpus = encode(records, vocabulary, vectors)
    planned = plan_on_ladder(corpus, shards, reads_chars)
    assert sorted(row for rows, _ in planned for row in rows if row != FILLER) == list(range(len(records)))
    for rows, shape in planned:
        assert Rung(len(rows) // shards, shape.width) in rungs_up_to(512)
        alone, own_rows = on_its_own(corpus, rows, shape)
        whole, own = make_batch(corpus, rows, shape), make_batch(alone, own_rows, shape)
        assert own.lengths.sum() == corpus.lengths[rows[rows != FILLER]].sum()
        assert all(np.array_equal(getattr(whole, name), getattr(own, name)) for name in ("tokens", "chars", "heads"))
        used = whole.char_words.reshape(shards, -1) + shape.words * np.arange(shards)[:, None]
        used = used.ravel()[whole.chars > 0]
        assert np.array_equal(corpus.lexicon.vectors[whole.words[used]], alone.lexicon.vectors[own.words[used]])
        assert len(alone.lexicon.vectors) == shards * shape.words


@pytest.mark.parametrize("kind", ["tagger", "relations", "joint"])
def test_nothing_compiles_after_a_warm_up(kind, tiny_bert, english, monkeypatch):
    monkeypatch.setattr(ladder, "RUNGS", (Rung(1, 16), Rung(2, 64)) if kind == "tagger" else (Rung(1, 32),))
    monkeypatch.setattr(encoding, "MIN_TABLE_ROWS", 16)
    settings = BARE | {"data__spacy_model": english}
    frozen = {"model__encoder": "bert", "model__bert": str(tiny_bert), "model__bert_frozen": True}
    config = {
        "tagger": lambda: tiny_config(**settings | frozen),
        "relations": lambda: relation_config(**settings | {"model__encoder": "words"}),
        "joint": lambda: tiny_config(task="joint", **settings),
    }[kind]()
    records = relation_records([4, 5, 7, 9, 6, 8, 5, 4, 9, 7])
    if kind == "tagger":
        records = [each for each in random_records([1, 3, 5, 9, 14] * 4) if len("".join(each.tokens)) <= 64]
    extractor = cfie_jax.Extractor(untrained(config, records, members=2 if kind == "tagger" else 1))
    extractor.warm_up(longest_sentence=32)

    with timings.recording() as recorded:
        together, alone = extractor(records), [extractor(record)[0] for record in records]
        extractor(records[:3], threshold=0.1)
        assert extractor([]) == []
        if kind != "relations":  # One text, with more tokens than a small request and more words than a table's least.
            monkeypatch.setattr(extractor_module, "SMALL_REQUEST", 100)
            words, starts = [f"{number}" for number in range(150)], list(range(0, 150, 15))
            columns = {"heads": np.repeat(starts, 15).tolist(), "sentence_starts": starts}
            extractor(from_tokens("long", words, **columns))
    assert recorded.programs == []

    monkeypatch.setattr(extractor_module, "SMALL_REQUEST", 0)
    with timings.recording() as recorded:
        fitted = extractor(records)
    assert recorded.programs and any(record.spans for record in fitted)
    for predicted in (together, alone):
        for mine, other in zip(predicted, fitted, strict=True):
            for one, two in zip([*mine.spans, *mine.relations], [*other.spans, *other.relations], strict=True):
                assert dataclasses.replace(one, score=None) == dataclasses.replace(two, score=None)
                assert one.score == pytest.approx(two.score, abs=2e-3)
    with pytest.raises(cfie_jax.CfieError, match="longest_sentence"):
        extractor.warm_up(longest_sentence=0)


@pytest.mark.parametrize("kind", ["bert", "roberta", "camembert", "modernbert"])
def test_an_encoder_opens_a_second_time_without_transformers(kind, tmp_path, monkeypatch):
    from tests.encoders import change_config, save_tiny_encoder

    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "cache"))
    folder = save_tiny_encoder(tmp_path / kind, kind)
    words = [START, "Ada", "a", "[SEP]", "<mask>", "</s>", "", " ", "naïve", "\ud800", "x" * 999]
    first = open_pretrained(str(folder))
    expected = (first.spec, first.family, first.split(words))
    for module in (configs, encoders):
        monkeypatch.delattr(module, "open_with_transformers")
    second = open_pretrained(str(folder))
    assert (second.spec, second.family, second.split(words)) == expected and second.split([]) == []
    with pytest.raises(NameError):
        open_pretrained(str(change_config(folder, num_hidden_layers=2)))


def test_the_lean_parser_annotates_as_the_whole_pipeline(english):
    def columns(load):
        doc = load(locate(english))("Ada didn't pay Acme's $5 million in May; who, then, will it be sold to? (Nobody.)")
        return [(each.text, each.tag_, each.pos_, each.dep_, each.head.i, each.ent_type_) for each in doc]

    assert columns(load_parser) == columns(load_pipeline)


def test_the_collector_is_left_as_it_was():
    with pytest.raises(KeyError), collector_paused():
        with collector_paused():
            pass
        assert not gc.isenabled()
        raise KeyError
    assert gc.isenabled() and not gc.get_freeze_count()
