"""What is refused or skipped, the messages that say so, and prose that only looks like annotations."""

import pytest

from cfie_jax import CfieError, read
from cfie_jax.main import main
from tests.builders import spans_of
from tests.corpus.readers.test_layouts import NUMBERS, WORDS, as_parquet
from tests.corpus.readers.test_tool_exports import lines


@pytest.mark.parametrize(
    ("name", "content", "seen"),
    [
        ("a.txt", "<PER>Ada</PER> left.\n", "</PER>"),
        ("a.txt", 'So <ENAMEX TYPE="PER">Ada</ENAMEX> left.\n', "ENAMEX"),
        ("a.txt", "[Ada](person) left.\n", r"\(person\)"),
        ("a.txt", "Ada Lind left\nB-PER I-PER O\nThen it rained a lot\nO O O O O\n", "B-PER"),
        ("a.txt", 'DATA = [("Ada left", {"entities": [(0, 3, "PER")]})]', "entities"),
        ("a.txt", "Other\tThe <e1>cat</e1> ate <e2>fish</e2>\n", "</e1>"),
        ("a.json", lines({"text": "Ada", "label": {"name": {"Ada": [[0, 2]]}}}), '"label" holds annotations'),
        ("a.json", lines({"text": "Ada", "found": [{"start": 0, "end": 3, "type": "X"}]}), '"found" holds'),
        ("a.json", lines({"text": "Ada", "entities": ["Ada"]}), '"entities" holds'),
        ("a.json", lines(*[{"text": "a"}] * 300, {"text": "Ada", "marks": [[0, 3, "X"]]}), 'line 301: "marks"'),
        ("a.json", lines({"text": "Ada", "entities": [{"text": "Ada", "label": "PER"}]}), '"entities" holds'),
        ("a.csv", "Sentence #,POS,Tag\nSentence: 1,NNP,B-per\n,VBD,O\n", "'POS'.*holds words"),
        ("a.csv", "sentence,pos,tag\n1,NNP,B-per\n1,VBD,O\n", "holds words"),
        ("a.csv", "sentence_id,tag\n1,PER\n1,O\n", "holds words"),
        ("a.csv", "text,entity,label\nAda left,Ada,PER\n", "'entity'"),
        ("a.parquet", as_parquet({"tokens": WORDS, "ner_tags": NUMBERS}), "--labels"),
        ("a.parquet", as_parquet({"tokens": WORDS})[:-9], "not a whole Parquet"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_annotations_that_cannot_be_read_are_refused_with_what_was_seen(write, name, content, seen):
    with pytest.raises(CfieError, match=f"{name}.*{seen}"):
        read(write(name, content), "ner")


@pytest.mark.parametrize(
    "content",
    [
        "I left\n",
        "U-haul sells boxes\n",
        "O gato dorme\nO cão ladra\n",
        "Take the I-95 and/or a B-52.\nSee [this](https://example.org) and <b>that</b>.\n",
        "[Music] plays\nPlan B\nVitamin C is in it\n",
        "The score was 3 to 0 at noon\nThey lost\nIt rained all day\n",
        "1\tThe first text is here\n2\tThe second one\n",
    ],
)
def test_prose_stays_prose(write, content):
    assert [record.text for record in read(write("a.txt", content), "ner")] == content.splitlines()


GOOD_AND_BAD = {
    "a.conll": ("Ada B-PER\nleft O\n\n", "Ada B-PER\nleft\n\n", ""),
    "a.jsonl": (lines({"text": "Ada", "label": [[0, 3, "PER"]]}), lines({"text": "Ada", "label": [[0, 9, "PER"]]}), ""),
    "b.jsonl": (lines({"tokens": ["Ada"], "tags": ["B-PER"]}), '{"tokens": ["cut\n', ""),
    "a.csv": ("Ada,B-PER\n\n", "Ada,B-PER,x\n\n", "word,tag\n"),
    "b.csv": ("Ada left,B-PER O\n", "Ada left now,B-PER O\n", "text,tags\n"),
}


@pytest.mark.parametrize("name", GOOD_AND_BAD)
def test_one_record_in_a_hundred_may_be_skipped(write, caplog, name):
    good, bad, header = GOOD_AND_BAD[name]
    assert spans_of(read(write(name, header + good * 50 + bad + good * 49), "ner")) == [[("Ada", "PER")]] * 99
    assert "skipped 1 unusable record(s) of 100: line " in caplog.text
    with pytest.raises(CfieError, match=r"line \d+: .* 2 of 100 records are unusable"):
        read(write(name, header + (good * 49 + bad) * 2), "ner")


@pytest.mark.parametrize(("good", "status"), [(120, 0), (3, 2)])
def test_check_lists_every_unusable_record(write, capsys, good, status):
    content = "".join(f"Ada B-PER\nw{at} O\n\n" + f"bad{at}\n\n" * (at % good == 0) for at in range(8 * good))
    assert main(["check", "--task", "ner", "--input", str(write("a.conll", content))]) == status
    told = capsys.readouterr().err
    assert all(f"['bad{at}']" in told for at in range(0, 8 * good, good))
