"""What the keys of JSON objects are taken to mean, and which files of a folder or a zip file are read."""

import json
import zipfile

import pyarrow
import pytest
from pyarrow import parquet

from cfie_jax import CfieError, read
from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.readers import ReadOptions, read_all
from cfie_jax.corpus.splits.files import find_files
from cfie_jax.main import main

TEXT = "Mia Holm left Sorn for Vik ."
TOKENS = TEXT.split()
PLACES = [(0, 8, "PER"), (14, 18, "LOC"), (23, 26, "LOC")]
SPANS = [("Mia Holm", "PER"), ("Sorn", "LOC"), ("Vik", "LOC")]


@pytest.fixture
def saved(tmp_path):
    def save(*objects, name="data.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(each) + "\n" for each in objects))
        return tmp_path / name

    return save


def spans(records):
    return [(span.text, span.label) for record in records for span in record.spans]


def relations(records):
    return [tuple(record.spans[at].text for at in each.args) for record in records for each in record.relations]


@pytest.mark.parametrize("key", ["entities", "spans"])
@pytest.mark.parametrize("less", [0, 1], ids=["exclusive", "inclusive"])
@pytest.mark.parametrize(
    "span",
    [
        lambda start, end, words, label: [start, end, words, label],
        lambda start, end, words, label: [start, end, label, words],
        lambda start, end, words, label: [words, start, end, label],
        lambda start, end, words, label: {"start": start, "end": end, "entity": words, "class": label},
        lambda start, end, words, label: {"start": start, "end": end, "entity": label, "value": words},
        lambda start, end, words, label: {"start": start, "end": end, "label": label, "mention": words},
        lambda start, end, words, label: {"start_idx": start, "end_idx": end, "type": label, "entity": words},
    ],
)
def test_the_words_that_a_span_repeats_are_no_label_and_show_where_it_ends(saved, span, less, key):
    listed = [span(start, end - less, TEXT[start:end], label) for start, end, label in PLACES]
    assert spans(read(saved({"text": TEXT, key: listed}), "ner")) == SPANS


def test_a_label_may_equal_its_words_and_a_value_may_differ_from_them(saved):
    listed = [{"start": 0, "end": 4, "entity": "city"}, {"start": 8, "end": 12, "entity": "time", "value": "5pm"}]
    assert spans(read(saved({"text": "city at 5 pm", "entities": listed}), "ner")) == [
        ("city", "city"),
        ("5 pm", "time"),
    ]


@pytest.mark.parametrize("end", [1, 2])
def test_token_ends_that_fit_both_ways_keep_a_name_whole(saved, end):
    assert spans(read(saved({"tokens": TOKENS, "ner": [[0, end, "PER"]]}), "ner")) == SPANS[:1]


def test_utf16_offsets_under_spans_are_converted(saved):
    path = saved({"text": "😀😀 Mia left us", "spans": [{"start": 5, "end": 8, "label": "PER"}]})
    assert spans(read(path, "ner")) == [("Mia", "PER")]


@pytest.mark.parametrize(
    "item",
    [
        {"text": TEXT, "entities": PLACES, "events": [{"type": "Go", "trigger": {"start": 9, "end": 13}}]},
        {"tokens": TOKENS, "entities": [[0, 2, "PER"], [3, 4, "LOC"], [5, 6, "LOC"]], "triggers": [[2, 3, "Go"]]},
    ],
)
def test_each_task_reads_its_own_spans(saved, item):
    assert spans(read(saved(item), "ed")) == [("left", "Go")]
    assert spans(read(saved(item), "ner")) == SPANS


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([(1, 2), (1, 3)], [("Mia Holm", "Sorn"), ("Mia Holm", "Vik")]),
        ([(1, 2), (0, 2)], [("Sorn", "Vik"), ("Mia Holm", "Vik")]),
    ],
    ids=["ids", "indices"],
)
def test_the_whole_file_shows_whether_arguments_are_ids_or_indices(saved, pairs, expected):
    listed = [{"id": id, "start": a, "end": b, "label": label} for id, (a, b, label) in enumerate(PLACES, 1)]
    items = [{"text": TEXT, "entities": listed, "relations": [{"head": a, "tail": b, "type": "r"}]} for a, b in pairs]
    assert relations(read(saved(*items), "re")) == expected


@pytest.mark.parametrize("roles", [("Arg-2", "Arg-1"), ("tail", "head")])
def test_arguments_are_ordered_by_their_roles(saved, roles):
    listed = [{"id": id, "start": at, "end": at + 1, "entity_type": "LOC"} for id, at in (("a", 3), ("b", 5))]
    arguments = [{"entity_id": id, "role": role} for id, role in zip("ab", roles, strict=True)]
    item = {"tokens": TOKENS, "entity_mentions": listed, "relation_mentions": [{"type": "r", "arguments": arguments}]}
    assert relations(read(saved(item), "re")) == [("Vik", "Sorn")]


