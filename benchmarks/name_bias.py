"""Whether subtracting a counterfactual removes reliance on names: python -m benchmarks.name_bias webnlg --json FILE

It trains CFIE's relation classifier with seed 0, and scores its rules on the test split as it is and with swapped
names. docs/results.md quotes the figures.
"""

import argparse
import dataclasses
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.common.comparing import compare
from benchmarks.common.measuring import machine
from benchmarks.common.swapped_names import with_swapped_names
from cfie_jax.config.loading import resolve, with_variants
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.effects import Rule
from cfie_jax.evaluation.tuning import candidates
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import write_json
from cfie_jax.syntax.annotate import annotate
from cfie_jax.syntax.needs import EVERYTHING

CORPORA = {"webnlg": "webnlg", "nyt24": "nyt24:subset"}


def scores(model: Model, config: Config, splits: dict[str, Sequence[Record]], rules: Sequence[Rule]) -> dict[Rule, Any]:
    """Returns each rule's macro-F1 and micro-F1 by split, under the config's mask."""
    predictor = Predictor(dataclasses.replace(model, config=config))
    found: dict[Rule, Any] = {rule: {} for rule in rules}
    for name, records in splits.items():
        scorer = model.task.scorer(records)
        findings = predictor.find(predictor.encode(records), rules, scorer)
        for rule in rules:
            summary = scorer.summary(findings.spans(rule))
            found[rule][name] = {figure: round(summary[figure], 2) for figure in ("macro_f1", "micro_f1")}
    return found


def measure(name: str, model: Model) -> dict[str, Any]:
    """Returns each rule's scores with its best values on dev, and with its best on the swapped dev split."""
    config = resolve(name)
    given, splits, shares = load_splits(config), dict[str, Sequence[Record]](), {}
    for split in ("dev", "test"):
        splits[split] = annotate(given[split], config, split, EVERYTHING)
        splits[f"swapped_{split}"], shares[split] = with_swapped_names(given[split], config)
    rows = []
    for variant in ("x_only", "cfie", "less_names"):
        own = resolve(with_variants(name, [variant]))
        found = scores(model, own, splits, candidates(own.rules.rule, own.rules))
        for dev in ("dev", "swapped_dev"):
            best = max(found, key=lambda rule: found[rule][dev]["macro_f1"])
            rows.append({"variant": variant, "tuned_on": dev, "values": best.values(), "scores": found[best]})
    return {"arguments_swapped": shares, "rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--workdir", type=Path, default=Path("runs/name_bias"), help="gets a folder for each corpus")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    name, workdir = CORPORA[flags.corpus], flags.workdir / flags.corpus
    try:
        compare(name, {"score.test": "false"}, ["x_only"], 1, workdir)
    except subprocess.CalledProcessError as error:
        parser.exit(error.returncode)
    header = {"format": 1, "command": f"python -m benchmarks.name_bias {flags.corpus}", "machine": machine("spacy")}
    figures: dict[str, Any] = header | measure(name, load_model(workdir / "systems/x_only/seed0"))
    if flags.json:
        write_json(flags.json, figures, indent=None)
    print(*figures["rows"], sep="\n")


if __name__ == "__main__":
    main()
