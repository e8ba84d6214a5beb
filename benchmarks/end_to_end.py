"""The span model beside its baselines, from bare tokens: python -m benchmarks.end_to_end CORPUS --json FILE

It runs the generic configs on a folder under CFIE_DATA, with one seed. On GENIA the baseline is the flat tagger.
Elsewhere it is two models: `ner` finds the spans, and `re:frozen` classifies all their pairs. Tuning an encoder on
every pair would take a CPU many hours. docs/spans.md has the figures.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.common.measuring import machine
from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.splits.files import find_files
from cfie_jax.evaluation.scores import figure_in
from cfie_jax.support.environment import data_root
from cfie_jax.support.files import write_json

TASKS = {"genia": "ner", "scierc": "joint", "geneva": "events", "phee": "events"}
FIGURES = ("micro_f1", "macro_f1", "few.macro_f1", "strict.micro_f1", "spans.micro_f1", "inner.recall")
TUNED = {"train.tune_encoder": "always"}
"""By default a slow CPU leaves the encoder frozen, and the figures would depend on the machine."""


def cfie(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "cfie_jax.main", *map(str, words)], check=True, stdout=sys.stderr)


def trained(config: str, settings: Mapping[str, object], workdir: Path) -> dict[str, Any]:
    """Returns the run's metrics.json, training it first unless it has finished."""
    if not (workdir / "timings.json").exists():
        cfie(
            "--config",
            config,
            "--workdir",
            workdir,
            *(f"--config.{key}={value}" for key, value in settings.items()),
        )
    return json.loads((workdir / "metrics.json").read_bytes())


def two_models(task: str, folder: Path, settings: Mapping[str, object], workdir: Path) -> dict[str, Any]:
    """Trains both on the spans and links that the one model reads, and scores them together."""
    records = workdir / "records"
    for split, [(path, _)] in find_files(DataConfig(dir=str(folder))).items():
        if not (records / f"{split}.jsonl").exists():
            cfie("convert", "--task", task, "--input", path, "--output", records / f"{split}.jsonl")
    trained("ner", {**settings, **TUNED, "data.dir": folder if task == "joint" else records}, workdir / "entities")
    trained("re:frozen", {**settings, "data.dir": records, "data.pairs": "all"}, workdir / "relations")
    models = ("--model", workdir / "relations", "--entities", workdir / "entities")
    if not (scores := workdir / "scores.json").exists():
        cfie("evaluate", *models, "--task", task, "--input", records / "test.jsonl", "--output", scores)
    return json.loads(scores.read_bytes())


def summarise(metrics: Mapping[str, Any]) -> dict[str, Any]:
    rule = metrics["rule"]
    test = metrics["test"][rule]
    figures = {name: figure_in(test, name) for name in FIGURES if name.partition(".")[0] in test}
    few = [row["support"] for row in test["classes"].values() if row["support"] and row["group"] in ("few", "unseen")]
    return {
        "rule": {"name": rule, **metrics["rules"][rule]},
        "figures": {name: value and round(value, 2) for name, value in figures.items()},
        "few": {"macro_f1": test["few"]["macro_f1"], "types": len(few), "mentions": sum(few)},
        "encoder": metrics.get("encoder"),
        "plain_micro_f1": round(metrics["test"]["plain"]["micro_f1"], 2),
        **{key: test[key] for key in ("calibration_error", "lost") if key in test},
        "overlap": metrics.get("overlap"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=TASKS)
    parser.add_argument("--only", choices=("span_model", "baseline"), help="run one of the two")
    parser.add_argument("--bert_precision", default="bf16", help="bf16 is faster only on a CPU with such instructions")
    parser.add_argument("--workdir", type=Path, default=Path("runs/end_to_end"), help="gets a folder for each corpus")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    task, folder, workdir = TASKS[flags.corpus], Path(data_root(), flags.corpus), flags.workdir / flags.corpus
    settings, systems = {"data.dir": folder, "model.bert_precision": flags.bert_precision}, {}
    try:
        if flags.only != "baseline":
            systems["span_model"] = summarise(trained(task, settings | TUNED, workdir / "span_model"))
        if flags.only != "span_model" and task == "ner":
            flat = settings | TUNED | {"model.span_model": "never"}
            systems["tagger"] = summarise(trained(task, flat, workdir / "tagger"))
        elif flags.only != "span_model":
            systems["two_models"] = summarise(two_models(task, folder, settings, workdir))
    except subprocess.CalledProcessError as error:
        parser.exit(error.returncode)
    only = f" --only {flags.only}" if flags.only else ""
    command = f"python -m benchmarks.end_to_end {flags.corpus}{only} --bert_precision {flags.bert_precision}"
    if flags.json:
        write_json(flags.json, {"format": 1, "command": command, "machine": machine("spacy"), "seed": 0, **systems})
    print(json.dumps({name: system["figures"] for name, system in systems.items()}, indent=2))


if __name__ == "__main__":
    main()
