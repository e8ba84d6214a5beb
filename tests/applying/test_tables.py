"""Tables through `cfie predict` and through an Extractor: every row and column comes back."""

import csv
import datetime
import decimal
import gzip
import io
import json

import pandas
import pyarrow as pa
import pytest
from pyarrow import parquet

import cfie_jax
from cfie_jax.applying.rows import Columns, Files
from cfie_jax.corpus import limits
from cfie_jax.corpus.readers import ReadOptions, stream
from cfie_jax.inference.frames import predict_frame
from cfie_jax.main import main

pytestmark = pytest.mark.xdist_group("applying")
TEXTS = ["Ada near Sorn", None, "the old", "Ada near Sorn"]
FOUND = [["Ada", "Sorn"], [], [], ["Ada", "Sorn"]]


def found(column):
    return [[span["text"] for span in spans] for spans in column]


@pytest.fixture
def predict(raw_tagger, tmp_path):
    """Returns the output's path, or with `fails` checks the status."""

    def run(given, output="out.jsonl", *flags, fails=False):
        command = ["predict", "--model", raw_tagger, "--input", str(given), "--output", str(tmp_path / output), *flags]
        assert main(command) == 2 * fails and (tmp_path / output).exists() != fails
        assert not list(tmp_path.glob(".*"))
        return tmp_path / output

    return run


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def cells(path, separator=","):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""), delimiter=separator))


@pytest.mark.parametrize("name", ["count-column", "article-ids", "transcript", "source-and-target", "descriptions"])
def test_the_shared_tables_come_back_whole_in_every_format(shared, predict, name):
    given, column = shared / f"texts/{name}.csv", "Description" if name == "descriptions" else "text"
    rows, flags = cells(given), ["--text_column", column] * (column != "text")
    in_parquet, in_json = (
        parquet.read_table(predict(given, "out.parquet", *flags)),
        lines(predict(given, "out.jsonl", *flags)),
    )
    assert in_parquet.drop_columns(["spans", "relations"]).to_pylist() == rows
    assert [{key: each[key] for key in rows[0]} for each in in_json] == rows
    assert ["".join(each["tokens"]) for each in in_json] == ["".join(row[column].split()) for row in rows]
    in_csv = [{key: each[key] for key in rows[0]} for each in cells(predict(given, "out.csv", *flags))]
    assert [row for at, row in enumerate(in_csv) if row not in in_csv[:at]] == rows


def test_a_null_text_keeps_its_row_and_the_users_keys_win(predict, write):
    rows = [
        {"id": at, "text": text, "format": "html", "tokens": 3, "relations": "good"} for at, text in enumerate(TEXTS)
    ]
    given = write("a.jsonl", "\n".join(map(json.dumps, [*rows, {"id": "x", "other": [1]}])))
    answers = lines(predict(given))
    assert found(each["spans"] for each in answers) == [*FOUND, []]
    assert all(
        row.items() <= each.items() and each["predicted_relations"] == []
        for row, each in zip(rows, answers, strict=False)
    )
    assert json.loads(predict(given, "out.json").read_text()) == answers
    assert gzip.decompress(predict(given, "out.jsonl.gz").read_bytes()) == predict(given).read_bytes()
    table = parquet.read_table(predict(given, "out.parquet"))
    assert (table["id"].to_pylist(), table["tokens"].type, table["other"][4].as_py()) == ([*"0123x"], pa.int64(), [1])


def test_parquet_keeps_its_types_and_is_not_read_whole(predict, tmp_path, monkeypatch):
    day, price = datetime.datetime(2024, 5, 1, tzinfo=datetime.UTC), decimal.Decimal("1.50")
    columns = {"key": pa.array([2**60 + 1, 2, 3, None]), "Body": pa.array(TEXTS).dictionary_encode()}
    columns |= {"at": pa.array([day] * 4, pa.timestamp("ms", "UTC")), "price": [price] * 4, "raw": [b"\xff"] * 4}
    table = pa.concat_tables([pa.table(columns | {"spans": [[1]] * 4})] * 700)
    parquet.write_table(table, tmp_path / "a.parquet", row_group_size=900)
    monkeypatch.setattr(limits, "MAX_FILE", 100)
    answer = parquet.read_table(predict(tmp_path / "a.parquet", "out.parquet"))
    assert answer.select(table.column_names).equals(parquet.read_table(tmp_path / "a.parquet"))
    assert found(answer["predicted_spans"].to_pylist()) == FOUND * 700
    first = lines(predict(tmp_path / "a.parquet", "out.jsonl", "--id_column", "key"))[0]
    assert (first["id"], first["at"], first["price"], first["raw"]) == (str(2**60 + 1), day.isoformat(), "1.50", "/w==")


