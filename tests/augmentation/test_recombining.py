"""Our own generators, which graft parts of one example into another."""

import dataclasses
from collections import Counter

import numpy as np
import pytest

from cfie_jax import Relation
from cfie_jax.augmentation.generation import GENERATORS, generate
from cfie_jax.augmentation.generator import Tools
from cfie_jax.augmentation.recombine.frames import parts_of
from cfie_jax.augmentation.recombine.grafting import Stretch, graft
from cfie_jax.augmentation.recombine.names import renamed, type_of
from cfie_jax.augmentation.recombine.quotas import MAX_COPIES, draws
from cfie_jax.config.schema import CocoConfig
from cfie_jax.corpus.readers import read
from cfie_jax.corpus.records import from_relations, from_tokens, token_offsets, write_records
from cfie_jax.syntax.trees import repair_record
from tests.augmentation.examples import BOTTLE, FLOOD, documents, examples, sentence

BOOKS = sentence(
    "The/DT/1/det tub/NN/2/nsubj held/VBD/2/ROOT books/NNS/2/dobj of/IN/3/prep verse/NN/4/pobj ././2/punct",
    *("tub", "books", "Content-Container"),
)
SMOKE = sentence(
    "Sadly/RB/4/advmod ,/,/4/punct a/DT/3/det fire/NN/4/nsubj caused/VBD/4/ROOT smoke/NN/4/dobj again/RB/4/advmod",
    *("fire", "smoke", "Cause-Effect"),
)


def generated(name, records, seed=0, **settings):
    tools = Tools(CocoConfig(check="none", workers=1, **settings), seed, examples=examples(records), negative="none")
    return tools.examples, generate(GENERATORS[name], tools, list)[0]


def test_a_core_takes_the_frame_of_a_core_of_its_shape():
    _, kept = generated("new_frame", [BOOKS, SMOKE, BOTTLE, FLOOD], donors=9)
    found = {(record.text, record.relations[0].label, record.id) for _, record in kept}
    assert found == {
        ("Sadly , the tub held books again", "Content-Container", "tub"),
        ("A fire caused smoke .", "Cause-Effect", "fire"),
    }
    record = kept[0][1]
    assert record.heads == SMOKE.heads and record.deprels == SMOKE.deprels
    assert [record.spans[index].text for index in record.relations[0].args] == ["tub", "books"]


def test_a_core_that_is_negated_from_outside_neither_moves_nor_gives_its_frame():
    negated = dataclasses.replace(SMOKE, text=SMOKE.text.replace("Sadly", "Never"), tokens=["Never", *SMOKE.tokens[1:]])
    assert parts_of(examples([negated])[0]) is None and parts_of(examples([SMOKE])[0])


def founding(before, first, verb, second, label):
    """`before` is a main clause of two words, from which the rest hangs."""
    subject, main = before.split()
    words = f"{subject}/PRP/1/nsubj {main}/VBD/1/ROOT {first}/NE/3/nsubj {verb}/VBD/1/ccomp {second}/NE/3/dobj"
    return sentence(words, first, second, label)


def test_a_frame_that_may_be_why_a_pair_is_negative_never_meets_a_positive_core():
    records = [
        founding("We know", "Ada", "founded", "Acme", "founder"),
        founding("She said", "Bo", "founded", "Globex", "founder"),
        founding("Courts denied", "Cy", "founded", "Initech", "none"),
        founding("They heard", "Di", "visited", "Umbra", "none"),
        founding("He wrote", "Ed", "sued", "Vale", "none"),
    ]
    assert {(record.text, record.relations[0].label) for _, record in generated("new_frame", records, donors=9)[1]} == {
        ("She said Ada founded Acme", "founder"),
        ("We know Bo founded Globex", "founder"),
        ("He wrote Di visited Umbra", "none"),
        ("They heard Ed sued Vale", "none"),
    }
    assert parts_of(examples([founding("Neither said", "Cy", "founded", "Initech", "founder")])[0]) is None


@pytest.mark.parametrize(
    ("tag", "in_use", "text"),
    [("NN", ["hunde"], "Aber hunde"), ("NN", [], "Aber Hunde"), ("NE", ["hunde"], "Aber Hunde")],
)
def test_a_word_loses_its_capital_only_if_the_corpus_has_it_without(tag, in_use, text):
    host = from_tokens("h", ["Aber", "sie"], [], heads=[1, 1], pos=["KON", "PPER"])
    guest = from_tokens("g", ["Hunde"], [], heads=[0], pos=[tag])
    assert graft(Stretch(host, 1, 2), Stretch(guest, 0, 1), in_use).record.text == text


