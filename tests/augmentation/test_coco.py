"""CoCo's generators on the host: the paper's examples, oracles, and what must hold of every candidate."""

import dataclasses
import functools
import json
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfie_jax import Relation
from cfie_jax.augmentation import generation
from cfie_jax.augmentation.baselines.closs import by_shapley_value
from cfie_jax.augmentation.baselines.mover_score import mover_score
from cfie_jax.augmentation.coco.tree_measures import centralities, tree_distance
from cfie_jax.augmentation.donors import NO_DONOR, choose_donors
from cfie_jax.augmentation.edits import Edit, Word, apply, transplant
from cfie_jax.augmentation.examples import examples_of
from cfie_jax.augmentation.generation import GENERATORS, as_record, generate, propose, sources_of
from cfie_jax.augmentation.generator import Job, Tools
from cfie_jax.batching.pairing import Pairing
from cfie_jax.config.schema import CocoConfig, DataConfig
from cfie_jax.corpus.readers import read
from cfie_jax.corpus.records import GRAPH, from_relations, from_tokens, write_records
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.syntax.trees import repair_record
from tests.augmentation.examples import (
    BOTTLE,
    FLOOD,
    GRAPES,
    LETTER,
    WINE,
    Guesser,
    Keyword,
    documents,
    examples,
    sentence,
)
from tests.builders import random_tree, random_vectors, relation_records

LOOSE = CocoConfig(tdt=9, fst=-1, sst=-1, workers=1)


def texts(name, records, config=LOOSE, vectors=None):
    source, *donors = found = examples(records)
    tools = Tools(config, 0, vectors or random_vectors())
    return [as_record(each, found).text for each in GENERATORS[name].propose([Job(source, donors)], tools, Counter())]


def test_average_centralities_of_the_papers_sentences():
    np.testing.assert_allclose(centralities(WINE.heads).mean(0)[[2, 1, 3]], [0.519, 0.418, 0.519], atol=6e-4)
    np.testing.assert_allclose(centralities(GRAPES.heads).mean(0)[[3, 1, 5]], [0.452, 0.705, 0.195], atol=6e-4)


@pytest.mark.parametrize("sizes", [(2,), (9,), (5, 1, 7), (3, 0, 4, 0)])
def test_centralities_of_a_forest_equal_networkx(sizes):
    rng, heads = np.random.default_rng(0), []
    for size in sizes:
        heads += [len(heads) + head for head in random_tree(rng, size)] or [-1]
    graph = nx.empty_graph(len(heads))
    graph.add_edges_from((word, head) for word, head in enumerate(heads) if head not in (word, -1))
    measures = (nx.degree_centrality, nx.closeness_centrality, nx.betweenness_centrality)
    np.testing.assert_allclose(centralities(heads), [list(each(graph).values()) for each in measures], atol=1e-12)


def test_tree_distance_equals_its_recursive_definition():
    @functools.cache
    def distance(a, b):
        costs = [1 + distance(a[:-1] + a[-1][1], b)] if a else []
        costs += [1 + distance(a, b[:-1] + b[-1][1])] if b else []
        costs += [(a[-1][0] != b[-1][0]) + distance(a[-1][1], b[-1][1]) + distance(a[:-1], b[:-1])] if a and b else []
        return min(costs, default=0)

    def nested(heads, labels, parent=None):
        own = (word for word, head in enumerate(heads) if (head == word if parent is None else head == parent != word))
        return tuple((labels[word], nested(heads, labels, word)) for word in own)

    rng = np.random.default_rng(0)
    for _ in range(60):
        a, b = ((random_tree(rng, size), rng.choice(list("abc"), size).tolist()) for size in rng.integers(1, 9, 2))
        assert tree_distance(*a, *b) == distance(nested(*a), nested(*b))


def test_synco_makes_the_papers_decisions():
    """wine and grapes are within TDT, and `produced` is nearer to `bought` than `drank` is. wine and farms are not."""
    config = dataclasses.replace(LOOSE, tdt=0.2)
    assert texts("synco", [WINE, GRAPES], config) == [
        "They drank wine bought by wineries",
        "They drank wine produced from wineries",
    ]
    assert not texts("synco", [WINE, GRAPES], dataclasses.replace(config, fst=0.99))


