"""SemCo (the CoCo paper's section 4.2): replaces the shortest semantic path between two arguments by a donor's.

Where the paper is silent: it replaces the words from the path's first inner node to its last, with their auxiliaries
and particles, and both examples must have their arguments and paths in the same order. Of three arguments it takes each
two that follow one another. The result is parsed again, or under `data.trees=file` grafted into the tree.
"""

import itertools
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cfie_jax.augmentation.coco.semantic_graphs import Edge, derived_edges, tree_edges
from cfie_jax.augmentation.coco.synco import cosine
from cfie_jax.augmentation.edits import Candidate, transplant
from cfie_jax.augmentation.examples import Example
from cfie_jax.augmentation.generator import Generator, Job, Tools
from cfie_jax.corpus.records import GRAPH
from cfie_jax.pretrained.vectors import Vectors

_AUXILIARIES = ("aux", "auxpass", "aux:pass", "cop", "prt", "compound:prt")


class Path(NamedTuple):
    """The path between two arguments. `vector` is the mean of its words' vectors, its ends included.

    `stretches` has the token ranges of its inner words: 0 before the arguments, 1 between them and 2 after them.
    """

    vector: np.ndarray
    stretches: dict[int, tuple[int, int]]


def shortest_path(edges: Iterable[Edge], sources: range, targets: range) -> list[int]:
    """Returns the words on a shortest path from any source to any target, or [] if there is none."""
    neighbours = defaultdict(list)
    for a, b in sorted(edges):
        neighbours[a].append(b)
        neighbours[b].append(a)
    routes, queue = {word: [word] for word in sources}, list(sources)
    for word in queue:
        if word in targets:
            return routes[word]
        for neighbour in neighbours[word]:
            if neighbour not in routes:
                routes[neighbour] = [*routes[word], neighbour]
                queue.append(neighbour)
    return []


def paths_of(example: Example, vectors: Vectors) -> dict[tuple[int, int], Path]:
    """Returns the replaceable path between each two adjacent arguments, keyed by their roles in the text's order."""
    record, tree = example.record, tree_edges(example.heads)
    if GRAPH in record.extra:
        graph = {(a, b) for a, b in record.extra[GRAPH]}
    else:
        graph = derived_edges(record.tokens, example.pos, example.heads, example.deprels)
    in_graph, paths = {word for edge in graph for word in edge}, {}
    for roles in itertools.pairwise(sorted(range(len(example.args)), key=example.ranges.__getitem__)):
        first, second = (range(*example.ranges[role]) for role in roles)
        path = shortest_path(graph, first, second)
        if len(path) < 3:
            continue
        # "was caused by" is one node of the graph, and is replaced whole.
        words = {*path[1:-1], *(word for word in shortest_path(tree, first, second)[1:-1] if word not in in_graph)}
        words |= {at for at, head in enumerate(example.heads) if head in words and example.deprels[at] in _AUXILIARIES}
        sides = itertools.groupby(sorted(words), partial(bisect_right, (first.stop, second.stop)))
        stretches = {side: (run[0], run[-1] + 1) for side, group in sides for run in [list(group)]}
        if all(
            example.fixed.isdisjoint(range(start, end)) and end <= example.sentence_of(start)[1]
            for start, end in stretches.values()
        ):
            paths[roles] = Path(vectors.lookup([record.tokens[word] for word in path]).mean(0), stretches)
    return paths


def _semco(jobs: Sequence[Job], tools: Tools, counts: Counter[str]) -> Iterator[Candidate]:
    assert tools.vectors is not None
    for source, donors in jobs:
        if not (paths := paths_of(source, tools.vectors)):
            continue
        counts["with a path"] += 1
        for donor in donors:
            for roles, donor_path in paths_of(donor, tools.vectors).items():
                if roles not in paths or paths[roles].stretches.keys() != donor_path.stretches.keys():
                    continue
                counts["paths that fit"] += 1
                if cosine(paths[roles].vector, donor_path.vector) < tools.config.sst:
                    continue
                counts["above SST"] += 1
                edits = []
                for side, (start, end) in paths[roles].stretches.items():
                    edit = transplant(source, start, end, donor, *donor_path.stretches[side])
                    if [word.text.lower() for word in edit.words] != [*map(str.lower, source.record.tokens[start:end])]:
                        edits.append(edit)
                if edits:
                    yield Candidate(source.number, donor.number, donor.label, tuple(edits))


SEMCO = Generator(_semco, ("with a path", "paths that fit", "above SST"), parses_again=True)
