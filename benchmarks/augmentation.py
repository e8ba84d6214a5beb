"""Whether generated records help PA-LSTM more than copies do: python -m benchmarks.augmentation tenth --json FILE

The runs are those of `cfie compare`, so an interrupted measurement carries on. docs/coco.md quotes the figures.
"""

import argparse
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.comparing import compare
from benchmarks.common.measuring import machine
from benchmarks.common.swapped_names import with_swapped_names
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits.loading import load_splits, sample
from cfie_jax.experiment.comparison import DRAWS, over_seeds, parse_system
from cfie_jax.inference.predictor import Predictor
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import absolute, write_json

TENTH, UNSEEN = 720, 4000
SYSTEMS = ("duplicates: recombine duplicates", "backbone: coco.generators=", "recombine")
"""The control comes first, so that gains are over it."""
TRIES = (
    *SYSTEMS,
    "recombine coco.judges=3",
    "recombine coco.max_perplexity=1.5",
    "coco_tail",
    "new_context: new_context coco.nearest=true coco.rarity=1 coco.check=none",
    "new_context with judges: new_context coco.nearest=true coco.rarity=1 coco.check=none coco.judges=3",
)


@dataclass(frozen=True)
class Setting:
    config: str
    overrides: Mapping[str, str] = field(default_factory=dict)
    systems: Sequence[str] = SYSTEMS
    seeds: int = 3
    tenth_scored_on: str | None = None
    """If the corpus is a tenth of SemEval: `test`, or `unseen` training sentences, its stand-in while tuning."""


SETTINGS = {
    "tries": Setting("semeval:palstm", systems=TRIES, seeds=1, tenth_scored_on="unseen"),
    "tenth": Setting("semeval:palstm", tenth_scored_on="test"),
    "webnlg": Setting("webnlg:palstm"),
    "crossre": Setting("crossre:palstm,out_of_domain", {"data.pairs": "listed"}),
}


def tenth_of_semeval(workdir: Path, scored_on: str) -> dict[str, str]:
    """Writes the splits, and returns the settings that read them."""
    splits = load_splits(resolve("semeval"))
    train = sample(splits["train"], TENTH)
    taken = {record.id for record in train}
    unseen = sample([record for record in splits["train"] if record.id not in taken], UNSEEN)
    for name, records in (
        ("train", train),
        ("dev", splits["dev"]),
        ("test", splits["test"] if scored_on == "test" else unseen),
    ):
        write_records(workdir / "data" / f"{name}.jsonl", records)
    return {"data.dir": str(workdir / "data"), "data.benchmark": "true"}


def on_swapped_names(setting: Setting, workdir: Path) -> dict[str, Any]:
    """Scores the trained systems on the test split with swapped names, in the layout of comparison.json."""
    config = resolve(setting.config, setting.overrides)
    records, share = with_swapped_names(load_splits(config)["test"], config)
    rows, draws = list[dict[str, Any]](), []
    for system in (parse_system(text, setting.config, setting.overrides) for text in setting.systems):
        summaries, resampled = [], []
        for seed in range(setting.seeds):
            model = load_model(system.folder(absolute(workdir), seed).path)
            scorer = model.task.scorer(records)
            predicted = model.task.predictions_in(Predictor(model).predict(records, model.rules[model.rule]), records)
            summaries.append(scorer.summary(predicted))
            resampled.append(scorer.resampled(predicted, DRAWS)["macro_f1"])
        draws.append(np.mean(resampled, axis=0))
        figures = {name: over_seeds([each[name] for each in summaries]) for name in ("macro_f1", "micro_f1")}
        rows.append({"name": system.name, "figures": figures})
        if len(rows) > 1:
            low, high = np.percentile(draws[-1] - draws[0], [2.5, 97.5]).round(2).tolist()
            gain = round(figures["macro_f1"]["mean"] - rows[0]["figures"]["macro_f1"]["mean"], 2)
            rows[-1]["gain"] = {"macro_f1": {"mean": gain, "low": low, "high": high}}
    return {"arguments_swapped": share, "systems": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setting", choices=SETTINGS)
    parser.add_argument(
        "--workdir", type=Path, default=Path("runs/augmentation"), help="gets a folder for each setting"
    )
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    setting, workdir = SETTINGS[flags.setting], flags.workdir / flags.setting
    overrides = dict(setting.overrides)
    if setting.tenth_scored_on:
        overrides |= tenth_of_semeval(workdir, setting.tenth_scored_on)
    try:
        comparison = compare(setting.config, overrides, list(setting.systems), setting.seeds, workdir)
    except subprocess.CalledProcessError as error:
        parser.exit(error.returncode)
    figures = {
        "format": 1,
        "command": f"python -m benchmarks.augmentation {flags.setting}",
        "machine": machine("spacy"),
        "seeds": comparison["seeds"],
        "systems": comparison["systems"],
    }
    if flags.setting == "webnlg":
        figures["swapped_names"] = on_swapped_names(setting, workdir)
    if flags.json:
        write_json(flags.json, figures, indent=None)


if __name__ == "__main__":
    main()