@pytest.mark.parametrize(
    ("first", "moved"), [("Dort/ADV", "dort"), ("Hunde/NN", "Hunde"), ("Klein/NE", "Klein"), ("Klein/ADJD", "klein")]
)
def test_a_donors_first_word_keeps_its_capital_if_it_is_a_name_or_always_has_one(first, moved):
    source, donor = examples(
        [
            sentence("Ada/NE/1/sb wirkt/VVFIN/1/ROOT dort/ADV/1/mo klein/ADJD/1/pd", "Ada", "klein", "wirkt"),
            sentence(f"{first}/1/mo sieht/VVFIN/1/ROOT Bo/NE/1/sb Cy/NE/1/oa", "Bo", "Cy", "sieht"),
        ]
    )
    assert transplant(source, 2, 3, donor, 0, 1).words[0].text == moved


def test_semco_replaces_the_path_whatever_its_length():
    assert texts("semco", [BOTTLE, LETTER, FLOOD]) == ["Wine is from the bottle", "Wine were caused by the bottle"]
    assert texts("semco", [FLOOD, BOTTLE]) == ["Floods is in rain"]


def test_semco_needs_like_paths_and_the_arguments_in_the_same_order():
    vectors = Vectors("", "", {"in": 0, "from": 1, "caused": 2}, np.array([[1, 0], [1, 0.2], [0, 1]], np.float32))
    assert texts("semco", [BOTTLE, LETTER, FLOOD], CocoConfig(), vectors) == ["Wine is from the bottle"]
    assert not texts("semco", [BOTTLE, dataclasses.replace(LETTER, relations=[Relation((1, 0), "Entity-Origin")])])


def test_semco_follows_a_real_graph_where_there_is_one():
    real = dataclasses.replace(BOTTLE, extra={GRAPH: [[0, 2], [2, 3], [3, 4]]})
    assert texts("semco", [real, LETTER]) == ["Wine is from bottle"]
    assert not texts("semco", [dataclasses.replace(BOTTLE, extra={GRAPH: [[0, 2]]}), LETTER])


def test_an_edit_keeps_the_texts_spacing_and_drops_a_span_that_it_touches():
    tokens, spans = ["Zoë", "'s", "old", "mill", ",", "Sorn"], [(0, 1, "PER"), (2, 4, "FAC"), (5, 6, "LOC")]
    record = from_tokens("s", tokens, spans, "Zoë's old  mill, Sorn", heads=[3, 0, 3, 3, 3, 3], pos=["X"] * 6)
    (example,) = examples_of(
        [record := dataclasses.replace(record, relations=[Relation((2, 0), "in")])],
        Pairing.learn([record], DataConfig(pairs="listed")),
        0,
    )[0]
    edited = apply(example, [Edit(1, 2, (Word("left", "V"), Word("an", "D"))), Edit(3, 4, ())], "out")
    assert edited.text == "Zoë left an old  , Sorn"
    assert [(edited.text[span.start : span.end], span.label) for span in edited.spans] == [
        ("Zoë", "PER"),
        ("Sorn", "LOC"),
    ]
    assert edited.relations == [Relation((1, 0), "out")]
    with pytest.raises(ValueError, match="touches an argument"):
        apply(example, [Edit(0, 2, ())], "out")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from([2, 3]),
    st.sampled_from(["synco", "semco", "syn_ted", "sem_ba", "rm_rep_ct", "closs", "new_context"]),
)
def test_every_candidate_keeps_its_arguments_changes_its_label_and_is_a_valid_record(
    tmp_path_factory, seed, arity, name
):
    found = examples(documents(seed, arity))
    vectors = dataclasses.replace(random_vectors(), table=np.abs(random_vectors().table))
    tools = Tools(
        dataclasses.replace(LOOSE, mover_score=-1, donors=12), seed, vectors, Keyword(), Guesser(), examples=found
    )
    records = []
    for candidate in propose(GENERATORS[name], tools)[0]:
        source, record = found[candidate.source], as_record(candidate, found)
        (relation,) = record.relations
        assert relation.label != source.label and record.tokens != source.record.tokens
        assert candidate.donor is None or relation.label == found[candidate.donor].label
        for before, after in zip(source.args, relation.args, strict=True):
            old, new = source.record.spans[before], record.spans[after]
            assert source.record.tokens[slice(*old.token_range)] == record.tokens[slice(*new.token_range)]
            assert (old.text, old.label) == (record.text[new.start : new.end], new.label)
        assert repair_record(record) is record
        records.append(record)
    if records:
        write_records(path := tmp_path_factory.mktemp("coco") / "out.jsonl", records)
        assert [each.to_json() for each in read(path, "re")] == [
            json.loads(json.dumps(each.to_json())) for each in records
        ]


