"""`convert` and `check`, reading in parts, and splitting a corpus that came as one file."""

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path

import pytest

from cfie_jax import CfieError, Record, Span, read
from cfie_jax.commands import convert
from cfie_jax.commands.conversion import tokenised
from cfie_jax.corpus import readers, text
from cfie_jax.corpus.readers import ReadOptions, read_in_parts
from cfie_jax.corpus.records import from_tokens, labels_of, write_records
from cfie_jax.corpus.splits.splitter import Item, split
from cfie_jax.corpus.survey import group_limits, survey
from cfie_jax.main import main
from cfie_jax.reporting.survey import print_survey
from tests.builders import random_records, spans_of
from tests.corpus.readers.test_joint_and_events import EVENTS
from tests.corpus.readers.test_tool_exports import EXPORTS, TEXT, TRIPLES, lines, triples_of

SHARED = Path(__file__).resolve().parents[3] / "shared"
CASES = sorted(
    f"{kind}/{each.parent.name}"
    for kind in ("cases", "cases_misread", "cases_more_formats")
    for each in SHARED.glob(f"{kind}/*/expected.json")
)


@pytest.mark.parametrize("name", CASES or ["absent"])
def test_shared_case(shared, tmp_path, capsys, name):
    expected, output = json.loads((shared / name / "expected.json").read_text()), tmp_path / "out.jsonl"
    source = shared / name / expected["input"]
    status = main(["convert", "--task", expected["task"], "--input", str(source), "--output", str(output)])
    told = capsys.readouterr().err.lower()
    if "error_mentions" in expected:
        assert status == 2 and all(word.lower() in told for word in expected["error_mentions"])
        assert not any(tmp_path.iterdir())
        return
    records = [json.loads(line) for line in output.read_bytes().splitlines()]
    spans = [[[" ".join(span["text"].split()), span["label"]] for span in record["spans"]] for record in records]
    relations = [
        [own[each["args"][0]][0], each["label"], own[each["args"][1]][0]]
        for record, own in zip(records, spans, strict=True)
        for each in record["relations"]
    ]
    assert [span for own in spans for span in own] == expected["spans"]
    assert sorted(relations) == sorted(expected.get("relations", []))
    assert "warning" in told or not expected.get("warns")
    assert triples_of(read(output, expected["task"])) == triples_of(read(source, expected["task"]))


def test_convert_splits_a_document_and_keeps_its_offsets_and_metadata(write, capsys):
    body = f"😀 Hello.\r\n\r\n{TEXT}"
    spans = [[start + body.index("Ada"), end + body.index("Ada"), label] for start, end, label in TRIPLES]
    assert (
        main(["convert", "--task", "ner", "--input", str(write("a", lines({"text": body, "label": spans, "by": "x"})))])
        == 0
    )
    record = json.loads(capsys.readouterr().out)
    assert (record["text"], record["sentence_starts"], record["by"]) == (body, [0, 3], "x")
    assert [record["tokens"][each["token_start"] : each["token_end"]] for each in record["spans"]] == [
        ["Ada", "Lind"],
        ["Sorn"],
    ]


def test_convert_does_not_write_over_a_brat_text(write):
    write("a.ann", "T1\tPER 0 3\tAda\n")
    source = write("a.txt", TEXT)
    assert main(["convert", "--task", "ner", "--input", str(source.parent), "--output", str(source)]) == 2
    assert source.read_text() == TEXT


def test_check_reports_what_is_wrong_with_a_corpus_and_escapes_it(write, capsys):
    write("train.conll", "a B-PER\n\n" * 3 + "a B-per\n\nb B-PER\n\nb O\nc I-\x1b[2J[red]\n")
    assert main(["check", "--task", "ner", "--input", str(write("test.conll", "A B-NEW\n").parent)]) == 0
    out = capsys.readouterr().out
    assert "\x1b" not in out and "\\x1b[2J[red]" in out
    for finding in (
        "differ only in case or separators (1): PER / per",
        "unseen in train (1): NEW",
        "Duplicate records in train (2): 2, 3",
        "other labels in train (1): 4",
        "records of test whose text is in train (1): 1",
        "malformed BIO tag run(s)",
    ):
        assert finding in out


LINKED = {
    "text": "Ada left Sorn. Bo stayed.",
    "entities": [[0, 3, "PER"], [9, 13, "LOC"], [15, 17, "PER"]],
    "relations": [{"head": 0, "tail": 2, "label": "NA"}, {"head": 0, "tail": 1, "label": "from"}],
}


@pytest.mark.parametrize(
    ("task", "given"),
    [("joint", LINKED), ("joint", LINKED | {"text": "Adas left So. Bo stayed."})]
    + [("events", EVENTS[name]) for name in ("oneie", "characters")],
)
def test_converted_spans_and_links_read_back_for_every_task(write, tmp_path, task, given):
    source, output = str(write("a.jsonl", lines(given))), str(tmp_path / "out.jsonl")
    flags = dict.fromkeys(["format", "encoding", "labels"]) | {"verb": "convert", "spacy_model": "blank:en"}
    convert.run(argparse.Namespace(task=task, input=source, output=output, **flags))
    before, after = (tokenised(read(path, task), task, "blank:en", "") for path in (source, output))
    assert after == before and after[0].tokens[0] == after[0].text.split()[0]  # No word is cut at a span.
    assert spans_of(read(output, "ner")) == spans_of(before) and triples_of(read(output, "re")) == triples_of(before)


