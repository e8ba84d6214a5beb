"""A parser's scores: attachment, the accuracy of its tags, and the F1 of a graph's edges."""

from collections.abc import Sequence
from typing import Any

from cfie_jax.corpus.graphs import edges_of
from cfie_jax.corpus.records import GRAPH, Record
from cfie_jax.evaluation.metrics import FORMAT

FIGURES = {
    "uas": "Unlabelled attachment",
    "las": "Labelled attachment",
    "pos": "POS accuracy",
    "entity_tags": "Entity tags' accuracy",
    "edge_precision": "Edge precision",
    "edge_recall": "Edge recall",
    "edge_f1": "Edge F1",
}
HEADER = {"format": FORMAT, "task": "parser", "rule": "plain"}
"""The entries of a parser's metrics.json that stand before the splits' scores."""
_COMPARED = {"uas": ["heads"], "las": ["heads", "deprels"], "pos": ["pos"], "entity_tags": ["entity_tags"]}


def parse_scores(gold: Sequence[Record], predicted: Sequence[Record]) -> dict[str, Any]:
    """Returns, in percent, the FIGURES that both sides have the columns for. Punctuation and label subtypes count."""
    pairs, scores = list(zip(gold, predicted, strict=True)), dict[str, Any]()
    for figure, names in _COMPARED.items():
        columns = ([[getattr(record, name) for name in names] for record in pair] for pair in pairs)
        right = [
            ours == theirs
            for true, found in columns
            if all([*true, *found])
            for ours, theirs in zip(zip(*true, strict=True), zip(*found, strict=True), strict=True)
        ]
        scores |= {figure: 100 * sum(right) / len(right)} if right else {}
    if graphs := [tuple(map(edges_of, pair)) for pair in pairs if all(GRAPH in record.extra for record in pair)]:
        shared = 100 * sum(len(true & found) for true, found in graphs)
        true, found = (max(1, sum(map(len, side))) for side in zip(*graphs, strict=True))
        scores |= {
            "edge_precision": shared / found,
            "edge_recall": shared / true,
            "edge_f1": 2 * shared / (true + found),
        }
    return scores | {"words": sum(len(record.tokens) for record in gold)}


def main_score(scores: dict[str, Any]) -> float:
    """Returns what chooses the best epoch: the mean of the attachment scores and of edge F1."""
    figures = [scores[name] for name in ("uas", "las", "edge_f1") if name in scores]
    return sum(figures) / max(1, len(figures))
