"""Exports that write a text that nobody opened just like one without spans."""

import json
import zipfile

import pytest

from cfie_jax import CfieError, read
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.readers import ReadOptions, read_in_parts
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.main import main
from tests.corpus.readers.test_tool_exports import lines

SPAN = {"start": 0, "end": 3}


def doccano(done):
    return lines(*({"id": at, "text": f"Ada {at}", "label": [[0, 3, "PER"]] * each} for at, each in enumerate(done)))


def export(write, format, done):
    """Texts of which those that are `done` have a span."""
    texts = [(f"Ada {at}", each) for at, each in enumerate(done)]
    if format == "brat":
        for text, each in texts:
            write(f"b/{text}.txt", text)
            folder = write(f"b/{text}.ann", "T1\tPER 0 3\tAda\n" * each).parent
        return folder
    contents = {
        "doccano": doccano(done),
        "prodigy": lines(*({"text": text, "spans": [SPAN | {"label": "PER"}] * each} for text, each in texts)),
        "label_studio_min": json.dumps([{"text": t, "label": [SPAN | {"labels": ["PER"]}] * n} for t, n in texts]),
        "table": "text,start,end,label\n" + "".join(f"{text},{'0,3,PER' if each else ',,'}\n" for text, each in texts),
    }
    return write("export", contents[format])


@pytest.mark.parametrize("format", ["doccano", "brat", "prodigy", "label_studio_min", "table"])
def test_reading_asks_and_takes_either_answer_but_prediction_does_not_ask(write, format):
    path = export(write, format, [1] + [0] * 9)
    with pytest.raises(CfieError, match=r"9 of its 10 texts.*--empty_texts"):
        read(path, "ner", format=format)
    labelled, unlabelled = (read(path, "ner", format=format, empty_texts=each) for each in ("labelled", "unlabelled"))
    assert [sum(each.labelled for each in own) for own in (labelled, unlabelled)] == [10, 1]
    assert [
        each for part in read_in_parts(path, ReadOptions(format=format, predicting=True)) for each in part
    ] == labelled


def test_scattered_empty_texts_are_labelled_and_a_long_run_at_the_end_is_telling(write):
    assert all(each.labelled for each in read(write("a", doccano([1, 1, 0] * 20)), "ner"))
    with pytest.raises(CfieError, match="the last 20 of its 60"):
        read(write("a", doccano([1] * 40 + [0] * 20)), "ner")


def test_annotators_who_shared_the_texts_leave_nothing_to_ask(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("ann.jsonl", doccano([1] * 10 + [0] * 10))
        archive.writestr("bob.jsonl", doccano([0] * 10 + [1] * 10))
    assert sum(len(each.spans) for each in read(tmp_path / "a.zip", "ner")) == 20


def test_the_verbs_and_the_config_take_the_answer(write, capsys):
    path = write("a.jsonl", doccano([1] * 10 + [0] * 30))
    for verb in ("check", "convert"):
        command = [verb, "--task", "ner", "--input", str(path)]
        assert main(command) == 2 and main([*command, "--empty_texts", "unlabelled"]) == 0
    assert capsys.readouterr().out.count('"labelled": false') == 30
    splits = load_splits(resolve("ner", {"data.train": str(path), "data.empty_texts": "unlabelled"}))
    assert sum(map(len, splits.values())) == 10