def test_the_survey_has_both_kinds_of_label_and_the_links_that_cross_sentences(write, capsys):
    records = tokenised(read(write("a.jsonl", lines(LINKED)), "joint"), "joint", "blank:en", "")
    print_survey(survey({"train": records}, "joint"), [])
    out = capsys.readouterr().out
    assert "Span labels: Few" in out and "Relation labels: Few" in out
    assert "Links that cross sentences in train (1): 1" in out


def test_overlaps_are_a_finding_only_where_a_tagger_may_be_trained():
    splits = {"train": [from_tokens("1", ["New", "Sorn"], [(0, 2, "LOC"), (1, 2, "LOC")])]}
    assert ["span model" in str(survey(splits, task).findings) for task in ("ner", "events")] == [True, False]


OBJECTS = [{"text": f"Zoë {number} [,] left", "label": [[0, 3, "PER"]]} for number in range(90)]
LARGE = {
    "a.txt": "".join(f"Zoë said {number} things\r\n\r\n" for number in range(150)).encode("utf-16"),
    "b.txt": ("plain line\n" * 150 + "Zoë left\n" * 50).encode("cp1252"),
    "a.conll": gzip.compress(("-DOCSTART- O\n\n" + "Zoë B-PER\r\nleft O\r\n\r\n" * 9).encode() * 12),
    "a.jsonl": lines(*OBJECTS).encode(),
    "a.json": json.dumps(OBJECTS, indent=1, ensure_ascii=False).encode(),
    "a.csv": ("text,id\n" + "Zoë left,\n" * 200).encode(),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("block", [97, 256])
def test_parts_hold_the_records_of_the_whole_file(write, monkeypatch, name, block):
    whole = read(write(name, LARGE[name]), "ner")
    monkeypatch.setattr(text, "BLOCK_SIZE", block)
    monkeypatch.setattr(readers, "PART_SIZE", 150)
    parts = list(read_in_parts(write(name, LARGE[name]), ReadOptions()))
    assert [record for part in parts for record in part] == whole
    assert len(parts) > 5


def test_a_fault_in_a_later_part_has_its_line_and_comes_after_the_earlier_parts(write, monkeypatch):
    monkeypatch.setattr(readers, "PART_SIZE", 200)
    parts = read_in_parts(write("a.jsonl", EXPORTS["doccano.jsonl"] * 40 + '{"text": 1}\n'), ReadOptions())
    assert next(parts)
    with pytest.raises(CfieError, match="line 41"):
        list(parts)


def stratified(records, shares):
    parts = split([Item(each, each) for each in records], {"train": 1 - sum(shares.values()), **shares}, True)
    return {name: [item.record for item in own] for name, own in parts.items()}


def test_a_split_keeps_documents_whole_and_puts_rare_labels_on_every_side():
    labels = ["common"] * 280 + ["three"] * 6 + ["two"] * 4 + ["one"] * 2 + [None] * 108
    records = [
        from_tokens(str(at), [f"w{at}"], [(0, 1, label)] if label else [], doc_id=str(at // 2))
        for at, label in enumerate(labels)
    ]
    splits = stratified(records, {"test": 0.1, "dev": 0.2})
    counts = {name: Counter(label for each in own for label in labels_of(each, "ner")) for name, own in splits.items()}
    assert [sorted(own) for own in counts.values()] == [
        ["common", "one", "three", "two"],
        ["common", "three"],
        ["common", "three", "two"],
    ]
    assert [len(own) for own in splits.values()] == pytest.approx([280, 40, 80], abs=6)
    assert sum(len({each.doc_id for each in own}) for own in splits.values()) == 200
    assert stratified(records[::-1], {"test": 0.1, "dev": 0.2})["test"] == splits["test"][::-1]


def test_one_long_document_is_split_by_sentence_with_a_warning(caplog):
    body = "".join(f"St. Ada {number} left. " for number in range(10, 40))
    spans = [Span(at, at + 7, None, None, "St. Ada", "PER") for at in range(0, len(body), 17)]
    splits = stratified([Record("d", body, spans=spans)], {"test": 0.1, "dev": 0.1})
    records = [each for own in splits.values() for each in own]
    assert [len(own) for own in splits.values()] == [24, 3, 3] and "split by sentence" in caplog.text
    assert spans_of(records) == [[(each.text[:7], "PER")] for each in records]


@pytest.mark.parametrize(("counts", "limits"), [([1, 40, 1000], (10, 100)), ([90, 100], (89, 101)), ([1, 2], (1, 2))])
def test_the_limits_of_the_groups_come_from_the_counts(counts, limits):
    assert group_limits(counts) == limits


def test_too_little_data_is_refused_before_a_workdir_is_made(tmp_path, capsys):
    write_records(tmp_path / "a.jsonl", random_records([9, 9]))
    assert main(["--config", "ner", f"--config.data.train={tmp_path}/a.jsonl", "--workdir", str(tmp_path / "run")]) == 2
    assert "too few to split" in capsys.readouterr().err and not (tmp_path / "run").exists()