@pytest.mark.parametrize(
    ("task", "item", "seen"),
    [
        ("ner", {"text": TEXT, "start": 0, "end": 8, "label": "PER"}, '"start", "end", "label"'),
        ("ner", {"text": TEXT, "entities": json.dumps(PLACES)}, '"entities"'),
        ("ner", {"text": TEXT, "label": str(PLACES)}, '"label"'),
        ("ner", {"tokens": TOKENS, "slot_ids": [1, 2, 0, 3, 0, 3, 0]}, '"slot_ids"'),
        ("ner", {"text": TEXT, "aspects": [{"from": 14, "to": 18, "polarity": "good"}]}, '"aspects"'),
        ("ner", {"content": TEXT, "annotation": [{"places": [{"start": 0, "end": 7}]}]}, '"annotation"'),
        ("re", {"text": TEXT, "subject": "Mia Holm", "object": "Sorn", "label": "left"}, '"subject", "object"'),
        ("re", {"sentence": "<e1>Mia</e1> left <e2>Sorn</e2>", "relation": 3}, '"relation"'),
        ("re", {"text": TEXT, "entities": PLACES, "triples": [["Mia Holm", "left", "Sorn"]]}, '"triples"'),
    ],
)
def test_annotations_in_an_unknown_layout_are_refused_with_advice_for_the_task(saved, task, item, seen):
    with pytest.raises(CfieError, match=f"{seen} holds? annotations") as refusal:
        read(saved(item), task)
    assert ('List its "relations"' in str(refusal.value)) == (task == "re")


@pytest.mark.parametrize("task", ["ner", "ed", "re"])
@pytest.mark.parametrize("predicting", [False, True])
def test_ordinary_metadata_is_no_annotation(saved, task, predicting):
    about = {"id": 7, "title": "Mia", "topics": ["travel"], "scores": [0.5, 0.1], "label": "news", "subject": "Sorn"}
    about |= {"source": "wire", "start": 1990, "end": 1995, "period": {"from": 1990, "to": 1995, "unit": "year"}}
    [record] = read_all(saved({"text": TEXT, "meta": '{"page": 3}'} | about), ReadOptions(task, predicting=predicting))
    assert (record.text, record.labelled) == (TEXT, False)


@pytest.mark.parametrize("ending", ["\n", ",\n"])
def test_lines_of_python_pairs_are_read(tmp_path, ending):
    (tmp_path / "pairs.txt").write_text((repr((TEXT, {"entities": PLACES})) + ending) * 2)
    assert spans(read(tmp_path / "pairs.txt", "ner")) == SPANS * 2


def test_a_folder_has_the_layout_of_its_documents_with_spans(saved, tmp_path):
    saved({"text": "It rained .", "spans": []}, name="a.json")
    saved({"text": TEXT, "spans": [{"start": 0, "end": 8, "type": "PER"}]}, name="b.json")
    assert spans(read(tmp_path, "ner")) == SPANS[:1]


def test_a_list_of_labels_is_no_document(tmp_path):
    (tmp_path / "a.txt").write_text("Mia B-PER\nleft O\n")
    (tmp_path / "labels.txt").write_text("O\nB-PER\n")
    assert [record.text for record in read(tmp_path, "ner")] == ["Mia left"]


def test_a_zip_file_loses_its_list_of_labels_but_not_annotations_of_that_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("labels.jsonl", json.dumps({"text": TEXT, "label": PLACES}))
        archive.writestr("label_config.json", json.dumps([{"id": 1, "text": "PER"}]))
    assert [record.text for record in read(tmp_path / "export.zip", "ner")] == [TEXT]


def names_in(folder):
    return {split: [path.name for path, _ in files] for split, files in find_files(DataConfig(dir=str(folder))).items()}


@pytest.mark.parametrize("dev", [[], ["devel.tsv"]])
def test_a_file_of_train_and_dev_together_is_not_dev(tmp_path, dev):
    for name in ["train.tsv", "train_dev.tsv", *dev]:
        (tmp_path / name).touch()
    assert names_in(tmp_path).get("dev", []) == dev


def test_every_shard_of_a_split_is_read(tmp_path, capsys, caplog):
    shards = ["train-00000-of-00002.parquet", "train-00001-of-00002.parquet", "test-00000-of-00001.parquet"]
    for shard, name in enumerate(shards):
        rows = [
            {"tokens": [f"Mia{shard}", "left", f"at{n}"], "ner_tags": [f"B-KIND{shard}", "O", "O"]} for n in range(9)
        ]
        parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / name)
    assert names_in(tmp_path) == {"train": shards[:2], "test": shards[2:]}
    assert not main(["check", "--task", "ner", "--input", str(tmp_path)])
    assert "KIND1" in capsys.readouterr().out

    (tmp_path / shards[1]).unlink()
    names_in(tmp_path)
    assert "1 of the 2 shards" in caplog.text