@pytest.mark.parametrize("name", [name for name in GENERATORS if name not in ("new_frame", "new_names")])
def test_every_generator_finds_something_in_those_records(name):
    found = examples([record for seed in range(8) for record in documents(seed, 2)])
    vectors = dataclasses.replace(random_vectors(), table=np.abs(random_vectors().table))
    tools = Tools(
        dataclasses.replace(LOOSE, mover_score=-1, donors=12), 0, vectors, Keyword(), Guesser(), examples=found
    )
    kept, counts = generate(GENERATORS[name], tools, list)
    assert 0 < len(kept) == len({candidate.source for candidate, _ in kept}) == counts["kept"] <= counts["candidates"]


def test_the_checks_keep_what_they_say():
    found, backbone = examples(relation_records([9] * 150)), Keyword()
    passed = {}
    for check in ("none", "changed", "donor"):
        tools = Tools(dataclasses.replace(LOOSE, check=check), 0, None, backbone, examples=found)
        kept, counts = generate(GENERATORS["synco"], tools, list)
        passed[check] = counts["passed the check"]
        for candidate, record in kept if check != "none" else ():
            source = found[candidate.source]
            after, before = (backbone.labels[at] for at in backbone([record, source.record]).argmax(1))
            assert after not in (before, source.label) and (check == "changed" or after == candidate.label)
    assert counts["candidates"] == passed["none"] > passed["changed"] > passed["donor"] > 0


def test_the_candidates_do_not_depend_on_the_workers_or_the_chunks(monkeypatch):
    found = examples([record for seed in range(4) for record in documents(seed, 2)])

    def run(workers, seed=0):
        tools = Tools(dataclasses.replace(LOOSE, workers=workers, fst=0.3), seed, random_vectors(), examples=found)
        return [propose(GENERATORS[name], tools) for name in ("synco", "semco")]

    alone = run(1)
    monkeypatch.setattr(generation, "JOBS_PER_CHUNK", 9)
    assert alone == run(2) != run(1, seed=1)


def test_donors_have_other_labels_and_rarity_evens_them_out():
    labels = ["a"] * 600 + ["b"] * 360 + ["c"] * 40
    found = examples([dataclasses.replace(BOTTLE, relations=[Relation((0, 1), label)]) for label in labels])
    for rarity, share in ((0, 0.1), (1, 0.5)):
        drawn = np.array(labels)[choose_donors(found, Tools(CocoConfig(rarity=rarity), 0))]
        assert (drawn != np.array(labels)[:, None]).all()
        assert (drawn[:600] == "c").mean() == pytest.approx(share, abs=0.04)
    both = dataclasses.replace(BOTTLE, relations=[Relation((0, 1), "a"), Relation((0, 1), "b")])
    assert (choose_donors(examples([both]), Tools(CocoConfig(), 0)) == NO_DONOR).all()


def test_nearest_donors_have_the_most_alike_arguments():
    rows = {"wine": 0, "grapes": 1, "Letter": 2, "Wine": 0}
    vectors = Vectors("", "", rows, np.array([[1, 0], [1, 0.3], [0, 1]], np.float32))
    assert choose_donors(examples([WINE, LETTER, GRAPES]), Tools(CocoConfig(nearest=True), 0, vectors))[0].tolist() == [
        2,
        1,
        2,
    ]


