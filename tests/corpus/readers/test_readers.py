import dataclasses
import gzip
import json

import pytest

from cfie_jax import CfieError, read
from cfie_jax.corpus.records import from_tokens, write_records
from tests.builders import random_records, spans_of

CONLL = "Ada B-PER\nLind I-PER\nleft O\n\nZoë B-PER\nof O\nSorn B-LOC\n"
SPANS = [[("Ada Lind", "PER")], [("Zoë", "PER"), ("Sorn", "LOC")]]


@pytest.mark.parametrize(
    "content",
    [
        CONLL.encode(),
        gzip.compress(CONLL.encode(), mtime=0),
        CONLL.encode("utf-8-sig"),
        CONLL.encode("utf-16"),
        CONLL.replace("\n\n", "\n\n\ufeff").encode("utf-8-sig"),
        CONLL.encode("cp1252"),
        CONLL.replace("\n", "\r\n").encode(),
        CONLL.replace("\n", "\r").encode(),
        CONLL.replace(" ", "\t").encode(),
        CONLL.replace(" ", "  NN  ").encode(),
        CONLL.replace("\n\n", "\n-DOCSTART- O\n").encode(),
        CONLL.replace("I-", "L-").replace("ë B-", "ë U-").replace("B-LOC", "u-LOC").encode(),
        CONLL.replace("B-", "").replace("I-", "").encode(),
        CONLL.replace(" ", ",").encode(),
        f"token tag\n{CONLL}".encode(),
        f"Batch 2 of the letters\n\n{CONLL}".encode(),
        f"# id 7\n{CONLL.replace(' ', chr(9))}".encode(),
        "1 Ada B-PER -\n2 Lind I-PER -\n3 left O -\n1 Zoë B-PER -\n2 of O -\n3 Sorn B-LOC -\n".encode(),
        "7 Ada B-PER\n7 Lind I-PER\n7 left O\n8 Zoë B-PER\n8 of O\n8 Sorn B-LOC\n".encode(),
    ],
)
def test_conll_reads_the_same_however_it_was_saved(write, content):
    assert spans_of(read(write("train.conll", content), "ner")) == SPANS


def test_a_gzipped_twin_stands_in_for_a_file_and_the_format_is_detected(write, tmp_path):
    write("train.txt.gz", gzip.compress(CONLL.encode()))
    assert spans_of(read(tmp_path / "train.txt", "ner")) == SPANS


@pytest.mark.parametrize(("mode", "spans"), [("lenient", [("c d", "X")]), ("strict", [])])
def test_a_malformed_run_is_a_span_only_when_lenient_and_is_reported_by_line(write, caplog, mode, spans):
    records = read(write("a.conll", "a B-X\nb I-X\n\nc I-X\nd I-X\n"), "ner", tag_mode=mode)
    assert spans_of(records) == [[("a b", "X")], spans]
    assert all(part in caplog.text for part in ("warning", "malformed", "1 time", mode, "line 4"))


def test_integer_tags_need_names(write):
    path = write("a.conll", "Ada 1\nLind 2\nleft 0\n")
    with pytest.raises(CfieError, match="--labels"):
        read(path, "ner")
    for labels in ("O,B-PER,I-PER", ["O", "B-PER", "I-PER"], str(write("names", "O\nB-PER\nI-PER\n"))):
        assert spans_of(read(path, "ner", labels=labels)) == SPANS[:1]


def test_atis_folder(write):
    write("train/seq.out", "O B-city I-city\nO\n")
    records = read(write("train/seq.in", "to new york\nhello\n").parent, "ner")
    assert spans_of(records) == [[("new york", "city")], []]
    with pytest.raises(CfieError, match=r"seq.out, line 1: 2 tags for 3 words"):
        read(write("train/seq.out", "O B-city\nO\n").parent, "ner")


