"""What the span model's tasks learn of the annotations, count as lost, and score. Nothing is compiled."""

import csv
import dataclasses
import io

import numpy as np
import pyarrow
import pytest

from cfie_jax import CfieError, Relation, read
from cfie_jax.applying.writers import Csv
from cfie_jax.batching.rows import rows_of
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import UNTYPED, from_relations, from_tokens
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.scores import inner_scores, is_among
from cfie_jax.syntax.segmenting import segment
from cfie_jax.tasks import learn_vocabulary, task_of
from tests.builders import random_records, relation_config, relation_records, tiny_config
from tests.linked import labelled_links, linked_records, span_config

WORDS = list("abcdefghijkl")


def task_for(records, config):
    return task_of(config, learn_vocabulary(records, config))


def sentence(*links, spans=(), **others):
    return from_relations("1", WORDS, [((one, other), label) for one, label, other in links], spans, **others)


@pytest.mark.parametrize("name", ["ner", "ed", "ner:light", "ed:light"])
def test_the_generic_configs_choose_the_span_model_only_where_spans_overlap(name):
    config, flat, nested = resolve(name), random_records([9] * 60), linked_records(6)
    assert learn_vocabulary(flat, config).shapes is None
    assert learn_vocabulary([*flat, nested[0]], config).shapes is None
    task = task_for(nested, config)
    assert task.vocabulary.shapes.most_labels == 2 and task.vocabulary.shapes.nest and not task.vocabulary.shapes.cross
    assert "Using the span model, since a tagger could not learn the 33%" in task.describe(nested)[0]


def test_a_system_that_the_span_model_does_not_fit_stays_a_tagger_or_is_refused():
    nested = linked_records(6)
    assert learn_vocabulary(nested, resolve("ner", {"train.loss": "focal"})).shapes is None
    assert learn_vocabulary(nested, resolve("ner:bilstm")).shapes is None
    for name, overrides in (("joint", {"train.loss": "focal"}), ("ner:focal", {"model.span_model": "always"})):
        with pytest.raises(CfieError, match="needs a trained model with sum fusion, the default loss"):
            resolve(name, overrides)


def test_relations_of_three_arguments_are_refused():
    with pytest.raises(CfieError, match="does not have two arguments"):
        learn_vocabulary(relation_records([8], arity=3)[:1] + relation_records([9] * 5, arity=3), span_config("joint"))


def test_a_negative_label_is_no_link_but_a_role_of_that_name_is():
    a, b = (0, 1, "A"), (2, 3, "B")
    records = [sentence((a, "near", b), (b, "Other", a))]
    assert learn_vocabulary(records, span_config("joint")).links.labels == ["near"]
    assert learn_vocabulary(records, span_config("joint", data__negative_label="")).links.labels == ["Other", "near"]
    assert learn_vocabulary(records, span_config("events")).links.labels == ["Other", "near"]


def test_gold_beyond_the_bounds_is_counted_and_not_trained_on():
    a, b, wide, across, later = (0, 1, "A"), (2, 3, "A"), (1, 5, "A"), (5, 7, "A"), (8, 9, "A")
    tree = {"heads": list(range(12)), "sentence_starts": [0, 6]}
    records = [sentence((a, "r", b), (b, "r", a), (a, "r", wide), (a, "r", later), spans=[across], **tree)]
    task = task_for(records, span_config("joint", model__link_reach=0, model__span_width=3))
    considered = np.array([[0, 1, 0, 0], [2, 3, 0, 0], [0, 1, 2, 3]])
    assert task.lost(records, Candidates(None, None, None, considered))["lost"] == {
        "spans": {"gold": 5, "across_sentences": 1, "too_wide": 1, "not_in_top": 1},
        "links": {"gold": 4, "across_sentences": 1, "too_wide": 1, "not_in_top": 1},
    }
    assert "Of 5 training spans, 1 are lost to that width and 1 for crossing sentences." in task.describe(records)
    first, second = (sorted(filter(any, table)) for table in task.training_set(records)[1].tolist())
    assert first == [[0, 1, 0, 0, 0, 0, 0], [0, 1, 1, 0, 2, 3, 0], [2, 3, 0, 0, 0, 0, 0], [2, 3, 1, 0, 0, 1, 0]]
    assert second == [[2, 3, 0, 0, 0, 0, 0]]


