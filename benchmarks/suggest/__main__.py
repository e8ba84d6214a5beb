"""How well `cfie suggest` chooses: python -m benchmarks.suggest rare|rounds|errors|terms --json FILE

rare    how often 100 suggestions hold a Few trigger, with runs of `maven:subset,frozen` from benchmarks.recipe
rounds  three rounds of annotation from a small start, against random choice and plain uncertainty
errors  the precision of the list of doubtful annotations, on planted errors
terms   the guesses and the choice that five terms for each label give, without a model

The corpora are read from CFIE_DATA. docs/improving.md quotes the figures.
"""

import argparse
import json
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.common.measuring import machine
from benchmarks.suggest import errors, rounds, terms
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.inference.predictor import Predictor
from cfie_jax.reporting.plots import svg
from cfie_jax.storage.model_folder import load_model
from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.labels import Labels
from cfie_jax.suggesting.pool import RARITY, THRESHOLD, Shortlist
from cfie_jax.suggesting.training_texts import TrainingTexts
from cfie_jax.support.files import write_bytes, write_json
from cfie_jax.syntax.annotate import annotate

COUNT = 100
RARITIES = (0.5, 1.0, 2.0)
"""The exponents that are tried on dev."""
PLOTTED = {"rare_macro_f1": "macro-F1, labels rare at the start", "macro_f1": "macro-F1", "micro_f1": "micro-F1"}


def rare(run: Path, split: str) -> dict[str, Any]:
    """Chooses as the command does, but with cached parses and encoder states. The model reads no label."""
    model = load_model(run)
    gold = annotate(load_splits(model.config)[split], model.config, split, model.task.needs(), scored=True)
    predicted = Predictor(model).predict(gold, model.rules[model.rule], threshold=THRESHOLD)
    counts, limit, _ = model.vocabulary.groups(model.config.score)
    few = {label for label, count in zip(model.vocabulary.labels, counts, strict=True) if count <= limit}
    annotated = Texts(TrainingTexts.of(run, model.config.task).texts or ())

    def share(records: Sequence[Record]) -> float:
        return statistics.mean(any(span.label in few for span in record.spans) for record in records)

    def figures(rarity: float) -> dict[str, float]:
        shortlist = Shortlist(Labels(model.task), COUNT, annotated, rarity)
        shortlist.offer(gold, predicted)
        chosen = [choice.record for choice in shortlist.chosen()]
        labels = few & {span.label for record in chosen for span in record.spans}
        return {"share": share(chosen), "times_chance": round(share(chosen) / share(gold), 2), "labels": len(labels)}

    return {
        "texts": len(gold),
        "few_labels": len(few & {span.label for record in gold for span in record.spans}),
        "chance": round(share(gold), 4),
        **figures(RARITY),
        **({"by_rarity": {rarity: figures(rarity) for rarity in RARITIES}} if split == "dev" else {}),
    }


def kept_curves(seeds: range, split: str, precision: str, workdir: Path) -> list[dict[str, Any]]:
    """Returns each seed's curves. They are kept in the workdir, so a later command adds only further seeds."""
    paths = {seed: workdir / f"rounds-{split}-{precision}-seed{seed}.json" for seed in seeds}
    if lacking := [seed for seed, path in paths.items() if not path.exists()]:
        settings = rounds.SETTINGS | {"model.bert_precision": precision}
        config = resolve("maven:subset,frozen", {key: str(value) for key, value in settings.items()})
        world = rounds.Simulation(config, split)
        for seed in lacking:
            write_json(paths[seed], rounds.curves(world, seed))
    return [json.loads(path.read_bytes()) for path in paths.values()]


def plot(runs: Sequence[Mapping[str, Sequence[Mapping[str, float]]]]) -> bytes:
    """Draws each strategy's mean over the seeds, in a band from the worst seed to the best."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, len(PLOTTED)), PLOTTED.items(), strict=True):
        for name, first in runs[0].items():
            sizes = [point["sentences"] for point in first]
            values = [[run[name][at][key] for run in runs] for at in range(len(sizes))]
            axes.plot(sizes, list(map(statistics.mean, values)), marker="o", markersize=3, label=name)
            axes.fill_between(sizes, list(map(min, values)), list(map(max, values)), alpha=0.15)
            axes.set(xlabel="annotated sentences", ylabel=title, xticks=sizes)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    return svg(figure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=("rare", "rounds", "errors", "terms"))
    parser.add_argument("--seeds", type=int, default=1, help="counted from 0")
    parser.add_argument("--split", choices=("dev", "test"), default="test", help="for rare, rounds and terms")
    parser.add_argument("--bert_precision", default="bf16", help="bf16 is faster only on a CPU with such instructions")
    parser.add_argument("--recipe", type=Path, default=Path("runs/recipe"), help="the workdir of benchmarks.recipe")
    parser.add_argument("--workdir", type=Path, default=Path("runs/suggest"), help="for rounds and errors")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    parser.add_argument("--plot", metavar="FILE", help="where to draw the curves of rounds, as SVG")
    flags = parser.parse_args()
    seeds, precision = range(flags.seeds), flags.bert_precision
    runs: list[dict[str, Any]]
    if flags.measure == "rare":
        runs = [rare(flags.recipe / f"maven-whole/systems/frozen/seed{seed}", flags.split) for seed in seeds]
    elif flags.measure == "terms":
        runs = [terms.measure(corpus, flags.split) for corpus in terms.FILES]
    elif flags.measure == "errors":
        runs = [errors.measure(seed, precision, flags.workdir / f"errors-seed{seed}") for seed in seeds]
    else:
        runs = kept_curves(seeds, flags.split, precision, flags.workdir)
    options = " ".join(f"--{name} {getattr(flags, name)}" for name in ("seeds", "split", "bert_precision"))
    command = f"python -m benchmarks.suggest {flags.measure} {options}"
    if flags.json:
        write_json(
            flags.json, {"format": 1, "command": command, "machine": machine("spacy"), "runs": runs}, indent=None
        )
    if flags.plot and flags.measure == "rounds":
        write_bytes(flags.plot, plot(runs))
    print(json.dumps(runs, indent=2))


if __name__ == "__main__":
    main()