def test_a_spreadsheet_has_a_row_for_each_prediction_and_runs_no_formula(predict, write):
    given = write("a.csv", "Notes\n\nkey;label;text;sum\nA;=1+1;Ada near Sorn;-2,5\n;;;\nC;x;the\n".encode("utf-16"))
    rows = cells(predict(given, "out.tsv", "--id_column", "key"), "\t")
    assert [(row["id"], row["predicted_label"], row["subject"], row["label"], row["sum"]) for row in rows] == [
        *[("A", "PER", "Ada", "'=1+1", "-2,5"), ("A", "LOC", "Sorn", "'=1+1", "-2,5")],
        *[("2", "", "", "", ""), ("C", "", "", "x", "")],
    ]


def test_headers_as_people_type_them(predict, write):
    assert [(each["id"], each["text"]) for each in lines(predict(write("a.csv", "ID, Text\nA, Ada\n  \n")))] == [
        ("A", "Ada")
    ]
    assert [each["text"] for each in lines(predict(write("b.csv", 'text\nAda, Bo\n"a, b"\n')))] == ["Ada, Bo", "a, b"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,body,form\n1,Ada,W2\n2,Sorn,I9\n"),
        ("a.csv", 'id,text,"long\nname"\n1,Ada,x\n2,Sorn,y\n'),
        ("a.tsv", 'id\ttext\tnote\n1\tAda\t"a\n2\tSorn\t5"\n'),
        ("a.tsv", 'id\ttext\tnote\n1\tAda\t"a\n\tb"\n2\tSorn\tc\n'),
        ("a.jsonl", '{"body": "Ada", "words": ["a"], "tags": ["x"], "tokens": [101]}\n{"body": "Sorn", "n": [NaN]}'),
        ("a.jsonl", '{"text": "Ada", "spans": []}\n{"text": null, "spans": []}\n{"text": "Sorn", "spans": []}'),
    ],
)
def test_no_other_column_is_taken_for_the_text(predict, write, name, content):
    output = predict(write(name, content))
    assert [each["text"] for each in lines(output) if each["text"]] == [
        "Ada",
        "Sorn",
    ] and "NaN" not in output.read_text()


def test_a_corpus_gives_predict_the_texts_that_it_gives_training(shared):
    options, checked = ReadOptions(predicting=True), 0
    for file in (each for each in shared.glob("cases/*/*.*") if each.stem != "expected"):
        try:
            expected = {each.text for each in stream(file, options)}
        except cfie_jax.CfieError:
            continue
        assert expected <= {row.record.text for row in Files(file, options, Columns()).rows()}, file
        checked += 1
    assert checked > 30


def test_values_that_a_float_would_spoil_become_text(predict, write):
    rows = [{"text": "a", "n": 2**60 + 1, "b": True}] * 1000 + [{"text": "a", "n": 0.5, "b": 0.5}]
    table = parquet.read_table(predict(write("a.jsonl", "\n".join(map(json.dumps, rows))), "out.parquet"))
    assert table.select(["n", "b"]).to_pylist()[-2:] == [{"n": str(2**60 + 1), "b": "true"}, {"n": "0.5", "b": "0.5"}]


def test_a_folder_of_tables_keeps_its_partitions_and_names_other_files(predict, write, tmp_path, capsys):
    write("in/notes.txt", "Ours")
    for year in (2020, 2021):
        parquet.write_table(pa.table({"text": ["Ada"], "words": [1]}), write(f"in/year={year}/license.parquet", ""))
    table = parquet.read_table(predict(tmp_path / "in", "out.parquet"))
    assert table["year"].to_pylist() == ["2020", "2021"] and "other file(s): notes.txt" in capsys.readouterr().err