def right_and_predicted(task, gold, predicted):
    scorer, rows = task.scorer([gold]), rows_of([predicted], task.vocabulary)
    parts = {"boundary": scorer} | scorer.parts
    return {name: (*part.label_counts(part.rows(rows)).sum(1)[:2], len(part.gold)) for name, part in parts.items()}


def test_a_relation_needs_its_bounds_and_direction_and_in_the_strict_form_its_types():
    a, b, c, d = (0, 1, "P"), (2, 4, "O"), (5, 6, "P"), (7, 8, "O")
    gold = sentence((a, "r", b), (a, "s", b), (c, "r", d), (a, "r", d), (c, "s", b))
    guess = sentence((a, "r", b), (a, "s", b), ((5, 6, "O"), "r", d), (d, "r", a), (c, "s", (2, 3, "O")))
    counts = right_and_predicted(task_for([gold], span_config("joint")), gold, guess)
    assert counts == {"boundary": (3, 5, 5), "strict": (2, 5, 5), "spans": (4, 6, 4)}


def test_an_argument_needs_its_event_type_bounds_and_role_and_in_the_strict_form_its_trigger():
    go, eat, x, y = (0, 1, "Go"), (1, 2, "Eat"), (3, 5, UNTYPED), (6, 7, UNTYPED)
    gold = sentence((go, "Who", x), (go, "Where", y), (eat, "Who", x), spans=[(9, 10, "Go")])
    moved = [((8, 9, "Go"), "Where", y), ((9, 10, "Go"), "Where", y)]  # The boundary form counts these as one.
    guess = sentence((go, "Who", x), *moved, ((1, 2, "Go"), "Who", y), (eat, "Where", x))
    counts = right_and_predicted(task_for([gold], span_config("events")), gold, guess)
    assert counts == {"boundary": (2, 4, 3), "strict": (1, 5, 3), "spans": (3, 5, 3)}


def test_labels_and_types_unseen_in_training_count_as_missed():
    go, x = (0, 1, "Go"), (3, 5, "PER")
    gold = sentence((go, "Who", x), (go, "When", (6, 7, "TIME")), ((8, 9, "Fly"), "Who", x))
    task = task_for([sentence((go, "Who", x))], span_config("events"))
    assert right_and_predicted(task, gold, sentence((go, "Who", x))) == {
        "boundary": (1, 1, 3),
        "strict": (1, 1, 3),
        "spans": (1, 1, 2),
    }
    assert (task.scorer([gold]).unseen, task.scorer([gold]).of_spans.unseen) == (["When"], ["Fly"])


@pytest.mark.parametrize("name", ["joint", "events"])
def test_rows_become_the_records_that_they_came_from(name):
    records = linked_records(12, name)
    task = task_for(records, span_config(name))
    rows = task.scorer(records).answers
    again = task.with_predictions(records, rows[::-1], [0.5] * len(rows))
    assert list(map(labelled_links, again)) == list(map(labelled_links, records))
    assert [len(each.spans) for each in again] == [len(each.spans) for each in records]


def test_a_link_scores_no_more_than_its_spans():
    task = task_for([sentence(((0, 1, "A"), "r", (2, 3, "A")))], span_config("joint"))
    rows = np.array([[0, 1, 0, 0, 0, 0, 0], [2, 3, 0, 0, 0, 0, 0], [0, 1, 1, 0, 2, 3, 0], [2, 3, 1, 0, 0, 1, 0]])
    scores = task.coherent(Candidates(rows, np.array([0.9, 0.6, 0.8, 0.3]), np.ones(4, bool))).scores
    assert scores.tolist() == [0.9, 0.6, 0.6, 0.3]


def test_inner_spans_are_those_within_a_longer_one():
    gold = np.array([[0, 4, 0], [0, 2, 1], [3, 4, 1], [3, 6, 0], [8, 9, 0], [8, 9, 1]])
    assert inner_scores(gold[[0, 1, 4]], gold) == {"inner": {"recall": 50.0, "support": 2}}
    assert inner_scores(gold, gold[3:]) == {}


