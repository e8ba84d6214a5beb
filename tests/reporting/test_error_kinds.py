"""Every false positive and false negative has one kind."""

import dataclasses

import numpy as np
import pytest

from cfie_jax.evaluation.errors import ErrorFinder
from tests.reporting.runs import Run, sentence

TEXT = "a b c d e f g h"


def kinds(report):
    return [{kind: count for kind, count in side.items() if count} for side in report["errors"].values()]


def both(kind):
    return [{kind: 1}, {kind: 1}]


UNRELATED = [{"false_alarm": 1}, {"missed": 1}]


@pytest.mark.parametrize(
    ("gold", "said", "expected"),
    [
        ([(1, 3, "A")], [(1, 3, "A")], [{}, {}]),
        ([(1, 3, "A")], [(1, 3, "B")], both("wrong_label")),
        ([(1, 3, "A")], [(2, 4, "A")], both("wrong_bounds")),
        ([(1, 3, "A")], [(0, 2, "B")], both("wrong_bounds_and_label")),
        ([(1, 3, "A")], [(3, 4, "A")], UNRELATED),
        ([(1, 3, "unseen")], [(1, 3, "A")], both("wrong_label")),
        ([(1, 3, "A")], [(1, 2, "A"), (2, 3, "A")], [{"wrong_bounds": 2}, {"wrong_bounds": 1}]),
        ([(1, 4, "A"), (1, 2, "A")], [(1, 4, "A"), (3, 4, "A")], UNRELATED),  # What was found explains nothing.
        ([(1, 3, "A"), (1, 4, "B")], [(1, 3, "B")], [{"wrong_label": 1}, {"wrong_label": 1, "wrong_bounds": 1}]),
    ],
)
def test_spans(gold, said, expected):
    train, before = [sentence(TEXT, (0, 1, "A"), (1, 2, "B"))], sentence("x y")
    run = Run("ner", train, [before, sentence(TEXT, *gold)], {"plain": [before, sentence(TEXT, *said)]})
    assert kinds(run.report) == expected


def test_gold_inside_a_word_has_other_bounds_and_overlaps_only_that_word():
    whole = sentence("Acme's new plant", (0, 1, "A"))
    gold = dataclasses.replace(whole, spans=[dataclasses.replace(whole.spans[0], end=4, text="Acme")])
    run = Run("ner", [whole], [gold], {"plain": [sentence(whole.text, (0, 1, "A"), (2, 3, "A"))]})
    assert kinds(run.report) == [{"wrong_bounds": 1, "false_alarm": 1}, {"wrong_bounds": 1}]
    assert "only part of a word" in run.page()


SPANS = [(0, 2, "A"), (3, 4, "A"), (6, 7, "B")]


@pytest.mark.parametrize(
    ("pairs", "gold", "said", "expected"),
    [
        ("all", (0, 1, "r"), (1, 0, "r"), both("wrong_direction")),
        ("all", (0, 1, "r"), (0, 1, "s"), both("wrong_label")),
        ("all", (0, 1, "r"), (0, 2, "r"), UNRELATED),
        ("listed", (0, 1, "r(e1,e2)"), (0, 1, "r(e2,e1)"), both("wrong_direction")),
        ("listed", (0, 1, "r(e1,e2)"), (0, 1, "s(e2,e1)"), both("wrong_label")),
    ],
)
def test_relations(pairs, gold, said, expected):
    train = [sentence(TEXT, *SPANS, links=[link]) for link in (gold, said)]
    run = Run("re", train, train[:1], {"plain": train[1:]}, data__pairs=pairs)
    assert kinds(run.report) == expected and "wrong_bounds" not in run.report["errors"]["false_positives"]


def test_a_pair_that_the_model_is_never_offered_is_missed_at_its_own_words():
    near = sentence(TEXT, *SPANS, links=[(0, 1, "r")])
    far = dataclasses.replace(sentence(TEXT, *SPANS[1:], links=[(1, 0, "r")]), sentence_starts=[0, 5])
    run = Run("re", [near], [far, near], {"plain": [sentence(TEXT), near]}, data__pairs="all")
    [error] = ErrorFinder(run.scored.scorer).errors(run.scored.predicted["plain"])
    assert (error.kind, error.own.ranges) == ("missed", ((6, 7), (3, 4)))


@pytest.mark.parametrize(
    ("task", "first", "second", "label", "boundary", "strict"),
    [
        ("joint", (4, 6, "B"), (0, 2, "A"), "r", both("wrong_direction"), both("wrong_direction")),
        ("joint", (0, 2, "A"), (4, 6, "B"), "s", both("wrong_label"), both("wrong_label")),
        ("joint", (0, 2, "C"), (4, 6, "B"), "r", [{}, {}], both("wrong_type")),
        ("joint", (0, 2, "A"), (5, 6, "B"), "r", both("wrong_bounds"), both("wrong_bounds")),
        ("joint", (0, 2, "A"), (6, 7, "B"), "r", UNRELATED, UNRELATED),
        ("events", (0, 2, "C"), (4, 6, "B"), "r", both("wrong_type"), both("wrong_type")),
        ("events", (1, 2, "A"), (4, 6, "B"), "r", [{}, {}], both("wrong_bounds")),
        ("events", (0, 2, "A"), (4, 6, "B"), "s", both("wrong_label"), both("wrong_label")),
        ("events", (0, 2, "A"), (3, 5, "B"), "s", both("wrong_bounds_and_label"), both("wrong_bounds_and_label")),
    ],
)
def test_links(task, first, second, label, boundary, strict):
    gold = sentence(TEXT, (0, 2, "A"), (4, 6, "B"), links=[(0, 1, "r")])
    said = sentence(TEXT, first, second, links=[(0, 1, label)])
    report = Run(task, [gold, said], [gold], {"plain": [said]}).report
    assert (kinds(report), kinds(report["strict"])) == (boundary, strict)
    assert ("wrong_direction" in report["errors"]["false_negatives"]) == (task == "joint")


@pytest.mark.parametrize("task", ["ner", "ed", "re", "joint", "events"])
def test_the_kinds_add_up_to_the_scores_own_errors(task):
    rng = np.random.default_rng(0)

    def drawn(spans=None):
        starts = rng.choice(6, 3, replace=False).tolist()
        spans = spans or [(at, at + int(rng.integers(1, 3)), "ABC"[n]) for n, at in enumerate(starts)]
        links = [(*args, "rs"[rng.integers(2)]) for args in ((0, 2), (1, 2), (1, 0), (0, 1)) if rng.random() < 0.6]
        return sentence(TEXT, *spans, links=links if task in ("re", "joint", "events") else ())

    given = SPANS if task == "re" else None
    gold, said = ([drawn(given) for _ in range(60)] for _ in range(2))
    report = Run(task, gold, gold, {"plain": said}, **({"data__pairs": "all"} if given else {})).report
    for part in (report, *(report[key] for key in ("strict", "spans") if key in report)):
        support, predicted = (sum(row[key] for row in part["classes"].values()) for key in ("support", "predicted"))
        right = round(part["micro_recall"] * support / 100)
        assert [sum(side.values()) for side in kinds(part)] == [predicted - right, support - right]
        assert all(len(side) > 2 for side in kinds(part))
        assert part["mentions"] == support == sum(part[group]["mentions"] for group in ("few", "medium", "many"))
