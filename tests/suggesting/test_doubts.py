"""Which annotations are doubted, given a model's predictions."""

import dataclasses

import pytest

from cfie_jax.suggesting.doubts import most_doubtful
from cfie_jax.suggesting.training_texts import TrainingTexts
from tests.suggesting.marked import labels_for, marked, vocabulary


def doubts(pairs, task="ner", count=99):
    gold, predicted = zip(*pairs, strict=True)
    found = most_doubtful(gold, predicted, labels_for(task), count)
    return [(index, [doubt.kind for doubt in own]) for index, own in found.items()]


def test_each_kind_is_named_and_the_surest_comes_first():
    texts = [
        ("[Ada PER] saw the sea", "[Ada PER .9] saw the sea"),
        ("[Bo Lind ORG] saw the sky", "[Bo Lind PER .7] saw the sky"),
        ("[Bo PER] Lind left", "[Bo Lind PER .8] left"),
        ("Cy met [Ada PER]", "[Cy PER .95] met [Ada PER .9]"),
        ("[Zed PER] left", "Zed left"),
        ("[Ada PER] has [the PER] key", "[Ada PER .9] has the key"),
    ]
    pairs = [(marked(gold), marked(predicted)) for gold, predicted in texts]
    kinds = [(3, ["missing"]), (2, ["wrong_bounds"]), (1, ["wrong_label"]), (5, ["spurious"]), (4, ["spurious"])]
    assert doubts(pairs) == kinds and doubts(pairs, count=2) == kinds[:2]


def test_a_label_that_the_model_never_finds_is_not_called_spurious():
    assert doubts([(marked("under [Lex LAW]"), marked("under Lex"))]) == []


def test_a_nested_span_is_doubted_only_by_a_model_that_could_have_found_it():
    outer, inner = marked("[Ada Bank ORG] and [Bo PER]"), marked("[Ada PER] Bank and Bo")
    pair = dataclasses.replace(outer, spans=[*outer.spans, *inner.spans]), marked("[Ada Bank ORG .9] and [Bo PER .9]")
    assert doubts([pair]) == [] and doubts([pair], "joint") == [(0, ["spurious"])]


@pytest.mark.parametrize("task", ["re", "joint", "events"])
def test_links_are_doubted_too(task):
    text, negative = "[Ada PER] and [Bo PER]", [(0, 1, "none")] * (task != "events")
    links = [
        ([(0, 1, "knows")], [(0, 1, "knows", 0.99)]),
        ([(0, 1, "owns")], [(0, 1, "knows", 0.9)]),
        ([(1, 0, "knows")], [(0, 1, "knows", 0.8)]),
        (negative, [(0, 1, "knows", 0.7)]),
        ([(0, 1, "knows")], []),
    ]
    found = doubts([(marked(text, *gold), marked(text, *predicted)) for gold, predicted in links], task)
    assert found == [(1, ["wrong_label"]), (2, ["wrong_direction"]), (3, ["missing"]), (4, ["spurious"])]


def test_a_listed_pair_is_spurious_with_the_score_of_its_negative_answer():
    gold, predicted = (marked("[Ada PER] and [Bo PER]", link) for link in [(0, 1, "owns"), (0, 1, "none", 0.85)])
    [[doubt]] = most_doubtful([gold], [predicted], labels_for("re"), 1).values()
    args = [{"start": 0, "end": 3, "text": "Ada"}, {"start": 8, "end": 10, "text": "Bo"}]
    assert doubt.to_json() == {"kind": "spurious", "score": 0.85, "annotated": {"args": args, "label": "owns"}}


def test_an_out_of_fold_prediction_must_be_for_the_same_pairs_of_a_text():
    text = "[Ada PER] , [Bo PER] , [Cy PER]"
    stored = [marked(text, (0, 1, "knows", 0.9)), marked(text, (0, 2, "none", 0.8))]
    asked = [marked(text, (0, 2, "owns"), id="renamed"), marked(text, (1, 2, "owns"))]
    assert TrainingTexts([], stored).predictions_for(asked, vocabulary("re").pairing) == [stored[1], None]
    of_all = TrainingTexts([], stored[:1]).predictions_for(asked, vocabulary("re", all_pairs=True).pairing)
    assert of_all == [stored[0]] * 2
