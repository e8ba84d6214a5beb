"""Reading and splitting for the tasks that learn spans and links together."""

import dataclasses
import json

import pytest

from cfie_jax import CfieError, read
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.readers import ReadOptions, read_all
from cfie_jax.corpus.records import UNTYPED, from_relations, labels_of, write_records
from cfie_jax.corpus.splits.loading import load_splits
from tests.builders import spans_of
from tests.corpus.readers.test_tool_exports import RELATIONS, lines, triples_of

WORDS, TEXT = ["Ada", "Lind", "left", "Sorn"], "Ada Lind left Sorn"
ROLES = [("left", "Who", "Ada Lind"), ("left", "From", "Sorn")]
MENTIONS = [
    {"id": "a", "start": 0, "end": 2, "entity_type": "PER"},
    {"id": "b", "start": 3, "end": 4, "entity_type": None},
    {"id": "c", "start": 1, "end": 2, "entity_type": "IDLE"},
]


def event(start, end, *arguments):
    return {"event_type": "Go", "trigger": {"start": start, "end": end}, "arguments": arguments}


def argument(role, start, end, **others):
    return {"role": role, "start": start, "end": end} | others


BY_ID = event(2, 3, {"entity_id": "a", "role": "Who"}, {"entity_id": "b", "role": "From"})
EVENTS = {
    "oneie": {"tokens": WORDS, "entity_mentions": MENTIONS, "event_mentions": [BY_ID, BY_ID]},
    "spert": {"tokens": WORDS, "entities": MENTIONS, "events": [BY_ID]},
    "nlpcl": {
        "words": WORDS,
        "golden-event-mentions": [event(2, 3, argument("Who", 0, 2, **{"entity-type": "PER"}), argument("From", 3, 4))],
    },
    "dygiepp": {
        "sentences": [["Hi"], WORDS],
        "ner": [[], [[1, 2, "PER"], [2, 2, "IDLE"]]],
        "events": [[], [[[3, "Go"], [1, 2, "Who"], [4, 4, "From"]]]],
    },
    "phee": {
        "sentence": WORDS,
        "ner": [[0, 1, "PER"]],
        "event": [[[2, 2, "Go"], [0, 1, "Who"]], [[2, 2, "Go"], [3, 3, "From"]]],
    },
    "characters": {"text": TEXT, "events": [event(9, 13, argument("Who", 0, 8, type="PER"), argument("From", 14, 18))]},
}


def brat(write, events):
    write("a.txt", TEXT)
    return write("a.ann", f"T1\tPER 0 8\tAda Lind\nT2\tGo 9 13\tleft\nT3\tLOC 14 18\tSorn\nT4\tX 0 3\tAda\n{events}\n")


@pytest.mark.parametrize("name", EVENTS)
def test_every_layout_gives_the_same_event(write, caplog, name):
    records = read(write("a.jsonl", lines(EVENTS[name])), "events")
    assert spans_of(records)[-1] == [("Ada Lind", "PER"), ("left", "Go"), ("Sorn", UNTYPED)]
    assert triples_of(records) == ROLES and all(record.labelled for record in records) and not caplog.text
    assert labels_of(records[-1], "events") == ["PER", "Go", UNTYPED, "Who", "From"]


@pytest.mark.parametrize("name", ["oneie", "characters"])
def test_sentences_without_events_are_labelled(write, name):
    bare = {key: value for key, value in EVENTS[name].items() if "event" not in key}
    records = read(write("a.jsonl", lines(*[bare] * 10, EVENTS[name])), "events")
    assert all(record.labelled for record in records) and not records[0].spans


def test_a_trigger_may_be_an_argument_and_a_pair_may_have_two_roles(write):
    given = {"sentence": WORDS, "event": [[[2, 2, "Go"], [2, 2, "How"], [2, 2, "Why"]]]}
    [record] = read(write("a.jsonl", lines(given)), "events")
    assert spans_of([record]) == [[("left", UNTYPED), ("left", "Go")]]
    assert [(each.args, each.label) for each in record.relations] == [((1, 0), "How"), ((1, 0), "Why")]


def test_brat_numbers_repeated_roles_and_nests_events(write):
    path = brat(write, "E1\tGo:T2 Theme:T1 Theme2:T3\nE2\tCause:T3 Arg2:E1\nR1\tNear Arg1:T1 Arg2:T4")
    records = read(path, "events")
    assert spans_of(records) == [[("Ada Lind", "PER"), ("left", "Go"), ("Sorn", "Cause"), ("Sorn", "LOC")]]
    assert triples_of(records) == [("left", "Theme", "Ada Lind"), ("left", "Theme", "Sorn"), ("Sorn", "Arg2", "left")]


