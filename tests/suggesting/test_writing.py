"""What `suggest` writes is never gold, and reads back once somebody has annotated it."""

import dataclasses
import json

import pytest

import cfie_jax
from cfie_jax.corpus.records import json_lines
from cfie_jax.suggesting.doubts import most_doubtful
from cfie_jax.suggesting.writing import Suggestion, as_record, doccano_file, label_studio_file
from tests.suggesting.marked import bare, labels_for, marked

TASKS = ["ner", "ed", "re", "joint", "events"]
TOOLS = ["records", "label_studio", "doccano"]


def guessed(task):
    links = [(0, 1, "knows", 0.7)] * (task not in ("ner", "ed"))
    return marked("😀 😀 [Ada PER .9] met [Bo Lind ORG .8] today", *links, id="news/7")


def to_annotate(task):
    given = dataclasses.replace(guessed(task), relations=()) if task == "re" else bare(guessed(task))
    extra = {"url": "a.example", "answer": "accept", "annotation_id": 3, "ner_tags": ["O", "B-PER"]}
    return Suggestion(dataclasses.replace(given, extra=extra), guessed(task), "may hold PER")


def content(suggestion, tool, task):
    files = {
        "records": json_lines([as_record(suggestion)]),
        "label_studio": label_studio_file([suggestion]),
        "doccano": doccano_file([suggestion], labels_for(task), task),
    }
    return b"".join(files[tool])


def labels(record):
    spans = [(span.start, span.end, span.label) for span in record.spans]
    return spans, [(link.args, link.label) for link in record.relations]


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("task", TASKS)
def test_a_file_that_nobody_annotated_is_unlabelled(task, tool, write):
    written = content(to_annotate(task), tool, task)
    [record] = cfie_jax.read(write("next.json", written), task)
    assert not record.labelled and record.text == guessed(task).text and record.extra["url"] == "a.example"
    assert "news/7" in (record.id, record.extra.get("record_id")) and b"Bo Lind" in written.replace(b"met Bo", b"")


@pytest.mark.parametrize("task", TASKS)
def test_accepted_guesses_read_back(task, write):
    line, [item] = (json.loads(content(to_annotate(task), tool, task)) for tool in TOOLS[:2])
    del line["labelled"]
    export = [item | {"id": 1, "annotations": [{"result": item["predictions"][0]["result"]}]}]
    for value in (line, export):
        [record] = cfie_jax.read(write("done.json", json.dumps(value)), task)
        assert record.labelled and labels(record) == labels(guessed(task))


def test_doccano_exports_only_what_an_annotator_marked(write):
    line = json.loads(content(to_annotate("ner"), "doccano", "ner"))
    export = "\n".join(json.dumps(line | {"label": spans, "Comments": []}) for spans in ([[6, 9, "LAW"]], []))
    done, untouched = cfie_jax.read(write("all.jsonl", export), "ner", empty_texts="unlabelled")
    assert done.id == "news/7" and [(span.text, span.label) for span in done.spans] == [("Ada", "LAW")]
    assert not untouched.labelled and not untouched.spans


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("task", TASKS)
def test_a_text_to_check_keeps_its_own_annotations(task, tool, write):
    gold = marked("😀 😀 [Ada LAW] met [Bo Lind ORG] today", *[(1, 0, "owns")] * (task not in ("ner", "ed")))
    [doubts] = most_doubtful([gold], [guessed(task)], labels_for(task), 1).values()
    written = content(Suggestion(gold, guessed(task), str(doubts[0]), doubts), tool, task)
    if tool == "label_studio":  # It is in the queue only without an annotation, and is submitted as it is shown.
        [item] = json.loads(written)
        assert "annotations" not in item
        written = json.dumps([item | {"annotations": item["predictions"]}])
    [record] = cfie_jax.read(write("check.json", written), task)
    assert record.labelled and labels(record) == labels(gold) and record.extra["reason"].startswith("wrong")


@pytest.mark.parametrize("task", ["ner", "joint"])
def test_doccano_gets_rows_with_the_same_keys_and_no_overlap_and_gives_all_back(task, write):
    flat = marked("[Ada PER] met [Bo Lind ORG] today", *[(0, 1, "owns")] * (task == "joint"))
    inner, links = cfie_jax.Span(11, 15, 3, 4, "Lind", "PER"), [cfie_jax.Relation((2, 0), "knows")] * (task == "joint")
    nested = dataclasses.replace(flat, spans=[*flat.spans, inner], relations=[*flat.relations, *links], doc_id="d")
    given = [nested, dataclasses.replace(flat, text=flat.text + "!", extra={"url": "a", "weight": float("nan")})]
    suggestions = [Suggestion(each, guessed(task), "why", ["a doubt"]) for each in given]
    written = b"".join(doccano_file(suggestions, labels_for(task), task))
    first, second = map(json.loads, written.splitlines())
    assert first.keys() == second.keys() and len(first["label" if task == "ner" else "entities"]) == 2
    back = cfie_jax.read(write("all.jsonl", written), task)
    assert [(labels(each), each.doc_id) for each in back] == [(labels(each), each.doc_id) for each in given]
