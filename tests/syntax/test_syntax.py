import dataclasses

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from cfie_jax import CfieError, Record, Span
from cfie_jax.config.schema import freeze
from cfie_jax.corpus.records import from_tokens
from cfie_jax.pretrained.vectors import load_vectors
from cfie_jax.syntax import parsing, segmenting
from cfie_jax.syntax.annotate import MAX_SENTENCE, annotate
from cfie_jax.syntax.needs import EVERYTHING
from cfie_jax.syntax.pipelines import locate
from cfie_jax.syntax.trees import repair, repair_records
from tests.builders import flipped_bit, random_records, tiny_config


@pytest.mark.parametrize(
    ("heads", "mended"),
    [
        ([1, 1, 1], [1, 1, 1]),
        ([0, 0, 2, 2], [0, 0, 0, 2]),
        ([1, 0, 2], [2, 0, 2]),
        ([7, 1, -1], [1, 1, -1]),
    ],
    ids=["sound", "several roots", "cycle", "out of range"],
)
def test_repairs(heads, mended):
    assert repair(heads) == mended


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(-2, 9), max_size=9))
def test_any_heads_become_one_tree(heads):
    mended = repair(heads)
    ancestors = {word for word, head in enumerate(heads) if head != -1}
    for _ in heads:
        ancestors = {mended[word] for word in ancestors}
    assert len(ancestors) <= 1 and all(mended[root] == root for root in ancestors)
    assert repair(mended) == mended


def test_repairs_are_counted_in_one_warning(caplog):
    records = [*random_records([5] * 3), from_tokens("bad", list("abc"), heads=[1, 0, 2])]
    assert repair_records(records, "train")[:3] == records[:3]
    assert "repaired 1 tree(s)" in caplog.text and "record bad" in caplog.text


def test_trees_counted_from_the_other_base_are_refused():
    shifted = [
        dataclasses.replace(each, heads=[0 if head == word else head + 1 for word, head in enumerate(each.heads)])
        for each in random_records([7] * 20)
    ]
    with pytest.raises(CfieError, match="wrong base"):
        repair_records(shifted, "train")


def test_spacy_keeps_the_given_words_as_one_sentence(english):
    words = ["okay", "well", ".", "I", "left", ".", "Show", "me", "", "\u00a0", "flights", "to", "St.Louis's"]
    given = from_tokens("s", words, heads=[0] * len(words), entity_tags=["GOLD"] * len(words))
    [record] = annotate([given], tiny_config(data__trees="spacy", data__spacy_model=english), "train", EVERYTHING)
    assert (record.tokens, record.parser) == (words, english)
    assert [head == word for word, head in enumerate(record.heads)] == [label == "ROOT" for label in record.deprels]
    assert record.deprels.count("ROOT") == 1 and "GOLD" not in record.entity_tags


def test_a_files_trees_are_kept_and_only_missing_tags_filled_in(english):
    given = from_tokens("s", ["Dogs", "bark"], heads=[0, 0], deprels=["top", "under"])
    [record] = annotate([given], tiny_config(data__spacy_model=english), "train", EVERYTHING)
    assert (record.heads, record.deprels, len(record.pos)) == ([0, 0], ["top", "under"], 2)


def test_the_cache_needs_no_pipeline_and_entity_tags_are_found_only_if_wanted(english, monkeypatch):
    sentences = [record.tokens for record in random_records([6] * 12)]
    monkeypatch.setattr(parsing, "SENTENCES_PER_CHUNK", 5)
    with monkeypatch.context() as patch:
        patch.setattr(parsing.load_parser(locate(english)).get_pipe("ner"), "model", None)
        without = parsing.parse(sentences, english, use_cache=False, entities=False)
    whole = parsing.parse(sentences, english)
    assert all(each == lean | {"entity_tags": each["entity_tags"]} for each, lean in zip(whole, without, strict=True))
    monkeypatch.delattr(parsing, "locate")
    assert parsing.parse(sentences, english) == whole and parsing.parse(sentences, english, entities=False) == without


def test_raw_text_keeps_its_offsets_across_blocks(english, monkeypatch):
    monkeypatch.setattr(segmenting, "BLOCK_SIZE", 60)
    text = "😀 A title\r\n\r\n" + "The mill   burned down on Monday. " * 9 + "\n\nThe end"
    [record] = segmenting.segment([Record("1", text)], english, "input", use_cache=False)
    assert "".join(record.tokens) == "".join(text.split())
    assert len(record.sentences()) == 11


def test_a_span_inside_a_word_splits_the_word(english, caplog):
    given = Record("1", "a megacity fell", spans=[Span(6, 10, None, None, "city", "LOC")])
    [record] = segmenting.segment([given], english, "train")
    assert (record.tokens, record.spans[0].token_range) == (["a", "mega", "city", "fell"], (2, 3))
    assert "inside a word" in caplog.text


def test_an_overlong_sentence_is_cut_and_loses_no_token(caplog):
    [record] = annotate(random_records([MAX_SENTENCE + 5]), tiny_config(), "train", EVERYTHING)
    assert record.sentences() == [(0, MAX_SENTENCE), (MAX_SENTENCE, MAX_SENTENCE + 5)]
    assert all(start <= head < end for start, end in record.sentences() for head in record.heads[start:end])
    assert "tagged in pieces" in caplog.text


def test_a_missing_pipeline_gets_the_commands_that_install_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CfieError, match=r"(?s)spacy download xx_absent.*conda install"):
        locate("xx_absent")


def test_a_mended_tokenizer_and_new_vectors_are_not_hidden_by_the_cache(tmp_path):
    nlp, config = spacy.blank("en"), freeze({"data.spacy_model": str(tmp_path / "mine")})
    for number, expected in ((1, ["gimme"]), (2, ["gim", "me"])):
        nlp.tokenizer.add_special_case("gimme", [{"ORTH": each} for each in expected])
        nlp.vocab.set_vector("me", np.full(3, number, np.float32))
        nlp.to_disk(tmp_path / "mine")
        assert annotate([Record("1", "gimme")], config, "a", frozenset())[0].tokens == expected
        assert load_vectors(config.data).lookup(["me"]).tolist() == [[number] * 3]


def test_damaged_vectors_in_the_cache_are_made_again(write, tmp_path, monkeypatch):
    monkeypatch.setenv("CFIE_CACHE", str(tmp_path / "cache"))
    data = freeze({"data.vectors": str(write("glove.txt", "ada 1 2\n"))}).data
    load_vectors(data)
    with flipped_bit(next(tmp_path.rglob("table.npy")), 0.99):
        assert load_vectors(data).lookup(["ada"]).tolist() == [[1, 2]]