def test_a_graft_keeps_both_texts_spacing_and_the_spans_beside_it():
    host = from_tokens(
        "h",
        ["Ada", "met", "him", ",", "Bo"],
        [(0, 1, "PER"), (2, 3, "PER"), (4, 5, "PER")],
        "Ada  met him, Bo",
        heads=[1] * 5,
    )
    guest = from_tokens("g", ["See", "Zoë", "'s", "son"], [(1, 2, "PER")], "See Zoë's son", heads=[0, 3, 1, 0])
    record, ours, theirs = graft(Stretch(host, 2, 3), Stretch(guest, 1, 4))
    assert (record.text, record.heads) == ("Ada  met Zoë's son, Bo", [1, 1, 4, 2, 1, 1, 1])
    assert [record.text[span.start : span.end] for span in record.spans] == ["Ada", "Bo", "Zoë"]
    assert (ours, theirs) == ({0: 0, 2: 1}, {0: 2})


def named(text, *spans, label="in"):
    tokens = text.split()
    pos = ["NNP" if token.istitle() else "NN" for token in tokens]
    return from_relations(text, tokens, [(spans[:2], label)], spans, pos=pos, heads=[0] * len(tokens))


def test_names_are_swapped_within_their_type_at_every_mention_and_nouns_stay():
    records = [
        named("Ada left Sorn and Ada wept", (0, 1, "PER"), (2, 3, "LOC")),
        named("in Upper Vale lives Bo", (4, 5, "PER"), (1, 3, "LOC"), label="lives"),
        named("a baker left town", (1, 2, "PER"), (3, 4, "LOC")),
    ]
    _, kept = generated("new_names", records)
    found = {(r.text, *(r.spans[index].text for index in r.relations[0].args), r.relations[0].label) for _, r in kept}
    assert found == {
        ("Bo left Upper Vale and Bo wept", "Bo", "Upper Vale", "in"),
        ("in Sorn lives Ada", "Ada", "Sorn", "lives"),
    }


def test_an_untyped_name_takes_the_parsers_type_and_a_nested_one_has_none():
    record = named("Ada left Upper Vale", (0, 1, "ENTITY"), (2, 4, "LOC"), (3, 4, "LOC"))
    record = dataclasses.replace(record, entity_tags=["PERSON", "O", "GPE", "GPE"])
    assert [type_of(record, index) for index in range(3)] == ["PERSON", None, None]
    record = named("Vale visited Vale", (0, 1, "PER"), (2, 3, "LOC"))
    assert [type_of(record, index) for index in range(2)] == [None, None]


def test_renaming_keeps_every_relation_and_leaves_a_longer_name_whole():
    record = named("Vale is in Upper Vale near Sorn", (0, 1, "LOC"), (3, 5, "LOC"), (6, 7, "LOC"))
    record = dataclasses.replace(record, relations=[Relation((0, 1), "in"), Relation((1, 2), "near")])
    other = named("by Far End lives Bo", (1, 3, "LOC"), (4, 5, "PER"))
    new = renamed(record, {0: Stretch(other, 1, 3)})
    assert new.text == "Far End is in Upper Vale near Sorn" and new.relations == record.relations
    assert [(span.text, span.token_range) for span in new.spans] == [
        ("Far End", (0, 2)),
        ("Upper Vale", (4, 6)),
        ("Sorn", (7, 8)),
    ]


def test_quotas_follow_copies_balance_and_the_limit():
    labels = ["a"] * 900 + ["b"] * 100 + ["c"]
    found = examples([dataclasses.replace(BOTTLE, relations=[Relation((0, 1), label)]) for label in labels])

    def counts(**settings):
        tools = Tools(CocoConfig(**settings), 0, examples=found)
        return Counter(source.label for source, _ in draws(found, tools, np.random.default_rng(0)))

    assert counts(balance=0) == {"a": 1800, "b": 200, "c": 2}
    assert counts(balance=1, limit=900) == pytest.approx({"a": 300, "b": 300, "c": MAX_COPIES}, abs=30)
    found = [dataclasses.replace(example, whole_length=5000) for example in found]
    assert counts().total() == pytest.approx(200, abs=40)


@pytest.mark.parametrize("arity", [2, 3])
@pytest.mark.parametrize("name", ["new_frame", "new_names"])
def test_every_record_keeps_its_label_and_its_arguments_types_and_is_valid(tmp_path, name, arity):
    records = [record for seed in range(12) for record in documents(seed, arity)]
    records = [dataclasses.replace(r, pos=["NNP" if word.istitle() else "VB" for word in r.tokens]) for r in records]
    found, kept = generated(name, records)
    assert len(kept) > 50
    for candidate, record in kept:
        source, (relation,) = found[candidate.source], record.relations
        assert relation.label == source.label and record.tokens != source.record.tokens
        assert repair_record(record) is record and token_offsets(record.text, record.tokens)
        for before, after in zip(source.args, relation.args, strict=True):
            old, new = source.record.spans[before], record.spans[after]
            assert new.label == old.label and new.text == record.text[new.start : new.end]
            assert name == "new_names" or new.text.lower() == old.text.lower()
        edited = list(source.record.tokens)
        for edit in reversed(candidate.edits):
            edited[edit.start : edit.end] = [word.text for word in edit.words]
        assert [*map(str.lower, edited)] == [*map(str.lower, record.tokens)]
    write_records(tmp_path / "out.jsonl", [record for _, record in kept])
    assert [each.text for each in read(tmp_path / "out.jsonl", "re")] == [record.text for _, record in kept]
