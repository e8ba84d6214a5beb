"""Real semantic graphs from files, and the one that is derived from a tree."""

import pytest

from benchmarks.coco import graph_scores
from cfie_jax import CfieError
from cfie_jax.augmentation.coco.semantic_graphs import derived_edges
from cfie_jax.corpus.graphs import read_graphs, with_graphs
from cfie_jax.corpus.records import GRAPH, from_tokens

CONLLU = """# text = Ada's ran.
1-2	Ada's	_	_	_	_	_	_	_	_
1	Ada	_	_	_	_	3	nsubj	3:nsubj|4:nsubj:xsubj	_
2	's	_	_	_	_	3	aux	3.1:aux	_
3	ran	_	_	_	_	0	root	0:root	_
3.1	ran	_	_	_	_	_	_	3:conj	_
4	#	_	_	_	_	3	xcomp	3:xcomp	_
"""
SDP = "#SDP 2015\n#1\n"
SDP += "1\tOld\to\tJJ\t-\t+\ta\t_\t_\n2\tmills\tm\tNNS\t-\t-\tn\tARG1\tARG1\n3\tturn\tt\tVB\t+\t+\tv\t_\t_\n"


@pytest.mark.parametrize(
    ("columns", "edges"),
    [
        ("Wine/NN/1/nsubj is/VBZ/1/ROOT in/IN/1/prep jars/NNS/2/pobj ././1/punct", "Wine-in in-jars"),
        ("Wine/NN/3/nsubj is/VBZ/3/cop in/IN/3/case jars/NNS/3/root", "Wine-in in-jars"),
        ("It/PRP/2/nsubjpass was/VBD/2/auxpass hit/VBN/2/ROOT by/IN/2/agent hail/NN/3/pobj", "It-hit hit-hail"),
        ("It/PRP/2/nsubj:pass was/VBD/2/aux:pass hit/VBN/2/root by/IN/4/case hail/NN/2/obl", "It-hit hit-hail"),
        ("mills/NNS/0/ROOT that/WDT/2/nsubj turn/VBP/0/relcl", "mills-turn"),
        ("Ada/NNP/1/nsubj ran/VBD/1/ROOT and/CC/1/cc fell/VBD/1/conj", "Ada-ran Ada-fell ran-fell"),
        ("Ada/NNP/3/nsubj and/CC/0/cc Bo/NNP/0/conj ran/VBD/3/ROOT", "Ada-Bo Ada-ran Bo-ran"),
        ("Ada/NNP/1/nsubj tried/VBD/1/ROOT to/TO/3/aux run/VB/1/xcomp", "Ada-tried Ada-run tried-run"),
        ("go/VB/0/ROOT if/IN/3/mark it/PRP/3/nsubj rains/VBZ/0/advcl", "go-if if-rains it-rains"),
    ],
)
def test_the_derived_graph_links_the_words_that_carry_meaning(columns, edges):
    tokens, pos, heads, deprels = zip(*(word.split("/") for word in columns.split()), strict=True)
    found = derived_edges(tokens, pos, [*map(int, heads)], deprels)
    assert {f"{tokens[a]}-{tokens[b]}" for a, b in found} == set(edges.split())


def test_the_derived_graph_is_nearer_to_dm_than_the_tree(shared, english):
    graphs = read_graphs(shared / "data/sdp_sample/dm/wsj.sdp")
    scores = graph_scores(dict(list(graphs.items())[:29]), english)
    assert len(graphs) > 80 and scores["derived"]["f1"] > scores["tree"]["f1"] + 10


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_graphs_are_read_and_matched_with_sentences_by_their_tokens(write, ending):
    graphs = read_graphs(write("a.conllu", CONLLU.replace("\n", ending))) | read_graphs(write("a.sdp", SDP))
    assert list(graphs.values()) == [[(0, 2), (0, 3), (2, 3)], [(0, 1), (1, 2)]]
    both = from_tokens("a", ["Old", "mills", "turn", "Ada", "'s", "ran", "#"], sentence_starts=[0, 3])
    known, unknown = with_graphs([both, from_tokens("b", ["Old", "mills"])], graphs)
    assert known.extra[GRAPH] == [[0, 1], [1, 2], [3, 5], [3, 6], [5, 6]] and GRAPH not in unknown.extra


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONLLU.replace("3:xcomp", "9:xcomp"), "line 7"),
        (CONLLU.replace("\t", " "), "line 2"),
        (SDP.replace("ARG1\tARG1", "ARG1\tARG1\t_"), "line 4"),
        ("1\tAda\t_\t_\t_\t_\t0\troot\t_\t_\n", "no semantic edges"),
    ],
)
def test_a_faulty_file_is_refused_by_line(write, content, message):
    with pytest.raises(CfieError, match=message):
        read_graphs(write("graphs", content))


def test_a_records_own_edges_are_checked():
    with pytest.raises(CfieError, match=r"record a.*pairs of token positions"):
        with_graphs([from_tokens("a", ["x", "y"], extra={GRAPH: [[0, 2]]})], {})