def test_a_span_within_a_word_holds_no_other():
    record = from_tokens("1", ["ab", "c", "d"], [(0, 1, "A"), (2, 3, "A")])
    record = dataclasses.replace(record, spans=[dataclasses.replace(record.spans[0], end=1), record.spans[1]])
    task = task_for([record], tiny_config())
    assert "inner" not in task.report([record], task.scorer([record]), np.array([[2, 3, 0]]))


def test_an_event_that_is_only_an_argument_stays_a_trigger(write):
    write("brat/a.txt", "IL2 blocks growth and death")
    lines = ["T1\tProtein 0 3\tIL2", "T2\tBlock 4 10\tblocks", "T3\tGrow 11 17\tgrowth", "T4\tGrow 22 27\tdeath"]
    path = write("brat/a.ann", "\n".join([*lines, "E1\tGrow:T3", "E2\tBlock:T2 Theme:E1 Cause:T1", "E3\tGrow:T4"]))
    records = segment(read(path, "events"), "blank:en", "brat", use_cache=False)
    task = task_for(records, span_config("events"))
    assert task.vocabulary.of_spans().labels == ["Block", "Grow"] and len(task.scorer(records).of_spans.gold) == 3


def test_rows_that_repeat_a_text_for_each_pair_are_one_record(write):
    rows = [
        "Ada joined Acme in Paris,Ada,Acme,works",
        "Bo left Acme,Bo,Acme,left",
        "Ada joined Acme in Paris,Acme,Paris,in",
    ]
    path = write("pairs.csv", "\n".join(["text,head,tail,relation", *rows]))
    first, second = read(path, "joint")
    assert [(label, one[0], other[0]) for label, one, other in labelled_links(first)] == [
        ("in", "Acme", "Paris"),
        ("works", "Ada", "Acme"),
    ]
    assert (len(first.spans), len(second.relations), len(read(path, "re"))) == (3, 1, 3)


def test_geneva_is_made_disjoint_although_it_is_a_pinned_source():
    assert not resolve("events", {"data.source": "geneva"}).data.is_benchmark
    assert resolve("ner", {"data.source": "genia"}).data.is_benchmark


def test_wide_rows_of_large_numbers_are_compared_exactly():
    rows = np.random.default_rng(0).integers(0, 1 << 30, (50, 7))
    assert is_among(np.concatenate([rows, rows + np.eye(7, dtype=int)[0]]), rows[:20]).nonzero()[0].tolist() == [
        *range(20)
    ]


def table(records, task):
    writer = Csv(task, False, pyarrow.schema({}))
    content = writer.opening() + writer.part([{}] * len(records), records, True)
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def test_the_table_has_a_row_for_each_trigger_and_argument_with_its_offsets():
    records = [each for each in linked_records(9, "events") if each.relations][:1]
    rows, text = table(records, task_for(records, span_config("events"))), records[0].text
    assert [row["kind"] for row in rows] == ["trigger", "argument", "argument"]
    for row in rows[1:]:
        assert row["subject"] == rows[0]["subject"] == text[int(row["subject_start"]) : int(row["subject_end"])]
        assert row["object"] == text[int(row["object_start"]) : int(row["object_end"])]


def test_the_table_takes_the_direction_out_of_a_label_and_leaves_out_unrelated_pairs():
    [record] = relation_records([8])
    links = [Relation((0, 1), label) for label in ("Cause-Effect(e2,e1)", "Part-Whole(e1,e2)", "Other")]
    record = dataclasses.replace(record, relations=links)
    rows = [row for row in table([record], task_for([record], relation_config())) if row["kind"] == "relation"]
    first, second = (str(span.start) for span in record.spans[:2])
    assert [(row["label"], row["subject_start"], row["object_start"]) for row in rows] == [
        ("Cause-Effect", second, first),
        ("Part-Whole", first, second),
    ]


def test_cells_stay_text_in_a_spreadsheet():
    words = ["=SUM(A1)", "+1", "-2+x", "@x", 'a,"é"', "-2"]
    record = from_tokens("=id", words, [(at, at + 1, "=L") for at in range(6)])
    rows = table([record], task_for([record], tiny_config()))
    assert [row["subject"] for row in rows] == [*(f"'{word}" for word in words[:4]), *words[4:]]
    assert {(row["id"], row["label"]) for row in rows} == {("'=id", "'=L")}
