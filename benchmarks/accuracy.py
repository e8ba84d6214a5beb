"""Every rule's test scores for one config, over seeds: python -m benchmarks.accuracy maven:subset --json FILE

The runs are a system of `cfie compare`, so an interrupted measurement carries on, and one in the workdir of a
table uses that table's trained models. docs/results.md quotes the figures.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.common.measuring import machine
from cfie_jax.config.loading import default_workdir
from cfie_jax.evaluation.scores import figure_in
from cfie_jax.reporting.comparison import POOLED, TITLES
from cfie_jax.support.files import write_json

COLUMNS = TITLES | POOLED


def run_seeds(config: str, seeds: int, workdir: Path) -> list[dict[str, Any]]:
    """Each seed's metrics.json."""
    settings = {"compare.systems": "rules: rules.rule=auto", "compare.seeds": seeds, "seed": 0, "score.pooled": "true"}
    command = [sys.executable, "-m", "cfie_jax.main", "compare", "--config", config, "--workdir", str(workdir)]
    command += [f"--config.{key}={value}" for key, value in settings.items()]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return [json.loads((workdir / f"systems/rules/seed{seed}/metrics.json").read_bytes()) for seed in range(seeds)]


def summarise(runs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, list[float]]]:
    """Each rule's figures, seed by seed. `auto` is whichever rule each seed chose on dev."""

    def figure(run: Mapping[str, Any], rule: str, column: str) -> float:
        return round(figure_in(run["test"][run["rule"] if rule == "auto" else rule], column), 2)

    return {
        rule: {column: [figure(run, rule, column) for run in runs] for column in COLUMNS}
        for rule in (*runs[0]["test"], "auto")
    }


def markdown(summary: Mapping[str, Mapping[str, Sequence[float]]]) -> str:
    """Means, with the sample standard deviation where there are several seeds."""

    def cell(values: Sequence[float]) -> str:
        return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else "")

    rows = [["Rule", *COLUMNS.values()], ["---", *["---:"] * len(COLUMNS)]]
    rows += [[f"`{rule}`", *map(cell, columns.values())] for rule, columns in summary.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", metavar="FILE[:variant,...]")
    parser.add_argument("--seeds", type=int, default=3, help="how many, counted from 0")
    parser.add_argument("--workdir", type=Path, help="a comparison folder; its comparison.* files are replaced")
    parser.add_argument("--json", metavar="FILE", help="where to write each seed's figures")
    flags = parser.parse_args()
    workdir = flags.workdir or Path(f"{default_workdir(flags.config, {})}-accuracy")
    try:
        runs = run_seeds(flags.config, flags.seeds, workdir)
    except subprocess.CalledProcessError as error:
        parser.exit(error.returncode)
    summary = summarise(runs)
    figures = {
        "format": 1,
        "command": f"python -m benchmarks.accuracy {flags.config} --seeds {flags.seeds}",
        "machine": machine("spacy"),
        "runs": [{key: run[key] for key in ("rule", "rules", "best_epoch")} for run in runs],
        "test": summary,
    }
    if flags.json:
        write_json(flags.json, figures, indent=None)
    print(markdown(summary))


if __name__ == "__main__":
    main()