def test_mover_score_is_one_less_the_cost_of_moving_the_weight():
    a, b = np.eye(2), np.array([[3.0, 0.0]])
    assert mover_score(a, np.ones(2), a[::-1], np.ones(2)) == pytest.approx(1)
    assert mover_score(a, np.array([3.0, 1.0]), b, np.ones(1)) == pytest.approx(1 - 0.25 * 2**0.5)


def test_a_sample_is_the_same_sentences_for_every_generator_and_seed_and_donors_come_from_all():
    found = examples(relation_records([9] * 60))
    config = dataclasses.replace(LOOSE, sample=7, check="none")
    sampled = {example.number for example in sources_of(Tools(config, 0, examples=found))}
    assert len(sampled) == 7
    for seed, name in enumerate(GENERATORS):
        tools = Tools(config, seed, random_vectors(), Keyword(), Guesser(), examples=found)
        candidates, counts = propose(GENERATORS[name], tools)
        assert counts["examples"] == 7 and {candidate.source for candidate in candidates} <= sampled
        assert name != "synco" or {candidate.donor for candidate in candidates} - sampled


def test_every_judge_must_predict_the_new_label():
    class Doubter(Keyword):
        def __call__(self, records):
            return np.array(
                [
                    [1, 0, 0] if "old" in r.tokens else row
                    for r, row in zip(records, super().__call__(records), strict=True)
                ]
            )

    found = examples(relation_records([9] * 150))
    config, judges = dataclasses.replace(LOOSE, check="none", judges=2), [Keyword(), Doubter()]
    kept, counts = generate(GENERATORS["synco"], Tools(config, 0, judges=judges, examples=found), list)
    _, lenient = generate(GENERATORS["synco"], Tools(config, 0, judges=judges[:1], examples=found), list)
    assert 0 < counts["agreed on"] < lenient["agreed on"] < counts["candidates"]
    assert all(judge.labels[judge([record]).argmax()] == each.label for each, record in kept for judge in judges)


def test_fluency_is_measured_against_the_source():
    class DislikesFrom:
        def losses(self, texts):
            return [np.log([3.0 if "from" in text else 2.0]) for text in texts]

    def kept(ratio):
        config = dataclasses.replace(LOOSE, check="none", max_perplexity=ratio)
        tools = Tools(config, 0, gpt2=DislikesFrom(), examples=examples([BOTTLE, LETTER]))
        return [record.text for _, record in generate(GENERATORS["new_context"], tools, list)[0]]

    assert kept(1.6) == ["Wine is from the bottle", "Letter is in the city"]
    assert kept(1.4) == ["Letter is in the city"]


def test_closs_ranks_by_shapley_value():
    a, b, c = (Edit(at, at + 1, ()) for at in range(3))
    assert by_shapley_value([(a, b), (a, c), (b, c)], [0.5, 0.1, 0.9]) == [b, c, a]


def test_closs_combines_substitutions_where_one_is_not_enough():
    class NeedsTwo:
        labels = (None, "plain", "far", "close")

        def __call__(self, records):
            scores = [
                0.1 + 0.2 * r.tokens.count("near") + 0.01 * (r.tokens[3] != "x") + 0.01 * (r.tokens[5] != "x")
                for r in records
            ]
            return np.array([[0, 0.4, 0.01, score] for score in scores]).reshape(-1, 4)

    tokens = ["Ada", *["x"] * 12, "Sorn"]
    record = from_relations("s", tokens, [([(0, 1, "PER"), (13, 14, "LOC")], "plain")], pos=["X"] * 14, heads=[0] * 14)
    tools = Tools(LOOSE, 0, None, NeedsTwo(), Guesser(), examples=examples([record]))
    [(candidate, edited)], _ = generate(GENERATORS["closs"], tools, list)
    assert candidate.label == "close" and len(candidate.edits) == edited.tokens.count("near") == 2
