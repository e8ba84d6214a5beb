"""CoCo's speed, and its derived graph against DM: python -m benchmarks.coco --json FILE

The candidates are those of SynCo and SemCo for SemEval's 8,000 training sentences, and for ten copies of them.
Each size runs in a fresh process. The memory is what that process allocates; a worker holds one chunk at a time.
docs/coco.md quotes the figures.
"""

import argparse
import copy
import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.common.measuring import machine
from cfie_jax.augmentation.coco.semantic_graphs import derived_edges, tree_edges
from cfie_jax.augmentation.examples import examples_of
from cfie_jax.augmentation.generation import GENERATORS, as_record, propose
from cfie_jax.augmentation.generator import Tools
from cfie_jax.batching.pairing import Pairing
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.graphs import Graphs, read_graphs
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.evaluation.scores import precision_recall_f1
from cfie_jax.experiment.preparation import prepare
from cfie_jax.support.environment import data_root
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.parsing import parse

DEVELOPMENT_SENTENCES = 29
"""The sample's first sentences, which were read while the rules were written and are not scored."""


def candidates(variant: str, copies: int, traced: bool) -> dict[str, Any]:
    """From parsed records to every candidate as a record. Tracing the memory slows it, so that is a run apart."""
    config = resolve(f"semeval:palstm,{variant}")
    corpus = prepare(load_splits(config), config)
    records = [copy.copy(each) for _ in range(copies) for name in ("train", "dev") for each in corpus.splits[name]]
    count = 0
    if traced:
        tracemalloc.start()
    started = time.perf_counter()
    examples, _ = examples_of(records, Pairing.learn(records, config.data), config.data.negatives)
    tools = Tools(config.coco, config.seed, corpus.vectors, examples=examples)
    for name in config.coco.generators:
        count += sum(bool(as_record(each, examples)) for each in propose(GENERATORS[name], tools)[0])
    if traced:
        return {"peak_mb": round(tracemalloc.get_traced_memory()[1] / 1e6)}
    return {"sentences": len(records), "candidates": count, "seconds": round(time.perf_counter() - started, 1)}


def graph_scores(graphs: Graphs, pipeline: str) -> dict[str, dict[str, float]]:
    """Undirected, unlabelled edge scores of the tree and of the derived graph, on spaCy's parses of the tokens."""
    counts = {"tree": [0, 0, 0], "derived": [0, 0, 0]}
    for (tokens, gold), found in zip(graphs.items(), parse(list(graphs), pipeline), strict=True):
        derived = derived_edges(tokens, found["pos"], found["heads"], found["deprels"])
        for name, edges in (("tree", tree_edges(found["heads"])), ("derived", derived)):
            own = (len(edges & set(gold)), len(edges), len(gold))
            counts[name] = [a + b for a, b in zip(counts[name], own, strict=True)]
    return {
        name: {key: round(float(value), 1) for key, value in precision_recall_f1(*own).items()}
        for name, own in counts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE", help="where to write every figure")
    parser.add_argument("--sdp", default=data_root() / "sdp_sample/dm/wsj.sdp", help="DM graphs, in SDP columns")
    flags = parser.parse_args()
    figures: dict[str, Any] = {"format": 1, "command": "python -m benchmarks.coco", "machine": machine("spacy")}
    try:
        held_out = dict(list(read_graphs(flags.sdp).items())[DEVELOPMENT_SENTENCES:])
        figures["graph"] = {"sentences": len(held_out)} | graph_scores(held_out, resolve("semeval").data.spacy_model)
        print(figures["graph"], flush=True)
        for variant, copies in (("coco", 1), ("coco", 10), ("coco_tail", 1), ("coco_tail", 10)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                own = pool.submit(candidates, variant, copies, False).result()
                own |= pool.submit(candidates, variant, copies, True).result()
            figures.setdefault(variant, []).append(own)
            print(variant, own, flush=True)
    except CfieError as error:
        parser.exit(2, f"error: {error}\n")
    if flags.json:
        write_json(flags.json, figures)


if __name__ == "__main__":
    main()