def test_the_authors_answers_become_spans_and_never_a_feature(write):
    item = {"token": ["to", "rome"], "stanford_ner": ["O", "S-city"], "stanford_head": ["2", "0"]}
    [record] = read(write("train.json", json.dumps([item])), "ner")
    assert (spans_of([record]), record.heads, record.entity_tags) == ([[("rome", "city")]], [1, 1], None)


def test_a_maven_document_with_candidates_alone_is_unlabelled(write):
    document = {"id": "d", "content": [{"tokens": ["It", "fell"]}]}
    mention = {"id": "m", "sent_id": 0, "offset": [1, 2]}
    kinds = [{"candidates": [mention]}, {"events": []}, {"events": [{"type": "Fall", "mention": [mention]}]}]
    records = read(write("a.jsonl", "\n".join(json.dumps(document | kind) for kind in kinds)), "ed")
    assert [record.labelled for record in records] == [False, True, True]
    assert spans_of(records) == [[], [], [("fell", "Fall")]]


def test_records_come_back_as_they_were_written(tmp_path):
    odd = from_tokens("odd", ["😀", "a\u2028b", "\ud800"], [(1, 2, "X")], doc_id="d", extra={"note": [1]})
    records = [*random_records([3, 8]), odd, dataclasses.replace(odd, spans=[], labelled=False)]
    write_records(tmp_path / "a.jsonl", records)
    assert [each.to_json() for each in read(tmp_path / "a.jsonl", "ner")] == [each.to_json() for each in records]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"text": "cut', "not valid JSON"),
        ('{"id": 1}', 'needs "text" or "tokens"'),
        ('{"text": "a", "format": 2}', "Upgrade"),
        ('{"text": "a b", "tokens": ["a", "c"]}', "do not spell"),
        ('{"tokens": ["a"], "heads": [0, 0]}', '"heads" has 2 items'),
        ('{"text": "ab", "spans": [{"start": 0, "end": 3, "label": "X"}]}', "outside the 2 characters"),
        ('{"text": "ab", "spans": [{"start": 0, "end": 1, "text": "b", "label": "X"}]}', "offsets give 'a'"),
        ('{"text": "ab", "spans": [{"start": 0, "end": 1}]}', '"label" is missing'),
        ('{"tokens": ["ab"], "spans": [{"start": 0, "end": 1, "label": "X"}]}', "inside one of"),
    ],
)
def test_a_bad_record_is_named_by_file_and_line(write, line, problem):
    with pytest.raises(CfieError, match=rf"a\.jsonl, line 2: .*{problem}"):
        read(write("a.jsonl", f'{{"text": "fine"}}\n{line}\n'), "ner")


@pytest.mark.parametrize(
    ("content", "problem"),
    [(b"", "empty"), (b"a\0b", "NUL"), (b"\x1f\x8bcut", "cannot be read"), (b"a O\nb O\nc\n", "line 3")],
)
def test_a_bad_file_is_refused(write, content, problem):
    with pytest.raises(CfieError, match=problem):
        read(write("a.conll", content), "ner")


def test_prose_that_ends_like_a_tag_is_raw_text(write):
    records = read(write("a.txt", "Ada sent Acme an e-mail\nThe storm hit in 1998\n"), "ner")
    assert [record.text for record in records] == ["Ada sent Acme an e-mail", "The storm hit in 1998"]


@pytest.mark.parametrize(
    ("path", "records", "spans"),
    [
        ("maven/subset/train.json", 6478, 15657),
        ("atis/seq/test", 893, 2837),
        ("atis/cfie/test.json", 893, 2774),
        ("wnut17/wnut17train.conll", 3394, 1975),
        ("ud_ewt/en_ewt-ud-dev.conllu", 2001, 0),
        ("sdp_sample/dm/wsj.sdp", 89, 0),
    ],
)
def test_public_corpora_have_their_known_counts(shared, path, records, spans):
    found = read(shared / "data" / path, "ner")
    assert (len(found), sum(len(record.spans) for record in found)) == (records, spans)