def test_a_table_without_rows_gives_one_without_rows(predict, write):
    table = parquet.read_table(predict(write("a.csv", "id,text\n"), "out.parquet"))
    assert (len(table), table.column_names[-2:]) == (0, ["spans", "relations"])


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.csv", "Id,Description\n1,Ada left.\n", (), "Name the one that holds the texts with --text_column"),
        ("a.csv", "Id,Kind,Document\n1,text,a.pdf\n2,text,b.pdf\n", (), "with --text_column"),
        ("a.csv", "id,description,words\n1,Ada near Sorn,3\n", (), "with --text_column"),
        ("a.csv", ",kind,Description\n0,text,Ada\n1,image,Sorn\n", (), "with --text_column"),
        ("a.jsonl", '{"Description": "Ada"}', (), "with --text_column"),
        ("a.csv", "id,text\n1,Ada\n", ("--text_column", "txet"), "no column 'txet', which --text_column names. Did"),
        ("a.csv", "id,text\n1,Ada\n", ("--id_column", "key"), "no column 'key'"),
        ("a.csv", "text,n,n\nAda,1,2\n", (), "several columns called 'n'"),
        ("a.csv", "id,text\n" + "1,Ada\n" * 500 + "2,Bo, Lind\n", (), "line 502: 3 cells"),
        ("a.jsonl", '{"text": "Ada"}\n' * 500 + '{"text": \n{"text": "Bo"}\n', (), "line 501"),
        ("a.jsonl", '{"text": "Ada"}\n{"text": {"en": "Bo"}}\n', (), "line 2: the column 'text' holds dict"),
    ],
)
def test_an_unclear_table_is_refused_and_no_row_is_skipped(predict, write, capsys, name, content, flags, message):
    predict(write(name, content), "out.jsonl", *flags, fails=True)
    assert message in capsys.readouterr().err


def test_a_format_that_is_not_written_is_refused(predict, write, capsys):
    predict(write("a.csv", "text\nAda\n"), "out.xlsx", fails=True)
    assert "a format that is not written" in capsys.readouterr().err


def test_a_table_of_words_is_still_a_corpus(predict, write):
    given = write("a.csv", "sentence,word,tag\n1,Ada,B-PER\n1,near,O\n2,Sorn,B-LOC\n")
    assert [each["text"] for each in lines(predict(given))] == ["Ada near", "Sorn"]


def test_a_folder_of_documents_gives_their_paths_and_says_what_it_skipped(predict, write, capsys):
    files = {
        "a.txt": "Ada near\nthe old Sorn",
        "sub/a.md": "# Sorn",
        "b.txt": "",
        "c.png": b"\x89PNG\0\0\1",
        "README": "x",
    }
    first, *_ = (write(f"docs/{name}", content) for name, content in files.items())
    assert [each["id"] for each in lines(predict(first.parent))] == ["a.txt", "sub/a.md"]
    assert "left out, 2 time(s): README, c.png" in (errors := capsys.readouterr().err) and "empty file" in errors


def test_a_relation_model_reads_a_tables_spans_or_its_quoted_pairs(write):
    spans = [{"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}]
    frame = pa.table({"text": TEXTS[:1], "spans": [spans], "relations": [[{"args": [1, 0]}]]}).to_pandas()
    [record] = predict_frame(frame, None, "re", lambda records: records)["predicted_relations"]
    assert record == [{"args": [1, 0], "label": None, "score": None}]
    pairs, others = (
        write(name, f"source,target,text\n{row},Ada near Sorn\n")
        for name, row in [("a.csv", "Ada,Sorn"), ("b.csv", "web,staff")]
    )
    assert [Files(each, ReadOptions("re", predicting=True), Columns()).is_table for each in (pairs, others)] == [
        False,
        True,
    ]


def test_a_frame_goes_in_and_the_same_kind_comes_out(raw_tagger):
    extractor, columns = cfie_jax.load(raw_tagger), {"words": [1, 2, 3, 4], "note": TEXTS}
    frame = pandas.DataFrame(columns, index=[7, 7, 2, 1])
    answer = extractor(frame, text_column="note")
    pandas.testing.assert_frame_equal(answer.drop(columns=["spans", "relations"]), frame)
    assert (
        found(answer["spans"]) == FOUND and "spans" not in frame and len(extractor(frame[:0], text_column="note")) == 0
    )
    for given in (pa.table(columns), pa.record_batch(columns)):
        in_arrow = extractor(given, text_column="note")
        assert type(in_arrow) is type(given) and in_arrow["spans"].to_pylist() == answer["spans"].tolist()
        assert in_arrow.schema == cfie_jax.BatchPredictor.schema(given.schema)
    assert extractor({"text": TEXTS}) == {"text": TEXTS, "spans": answer["spans"].tolist(), "relations": [[]] * 4}
    assert pa.table(extractor({"text": ["the"]})).schema.types[1:] == in_arrow.schema.types[2:]
    assert found(extractor(pandas.DataFrame(["Ada"]), text_column=0)["spans"]) == [["Ada"]]
    assert found(extractor({"text": [pandas.NA, float("nan")]})["spans"]) == [[], []]
    for wrong, message in [(frame, "with text_column="), ({"text": "Ada"}, "batched=True")]:
        with pytest.raises(cfie_jax.CfieError, match=message):
            extractor(wrong)
    with pytest.raises(cfie_jax.CfieError, match="only by a call"):
        list(extractor.pipe(frame))
