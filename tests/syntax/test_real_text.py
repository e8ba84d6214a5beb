"""Footnotes, invisible characters, loose accents, capitals and spans over several lines."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cfie_jax
from cfie_jax.commands.conversion import tokenised
from cfie_jax.corpus.records import Record, Span, token_offsets, write_records
from cfie_jax.syntax.layout import spans_cross_lines
from cfie_jax.syntax.segmenting import split_texts
from cfie_jax.syntax.spelling import as_shown
from tests.builders import tiny_config


def shown(text, split=None):
    return " ".join(next(as_shown(split_texts([text], "blank:en"), split).by_text())[0])


def test_every_span_of_the_shared_texts_lies_on_tokens_within_a_sentence(shared):
    for case in map(json.loads, (shared / "texts/texts.jsonl").read_text().splitlines()):
        tokens = split_texts([case["text"]], "blank:en")
        starts, ends = tokens.offsets.T.tolist()
        for start, end, _ in case["spans"]:
            assert start in starts and end in ends, case["why"]
            assert not any(start < starts[first] < end for first in tokens.sentence_starts), case["why"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Lyon.[1][2] Lyon(France)and [Lyon](x)", "Lyon . [ 1 ] [ 2 ] Lyon ( France ) and [ Lyon ] ( x )"),
        ("Lyon.12 Oslo¹ Sorn† 5 km² 3.5 :(", "Lyon . 12 Oslo ¹ Sorn † 5 km² 3.5 :("),
        ("\ufeff\u200eEmil Ha\xadrth\u200f, to\u200bLyon do\u2060n't x\u200cy", "Emil Harth , to Lyon do n't xy"),
        (unicodedata.normalize("NFD", "José. Zoë's 한국"), "José . Zoë 's 한국"),
        ("\u0645\u06cc\u200c\u062e",) * 2,
        ("\u200e \u200b", ""),
        ("USA.1,2 BP¹ EU†", "USA . 1,2 BP ¹ EU †"),
        ("1)Lyon 2]Oslo", "1 ) Lyon 2 ] Oslo"),
        pytest.param("word\u200b" * 200, " ".join(["word"] * 200), id="a long run"),
    ],
)
def test_what_the_model_sees(text, words):
    assert shown(text) == words


@settings(deadline=None, max_examples=150)
@given(st.lists(st.text("aZé1 .,([)]^¹\n\t\xad\u200b\u200d\u200e\u0301\ud800م", max_size=14), max_size=3))
def test_the_tokens_always_spell_the_text(texts):
    tokens = split_texts(texts, "blank:en")
    assert len(set(tokens.words)) == len(tokens.words)
    for at, (text, (words, _)) in enumerate(zip(texts, tokens.by_text(), strict=True)):
        own = tokens.offsets[tokens.text_starts[at] : tokens.text_starts[at + 1]].tolist()
        assert [text[start:end] for start, end in own] == words and all(words)
        assert token_offsets(text, words) is not None


def test_a_sentence_in_capitals_takes_the_commonest_case_of_its_words():
    pieces = {"joined": [9], "Joined": [50], "IBM": [30], "Lyon": [40], "in": [2], "In": [5], "IN": [20]}

    def split(words):
        return [pieces.get(word, [1, 1]) for word in words]

    assert shown("NORA JOINED IBM IN LYON TODAY! She joined IN LYON today.", split) == (
        "Nora joined IBM in Lyon Today ! She joined IN LYON today ."
    )


def letters(count, address="{} Elm Road\nSorn"):
    texts = [(f"Dear {name}, write to\n", address.format(name)) for name in map("N{}".format, range(count))]
    return [Record(a, a + b, spans=[Span(len(a), len(a + b), None, None, b, "ADDRESS")]) for a, b in texts]


def test_only_a_corpus_whose_spans_cross_lines_is_read_as_prose():
    assert spans_cross_lines(letters(2)) and not spans_cross_lines(letters(1) + letters(9, "{} Elm Road"))


def test_convert_keeps_such_spans_within_a_sentence():
    assert [each.sentence_starts for each in tokenised(letters(2), "ner", "blank:en", "")] == [[0], [0]]


def test_a_model_learns_spans_over_several_lines_and_text_in_capitals(tmp_path):
    write_records(tmp_path / "train.jsonl", letters(120))
    settings = {"data__trees": "spacy", "data__spacy_model": "blank:en", "data__train": str(tmp_path / "train.jsonl")}
    settings |= {"model__edge": "lstm", "model__heads": ("x",), "mask__scope": "none", "model__recase": True}
    cfie_jax.train(tiny_config(**settings, rules__tried=("plain",), train__epochs=4), tmp_path / "run")
    text = "Dear N7, write to\nN7 Elm Road\nSorn"
    found = cfie_jax.load(tmp_path / "run")([text, text.upper(), text.replace("Elm", "\u200eE\xadlm")])
    assert [[span.text for span in each.spans] for each in found] == [[each.text[18:]] for each in found]
    assert found[0].spans[0].score == found[2].spans[0].score
