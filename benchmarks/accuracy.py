"""Every rule's test scores for one config, over seeds: python -m benchmarks.accuracy maven:subset --json FILE

Each seed has a run folder under --workdir, so an interrupted measurement carries on. docs/results.md quotes
the figures.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measuring import machine, seconds
from cfie_jax.config_files import default_workdir
from cfie_jax.evaluation.scores import figure_in
from cfie_jax.files import write_json
from cfie_jax.reporting.comparison import TITLES

COLUMNS = TITLES | {"pooled.macro_f1": "Pooled MF1", "pooled.micro_f1": "Pooled micro F1"}


def run_seed(config: str, seed: int, root: Path) -> dict[str, Any]:
    """A run's metrics.json, and the minutes that its command took."""
    folder = root / f"{default_workdir(config, {}).name}-seed{seed}"
    command = [sys.executable, "-m", "cfie_jax.main", "--config", config, "--workdir", str(folder)]
    command += [f"--config.seed={seed}", "--config.score.pooled=true"]
    resumed = (folder / "checkpoints").exists()
    minutes = seconds(lambda: subprocess.run(command, check=True, stdout=sys.stderr)) / 60
    return json.loads((folder / "metrics.json").read_bytes()) | {"minutes": None if resumed else round(minutes, 1)}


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
    parser.add_argument("--workdir", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--json", metavar="FILE", help="where to write each seed's figures")
    flags = parser.parse_args()
    try:
        runs = [run_seed(flags.config, seed, flags.workdir) for seed in range(flags.seeds)]
    except subprocess.CalledProcessError as error:
        parser.exit(error.returncode)
    summary = summarise(runs)
    figures = {
        "format": 1,
        "command": f"python -m benchmarks.accuracy {flags.config} --seeds {flags.seeds}",
        "machine": machine("spacy"),
        "runs": [{key: run[key] for key in ("rule", "rules", "best_epoch", "minutes")} for run in runs],
        "test": summary,
    }
    if flags.json:
        write_json(flags.json, figures, indent=None)
    print(markdown(summary))


if __name__ == "__main__":
    main()
