"""Which texts are chosen, given a model's candidates."""

import itertools

import pytest

from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.pool import RESERVE, Shortlist
from tests.suggesting.marked import bare, labels_for, marked


def chosen(predicted, count, task="ner", annotated=()):
    shortlist = Shortlist(labels_for(task), count, Texts(annotated))
    shortlist.offer(map(bare, predicted), predicted)
    return [each.record.id for each in shortlist.chosen()]


def numbered(*texts):
    return [marked(text, id=str(number)) for number, text in enumerate(texts)]


def test_a_doubtful_rare_label_comes_before_sure_common_ones_and_a_text_without_any_comes_last():
    pool = numbered("it rained", "[Ada PER .99] met [Bo PER .99]", "[Acme ORG .9] grew", "under [Lex LAW .1] too")
    assert chosen(pool, 9) == ["3", "2", "1", "0"]


def test_rare_labels_take_turns_and_so_do_their_words():
    labels = numbered("a [Lex LAW .9]", "b [Ius LAW .9]", "c [Fas LAW .9]", "d [Mona ART .9]")
    assert "3" in chosen(labels, 3)
    assert chosen(numbered("a [Lex LAW .9]", "b [lex LAW .9]", "c [Ius LAW .6]"), 2) == ["0", "2"]


def test_a_long_text_is_valued_by_its_density():
    assert chosen(numbered("[Lex LAW .9] [Ius LAW .9]" + " and so on" * 100, "a [Fas LAW .5]"), 1) == ["1"]


@pytest.mark.parametrize("task", ["re", "joint", "events"])
def test_a_rare_link_counts_and_a_negative_pair_or_a_mere_argument_does_not(task):
    second = "ENTITY" if task == "events" else "PER"
    pool = [
        marked(f"[Ada PER .9] and [Bo {second} .99]", *[(0, 1, "none", 0.99)] * (task == "re"), id="negative"),
        marked(f"[Cy PER .9] met [Di {second} .9]", (0, 1, "knows", 0.9), id="common"),
        marked(f"[Ed PER .9] has [Flo {second} .3]", (0, 1, "owns", 0.3), id="rare"),
    ]
    assert chosen(pool, 3, task) == ["rare", "common", "negative"]


def test_near_copies_of_chosen_and_of_annotated_texts_are_left_out():
    pool = numbered(
        "the court struck down [Lex LAW .9] on 3 May last year",
        "The court struck down [Lex LAW .8] on 14 May last year , too",
        "nobody has ever read [Ius LAW .9] to its end",
        "[Ada PER .5] left",
    )
    assert chosen(pool, 4, annotated=["Nobody has ever read Ius to the end."]) == ["0", "3"]


@pytest.mark.parametrize(
    ("known", "text", "is_copy"),
    [
        ("It rained all day. Then the old bridge fell into the river. We left.", "The old bridge fell", True),
        ("昨天法院推翻了这项法律的第三条", "今天法院推翻了这项法律的第三条", True),
        ("昨天法院推翻了这项法律的第三条", "他在北京大学教书", False),
        ("the old bridge fell into the river", "the old king rode into the town", False),
        ("Hello!", "hello", True),
        ("???", "!!!", False),
    ],
)
def test_what_counts_as_a_near_copy(known, text, is_copy):
    assert Texts([known]).has_near_copy(text) == is_copy


def test_a_pool_in_parts_gives_the_same_choice_in_bounded_memory():
    words = map("".join, itertools.product("abcdefghij", repeat=3))
    labels = itertools.cycle(["PER"] * 9 + ["ORG", "LAW", "ART"])
    pool = numbered(*(f"see [{word} {next(labels)} .{(37 * at) % 997:03}]" for at, word in enumerate(words)))
    shortlist = Shortlist(labels_for("ner"), 10, Texts())
    for start in range(0, len(pool), 50):
        shortlist.offer(map(bare, pool[start : start + 50]), pool[start : start + 50])
        assert len(shortlist) <= RESERVE * 10
    assert [each.record.id for each in shortlist.chosen()] == chosen(pool, 10)
