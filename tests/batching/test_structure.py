"""What the span model takes from the shape of its training data."""

import dataclasses

import numpy as np
import pytest

from cfie_jax.batching.windows import MOST_WORDS, windows_of
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.readers.pair_rows import with_rows_joined
from cfie_jax.corpus.records import from_relations, from_tokens
from cfie_jax.corpus.survey import survey
from cfie_jax.effects import Logits
from cfie_jax.inference.decoding.ranking import rank
from cfie_jax.tasks import learn_vocabulary, takes_span_model

A, B, C = (0, 1, "X"), (2, 3, "X"), (4, 5, "X")
JOINT = resolve("joint")


def row(text, *links):
    return from_relations(text, f"a , b , c {text}".split(), [((one, other), label) for one, other, label in links])


def links_in(records):
    return [sorted((link.args, link.label) for link in record.relations) for record in records]


def test_rows_that_disagree_stay_apart_and_check_shows_them():
    usual = [row(f"t{at}", (A, B, label)) for at in range(4) for label in ["likes" if at % 2 else "hates"]]
    joined = with_rows_joined([row("x", (A, B, "likes")), row("x", (A, C, "likes")), row("x", (A, B, "hates")), *usual])
    assert links_in(joined[:2]) == [[((0, 1), label), ((0, 2), "likes")] for label in ("likes", "hates")]
    assert learn_vocabulary(joined, JOINT).links.most_labels == 1
    assert "Duplicate texts with other labels in train (1): x" in survey({"train": joined}, "joint").findings


def test_rows_keep_all_their_types_and_a_stored_run_keeps_its_merged_conflicts():
    rows = [row("x", (A, B, "likes")), row("x", (A, C, "hates")), row("x", ((0, 1, "Y"), B, "likes"))]
    assert [(len(each.spans), len(each.relations)) for each in with_rows_joined(rows)] == [(4, 3)]
    rows[2] = row("x", (A, B, "rare"))
    [merged] = with_rows_joined(rows, merges_conflicts=True)
    assert [link.label for link in merged.relations] == ["likes", "hates", "rare"] and len(with_rows_joined(rows)) == 2


def test_a_label_that_implies_another_is_joined_with_it():
    rows = [row(f"t{at}", (A, B, label)) for at in range(6) for label in ["contains", "capital"][: 1 + (at < 2)]]
    assert list(map(len, links_in(with_rows_joined(rows)))) == [2, 2, 1, 1, 1, 1]


@pytest.mark.parametrize(("doubles", "most"), [(1, 1), (20, 2)])
def test_a_few_second_labels_are_taken_for_slips(doubles, most):
    records = [row(f"t{at}", *[(A, B, "likes"), (A, B, "hates")][: 1 + (at < doubles)]) for at in range(300)]
    assert learn_vocabulary(records, JOINT).links.most_labels == most


def test_a_second_label_must_be_probable_whatever_the_offset():
    vocabulary = learn_vocabulary([row("t", (A, B, "likes"), (A, B, "hates"))], JOINT)
    spans, pairs = np.array([[[0, 1], [2, 3]]]), np.array([[[0, 1], [1, 0]]])
    logits = Logits(y=np.array([[[0, 5.0], [0, 5.0]]])), Logits(y=np.array([[[0, 2.0, 1.0], [0, -0.5, -1.0]]]))
    _, links = rank(("plain",), vocabulary, 0, np.zeros(4), logits, spans, pairs)
    assert links.margins.tolist() == [[[2, 1], [-0.5, -np.inf]]]


def test_the_bounds_hold_all_the_gold_of_a_dense_corpus():
    spans = [(at, at + 1, "X") for at in range(12)]
    dense = from_relations("1", list("abcdefghijkl"), [((a, b), "in") for a in spans[:5] for b in spans[5:10]], spans)
    of_spans, of_links = learn_vocabulary([dense] * 5, JOINT).bounds(JOINT.model)
    assert of_spans.usual(12) > 12 and of_links.usual(12) > 25
    assert learn_vocabulary([row("t", (A, B, "likes"))], JOINT).bounds(JOINT.model)[1].per_word == 0.7


@pytest.mark.parametrize(
    ("name", "width", "expected"), [("ner", 2, False), ("ner", 5, True), ("ner", 70, False), ("ner:light", 5, False)]
)
def test_the_recipe_takes_the_span_model_for_long_spans_that_it_can_hold(name, width, expected):
    records, config = [from_tokens("1", ["a"] * 80, [(0, width, "X"), (75, 76, "X")])], resolve(name)
    assert takes_span_model(records, config) == expected
    as_begun_earlier = dataclasses.replace(config, model=dataclasses.replace(config.model, tree_features=True))
    assert not takes_span_model(records, as_begun_earlier)


@pytest.mark.parametrize("reach", [0, 1, 3])
def test_windows_hold_all_sentences_within_reach_and_stay_in_their_text(reach):
    starts, texts = np.arange(0, 300, 10), np.array([0, 10, 10, 120, 300])
    first, own, end = windows_of(starts, texts, reach)
    assert own.tolist() == [0, *end[:-1]] and end[-1] == 300 and (end - first).sum() <= 600
    for start in starts:
        window, text = np.searchsorted(own, start, "right") - 1, np.searchsorted(texts, start, "right")
        assert (
            texts[text - 1] <= first[window] <= max(texts[text - 1], start - 10 * reach) and end[window] <= texts[text]
        )


def test_a_window_of_several_sentences_is_bounded():
    first, _, end = windows_of(np.array([0, 200, 400, 600, 2000, 2010]), np.array([0, 2020]), 4)
    assert all(length <= MOST_WORDS or length == 1400 for length in end - first) and end[-1] == 2020
