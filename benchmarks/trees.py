"""What trees are worth, and what learnt ones cost: python -m benchmarks.trees CASE --json FILE

The case `ewt` trains the config `parser` on a treebank. `graphs` scores that parser, and `speed` times the
models of `maven`. Each other case trains a system in two ways.
The defaults were chosen by their scores on dev, and only `maven` is also tested.
The corpora are read from CFIE_DATA. docs/parser.md quotes the figures.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.coco import DEVELOPMENT_SENTENCES, graph_scores
from benchmarks.common.comparing import compare
from benchmarks.common.measuring import machine
from benchmarks.recipe import BENCHMARKS, data_settings, figures_of
from cfie_jax import load, train
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.graphs import read_graphs
from cfie_jax.corpus.readers import read_stored
from cfie_jax.corpus.records import GRAPH, from_tokens
from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.evaluation.attachment import parse_scores
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.environment import data_root
from cfie_jax.support.files import write_json

_ALONE = {"train.cross_fit": 0, "score.test": "false"}
_NO_TREES = "frozen model.tree_features=false mask.scope=token"


class Case(NamedTuple):
    corpus: str
    config: str
    systems: dict[str, str]
    settings: dict[str, Any] = _ALONE
    sentences: int = 0


def _without_trees(corpus: str, config: str, scope: str) -> Case:
    return Case(corpus, config, {"spacy": f"frozen model.tree_features=true mask.scope={scope}", "none": _NO_TREES})


_LIGHT = {"spacy": "light data.trees=spacy", "learnt": "light data.trees=learnt"}
CASES = {
    "joint": _without_trees("scierc", "joint", "parent"),
    "events": _without_trees("phee", "events", "parent"),
    "events-geneva": _without_trees("geneva", "events", "parent"),
    "re": _without_trees("semeval", "semeval", "path"),
    "light-gum": Case("gum", "ner", _LIGHT),
    "light-gum-500": Case("gum", "ner", _LIGHT, sentences=500),
    "light-scierc": Case("scierc", "joint", _LIGHT),
    "maven": Case("maven", "maven:subset", {"spacy": "cfie", "learnt": "cfie learnt_trees"}, {}),
}


def summarise(run: Path) -> dict[str, Any]:
    metrics = json.loads((run / "metrics.json").read_bytes())
    scores = {name: figures_of(metrics[name][metrics["rule"]]) for name in ("dev", "test") if name in metrics}
    return scores | ({"parser": metrics["parser"]} if "parser" in metrics else {})


def compared(case: Case, seeds: int, workdir: Path) -> dict[str, Any]:
    settings = data_settings(BENCHMARKS[case.corpus], case.sentences, workdir) | case.settings
    compare(case.config, settings, [f"{name}: {words}" for name, words in case.systems.items()], seeds, workdir)
    return {name: [summarise(workdir / f"systems/{name}/seed{seed}") for seed in range(seeds)] for name in case.systems}


def treebank(workdir: Path) -> dict[str, Any]:
    """Trains on EWT's published splits, and scores from gold tokens."""
    metrics = train(resolve("parser", {"data.dir": str(data_root() / "ud_ewt"), "data.benchmark": "true"}), workdir)
    spent = json.loads((workdir / "timings.json").read_bytes())
    return {name: metrics[name]["plain"] for name in ("dev", "test")} | {"seconds": spent["total_seconds"]}


def speed(workdir: Path) -> dict[str, Any]:
    """Times the models of the case `maven` from raw text, with their counterfactuals, and the host's ceiling."""
    from benchmarks.throughput import peers, text  # They need PyTorch.

    runs = {name: workdir / f"systems/{name}/seed0" for name in ("learnt", "spacy")}
    texts = [each.text for each in read_stored(runs["learnt"] / "predictions/test.jsonl", "ed")]
    systems: dict[str, peers.Predict] = {name: partial(load(run), rule="cfie") for name, run in runs.items()}
    with tempfile.TemporaryDirectory() as scratch:
        systems["spaCy's pipeline"] = peers.of_spacy(load_model(runs["spacy"]), Path(scratch))["spaCy's pipeline"]
        inputs = {text.SENTENCE: texts[:50], "many": texts[:1500]}
        figures = text.side_by_side(systems, inputs, 3, "learnt")
        (stream := Path(scratch, "stream.txt")).write_text("\n".join(texts), encoding="utf-8")
        command = [sys.executable, "-m", "benchmarks.throughput.ceiling", str(runs["learnt"]), str(stream), "1"]
        return figures | {"ceiling": json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)}


def graphs(workdir: Path) -> dict[str, Any]:
    """Scores the graphs of the case `ewt` beside CoCo's rules, on the DM graphs that those were not developed on."""
    gold = dict(list(read_graphs(data_root() / "sdp_sample/dm/wsj.sdp").items())[DEVELOPMENT_SENTENCES:])
    records = [from_tokens("", tokens, extra={GRAPH: list(map(list, edges))}) for tokens, edges in gold.items()]
    scores = parse_scores(records, load(workdir)(records))
    learnt = {name: round(scores[f"edge_{name}"], 1) for name in ("precision", "recall", "f1")}
    return graph_scores(gold, "en_core_web_lg") | {"learnt": learnt, "sentences": len(gold)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["ewt", *CASES, "graphs", "speed"])
    parser.add_argument("--seeds", type=int, default=1, help="counted from 0; ewt takes seed 0")
    parser.add_argument("--workdir", type=Path, default=Path("runs/trees"), help="gets a folder for each case")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    keep_freed_memory()
    command = f"python -m benchmarks.trees {flags.case} --seeds {flags.seeds}"
    if flags.case in CASES:
        runs = compared(CASES[flags.case], flags.seeds, flags.workdir / flags.case)
    else:
        job, folder = {"ewt": (treebank, "ewt"), "graphs": (graphs, "ewt"), "speed": (speed, "maven")}[flags.case]
        runs = job(flags.workdir / folder)
    if flags.json:
        write_json(
            flags.json, {"format": 1, "command": command, "machine": machine("spacy"), "runs": runs}, indent=None
        )
    print(json.dumps(runs))


if __name__ == "__main__":
    main()
