"""The recipe `best` on one corpus, beside its baselines: python -m benchmarks.recipe wnut17 --json FILE

The runs are those of `cfie compare`, so an interrupted measurement carries on. The corpora are read from CFIE_DATA.
docs/results.md quotes the figures.
"""

import argparse
import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.comparing import compare
from benchmarks.measuring import machine
from cfie_jax import read
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits import sample
from cfie_jax.evaluation.scores import figure_in
from cfie_jax.support.environment import data_root
from cfie_jax.support.files import write_json

FIGURES = ("few.macro_f1", "mean_recall", "macro_f1", "micro_f1", "calibration_error")
PLAIN = "plain: best rules.rule=plain"


@dataclass(frozen=True)
class Benchmark:
    config: str
    files: Mapping[str, str] = field(default_factory=dict)
    """Each split's file, within CFIE_DATA."""
    baselines: tuple[str, ...] = ()


def _own(config: str, folder: str, baselines: tuple[str, ...] = (PLAIN, "bilstm"), **files: str) -> Benchmark:
    return Benchmark(config, {split: f"{folder}/{name}" for split, name in files.items()}, baselines)


_SCIERC = {"train": "train_triples.json.gz", "dev": "dev_triples.json", "test": "test_triples.json"}
BENCHMARKS = {
    "maven": Benchmark("maven:subset"),
    "atis": Benchmark("atis:authors"),
    "semeval": Benchmark("semeval", baselines=(PLAIN,)),
    "wnut17": _own(
        "ner", "wnut17", train="wnut17train.conll.gz", dev="emerging.dev.conll", test="emerging.test.annotated"
    ),
    "gum": _own("ner", "gum_ner", train="gum-train.conll.gz", test="gum-test.conll"),
    "phee": _own("ed", "phee", train="train.json.gz", dev="dev.json.gz", test="test.json.gz"),
    "scierc": _own("ner", "scierc", (PLAIN, "bilstm"), **_SCIERC),
    "scierc-relations": _own("re", "scierc", (PLAIN,), **_SCIERC),
}


def data_settings(benchmark: Benchmark, sentences: int, workdir: Path) -> dict[str, Any]:
    """With `sentences`, a sample of the training file is all that a user has besides test, so dev comes out of it."""
    files = {split: data_root() / name for split, name in benchmark.files.items()}
    if sentences:
        workdir.mkdir(parents=True, exist_ok=True)
        records = read(files["train"], resolve(benchmark.config).task)
        write_records(workdir / "sample.jsonl", sample(records, sentences))
        files = {"train": workdir / "sample.jsonl", "test": files["test"]}
    return {f"data.{split}": path for split, path in files.items()}


def summarise(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """One run's chosen rule, its test figures, and every rule's calibration error."""
    rule, test = metrics["rule"], metrics["test"]
    return {
        "rule": {"name": rule, **metrics["rules"][rule]},
        "figures": {name: (value := figure_in(test[rule], name)) and round(value, 4) for name in FIGURES},
        "calibration_errors": {
            name: (error := each["calibration_error"]) and round(error, 4) for name, each in test.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=BENCHMARKS)
    parser.add_argument("--seeds", type=int, default=1, help="of best, counted from 0; the baselines take seed 0")
    parser.add_argument("--sentences", type=int, default=0, help="train and tune on this many, for the generic configs")
    parser.add_argument("--bert_precision", default="bf16", help="bf16 is faster only on a CPU with such instructions")
    parser.add_argument("--workdir", type=Path, default=Path("runs/recipe"), help="gets a folder for each measurement")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    benchmark = BENCHMARKS[flags.corpus]
    if flags.sentences and not benchmark.files:
        parser.error(f"{flags.corpus} has a config of its own, and cannot be cut")
    workdir = flags.workdir / f"{flags.corpus}-{flags.sentences or 'whole'}"
    settings = data_settings(benchmark, flags.sentences, workdir) | {"model.bert_precision": flags.bert_precision}
    try:
        if flags.seeds > 1:
            compare(benchmark.config, settings, ["best"], flags.seeds, workdir)
        comparison = compare(benchmark.config, settings, ["best", *benchmark.baselines], 1, workdir)
    except subprocess.CalledProcessError as error:
        parser.exit(error.returncode)
    runs = [workdir / f"systems/best/seed{seed}/metrics.json" for seed in range(flags.seeds)]
    options = " ".join(f"--{name} {getattr(flags, name)}" for name in ("seeds", "sentences", "bert_precision"))
    figures = {
        "format": 1,
        "command": f"python -m benchmarks.recipe {flags.corpus} {options}",
        "machine": machine("spacy"),
        "runs": [summarise(json.loads(path.read_bytes())) for path in runs],
        "baselines": {row["name"]: {key: row[key] for key in ("figures", "gain")} for row in comparison["systems"][1:]},
    }
    if flags.json:
        write_json(flags.json, figures, indent=None)
    print(json.dumps(figures["runs"], indent=2))


if __name__ == "__main__":
    main()