@pytest.mark.parametrize(("given", "told"), [("Who:T9", "line 5.*T9, which is not there"), ("T1", "line 5.*Role:T1")])
def test_a_bad_argument_in_brat_has_its_line_and_leaves_the_trigger_readable(write, given, told):
    with pytest.raises(CfieError, match=told):
        read(path := brat(write, f"E1\tGo:T2 {given}"), "events")
    assert spans_of(read(path, "ed")) == [[("left", "Go")]]


@pytest.mark.parametrize(
    ("given", "told"),
    [({"entity_id": "z", "role": "Who"}, "entity's id"), ({"entity_id": "a"}, '"role"'), ([0, 9, "Who"], "outside")],
)
def test_a_bad_argument_in_json_is_named(write, given, told):
    with pytest.raises(CfieError, match=told):
        read(write("a.jsonl", lines(EVENTS["oneie"] | {"event_mentions": [event(2, 3, given)]})), "events")


@pytest.mark.parametrize("content", [lines({"tokens": WORDS, "events": [event(2, 3)]}), "Ada O\nleft B-Go\n"])
def test_triggers_alone_point_to_ed_but_can_be_predicted_on(write, content, caplog):
    assert read(write("a", content), "events") and "use the task ed" in caplog.text
    assert read_all(write("a", content), ReadOptions("events", predicting=True))


@pytest.mark.parametrize("task", ["joint", "events"])
@pytest.mark.parametrize("name", RELATIONS)
def test_spans_with_relations_are_read_as_for_re(write, name, task):
    assert read(write(name, RELATIONS[name]), task) == read(write(name, RELATIONS[name]), "re")


PAIRED = {"relations": [{"head": 0, "tail": 1, "label": "from"}]}
ENTITIES = [{"start": 0, "end": 8, "label": "PER"}, {"start": 14, "end": 18, "label": "LOC"}]


@pytest.mark.parametrize(
    ("bare", "linked"),
    [
        ({"text": TEXT, "entities": ENTITIES}, PAIRED),
        ({"tokens": WORDS, "entities": MENTIONS[::2]}, PAIRED),
        ({"text": TEXT, "spans": ENTITIES}, {"relations": [{"args": [0, 1], "label": "from"}]}),
        ({"text": TEXT, "spans": ENTITIES, "answer": "accept"}, {"relations": []}),
    ],
)
def test_entities_without_relations_are_labelled_only_in_a_file_that_has_relations(write, bare, linked):
    path = write("a.jsonl", lines(bare, bare | linked))
    assert [read(path, task)[0].labelled for task in ("joint", "re")] == [True, False]
    with pytest.raises(CfieError, match="have spans but no relations"):
        splits_of("joint", write("b.jsonl", lines(bare)))


def test_negative_and_unlabelled_pairs_stay(write):
    pairs = {"relations": [{"args": [0, 1]}], "unrelated": [{"args": [1, 0], "label": "NA"}]}
    [record] = read(write("a.jsonl", lines({"text": TEXT, "spans": ENTITIES} | pairs)), "joint")
    assert record.labelled and [each.label for each in record.relations] == [None, "NA"]


@pytest.mark.parametrize(("name", "triggers", "roles"), [("geneva/val.json", 1442, 2383), ("phee/dev.json", 998, 5207)])
def test_public_events_have_their_known_counts(shared, name, triggers, roles):
    records = read(shared / "data" / name, "events")
    assert sum(span.label != UNTYPED for record in records for span in record.spans) == triggers
    assert len(triples_of(records)) == roles


def config_of(task, path):
    return dataclasses.replace(resolve("ner", {"data.train": str(path)}), task=task)


def splits_of(task, path):
    return load_splits(config_of(task, path))


def test_all_tasks_hold_out_the_same_documents_with_rare_labels_on_every_side(write):
    objects = [
        {"text": f"{TEXT} {at}", "entities": [[0, 8, "RARE" if 10 <= at < 13 else "PER"], [14, 18, "LOC"]]}
        | ({"relations": [{"head": 0, "tail": 1, "label": "rare" if at < 3 else "from"}]} if at % 5 < 4 else {})
        for at in range(60)
    ]
    path = write("a.jsonl", "\n".join(map(json.dumps, objects)))
    ids = {
        task: {name: {record.id for record in records} for name, records in splits_of(task, path).items()}
        for task in ("ner", "re", "joint", "events")
    }
    assert ids["joint"] == ids["events"] == ids["ner"]
    assert all(own <= ids["joint"][name] for name, own in ids["re"].items())
    for records in splits_of("joint", path).values():
        assert {"rare", "RARE"} <= {label for record in records for label in labels_of(record, "joint")}


def test_negative_pairs_alone_give_nothing_to_learn(tmp_path):
    pair = ([(0, 2, "PER"), (3, 4, "LOC")], "no_relation")
    write_records(tmp_path / "a.jsonl", [from_relations(str(at), [*WORDS, str(at)], [pair]) for at in range(20)])
    with pytest.raises(CfieError, match="has no relations to learn"):
        splits_of("joint", tmp_path / "a.jsonl")
