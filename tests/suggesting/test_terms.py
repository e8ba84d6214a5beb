"""`cfie suggest --terms`, which needs no model."""

import codecs
import json

import numpy as np
import pytest
import spacy

from cfie_jax.corpus.records import Record
from cfie_jax.main import main
from cfie_jax.suggesting.terms import TermFinder, read_terms
from cfie_jax.support.messages import CfieError

TERMS = {"Ada Lovelace": "PER", "Apple": "ORG", "attack": "Conflict:Attack"}


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    nlp, folder = spacy.blank("en"), tmp_path_factory.mktemp("vectors")
    words = {"ada lovelace grace hopper": (1, 0, 0, 0), "apple": (0, 1, 0, 0), "attack": (0, 0, 1, 0)}
    words |= {"raid": (0, 0, 1, 0.5), "quarrel": (0, 0, 1, 1.2), "tea": (0, 0, 0, 1)}
    for names, vector in words.items():
        for name in names.split():
            nlp.vocab.set_vector(name, np.array(vector, np.float32))
    nlp.to_disk(folder)
    return str(folder)


@pytest.mark.parametrize(
    "content",
    [
        "PER: Ada Lovelace\nORG: Apple\nConflict:Attack: attack",
        '# Ours\r\n\r\n PER : "Ada  Lovelace",\r\nORG:Apple\r\nORG: Apple\r\nConflict:Attack\tattack\t\t\r\n',
        codecs.BOM_UTF16_LE
        + '{"PER": ["Ada Lovelace"], "ORG": ["Apple"], "Conflict:Attack": ["attack"]}'.encode("utf-16le"),
    ],
)
def test_terms_as_people_type_them(write, content):
    assert read_terms(str(write("terms.txt", content))) == TERMS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no terms"),
        ("PER: Ada\nAcme, Apple", "line 2, has no label"),
        ("PER:\n  - Ada", "no term for the label 'PER'"),
        ("PER: Jordan\nLOC: Jordan", "under both PER and LOC"),
        ('{"PER": "Ada"}', "a list of terms"),
        ('["Ada"]', "a list of terms"),
        ('{"PER": ["Ada",]}', "not valid JSON"),
    ],
)
def test_an_unclear_file_is_refused(write, content, message):
    with pytest.raises(CfieError, match=message):
        read_terms(str(write("terms.txt", content)))


def test_terms_and_their_neighbours_are_found_and_a_name_needs_its_capital(pipeline):
    text = "ADA LOVELACE and Grace Hopper ate an apple with grace at Apple. Attack, raid or quarrel?"
    finder = TermFinder(TERMS, pipeline)
    found = [(span.text, span.label, span.score) for span in finder([Record("1", text)])[0].spans]
    assert found == [
        *[("ADA LOVELACE", "PER", 1), ("Grace Hopper", "PER", 0.99), ("Apple", "ORG", 1)],
        *[("Attack", "Conflict:Attack", 1), ("raid", "Conflict:Attack", 0.89)],
    ]
    assert finder([Record("1", text)], threshold=0.1)[0].spans[-1].text == "quarrel"


def test_the_first_round_has_each_label_and_no_guess_counts_as_gold(pipeline, write, tmp_path, capsys):
    pool = [
        "We had tea.",
        "A raid began.",
        "Then came an attack.",
        "Nobody saw the attack at dawn.",
        "Grace Hopper won.",
    ]
    terms = write("terms.txt", "PER: Ada Lovelace\nAttack: attack")
    flags = ["suggest", "--terms", str(terms), "--spacy_model", pipeline, "--count", "3"]
    flags += ["--input", str(write("pool.txt", "\n".join(pool)))]
    assert main([*flags, "--output", str(tmp_path / "first.jsonl")]) == 0
    lines = [json.loads(line) for line in (tmp_path / "first.jsonl").read_text().splitlines()]
    assert {span["text"] for line in lines for span in line["spans"]} == {"attack", "Grace Hopper", "raid"}
    assert all(line["labelled"] is False for line in lines) and "warning" not in capsys.readouterr().err
    assert main([*flags, "--to", "label_studio"]) == 0
    assert all(task["predictions"][0]["result"] for task in json.loads(capsys.readouterr().out))
    assert main([*flags, "--output", str(terms)]) == main([*flags, "--mode", "errors"]) == 2
