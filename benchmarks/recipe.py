"""One of our recipes on one corpus: python -m benchmarks.recipe wnut17 --system best --json FILE

The runs are those of `cfie compare`, so an interrupted measurement carries on. The corpora are read from CFIE_DATA.
`anchor` is ordinary fine-tuning, on the same splits and with the same scorer. `fast` learns from the run of `best`.
docs/results.md quotes the figures.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

from benchmarks.common.comparing import compare
from benchmarks.common.measuring import machine
from cfie_jax import load, read
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.loading import resolve
from cfie_jax.config.schema import Config, TaskName
from cfie_jax.corpus.readers import read_stored
from cfie_jax.corpus.records import write_records
from cfie_jax.corpus.splits.loading import load_splits, sample
from cfie_jax.corpus.splits.seen_texts import DEV, TEST
from cfie_jax.evaluation.scores import Scorer, figure_in
from cfie_jax.experiment.held_out import scored_parts
from cfie_jax.experiment.warm_start.learnt_from import with_run
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.environment import data_root
from cfie_jax.support.files import write_bytes, write_json
from cfie_jax.syntax.annotate import annotate

FIGURES = ("few.macro_f1", "mean_recall", "macro_f1", "micro_f1", "calibration_error")
PLAIN = "plain: frozen rules.rule=plain"
POOL: dict[str, TaskName] = {
    "ud_ewt/*train*": "ner",
    "nyt24/casrel/*triples*": "re",
    "crossre/*": "re",
    "geneva/*": "ed",
    "maven/subset/train*": "ed",
}
"""The files whose texts stand in for a user's raw texts, and a task for which each can be read."""
POOL_SENTENCES = 12_000


@dataclass(frozen=True)
class Benchmark:
    config: str
    files: Mapping[str, str] = field(default_factory=dict)
    """Each split's file, within CFIE_DATA."""
    baselines: tuple[str, ...] = ()
    """Those of `frozen`."""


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
    "scierc-joint": _own("joint", "scierc", (), **_SCIERC),
    "scierc-relations": _own("re", "scierc", (PLAIN,), **_SCIERC),
    "geneva": _own("events", "geneva", (), train="train.json.gz", dev="val.json.gz", test="test.json.gz"),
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


def write_pool(benchmark: Benchmark, sentences: int, workdir: Path) -> Path:
    """Writes raw texts: for a cut corpus those of its whole training file, and otherwise a sample of other corpora."""
    if sentences:
        records = read(data_root() / benchmark.files["train"], resolve(benchmark.config).task)
    else:
        records = [
            each for name, task in POOL.items() for file in sorted(data_root().glob(name)) for each in read(file, task)
        ]
    texts = [each.text for each in sample([each for each in records if len(each.text.split()) > 4], POOL_SENTENCES)]
    random.Random(0).shuffle(texts)
    write_bytes(workdir / "pool.txt", "\n".join(texts).encode())
    return workdir / "pool.txt"


def figures_of(report: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: (value := figure_in(report, name)) and round(value, 4)
        for name in FIGURES
        if name in report or "." in name
    }


def summarise(run: Path) -> dict[str, Any]:
    """One run's chosen rule and its figures. On dev, also those of the model on the frozen encoder that came first."""
    metrics = json.loads((run / "metrics.json").read_bytes())
    rule = metrics["rule"]
    summary = {"rule": {"name": rule, **metrics["rules"][rule]}, "figures": figures_of(metrics["test"][rule])}
    summary |= {"dev": figures_of(metrics["dev"][rule])}
    if (run / "first").exists():
        first = json.loads((run / "first/metrics.json").read_bytes())
        summary["dev_when_frozen"] = figures_of(first["dev"][first["rule"]])
    return summary | {key: metrics[key] for key in ("encoder", "model_labelled", "distilled") if key in metrics}


def anchor_run(config: Config, seed: int, workdir: Path) -> dict[str, Any]:
    """Returns the figures of ordinary fine-tuning on dev and test. Its predictions are kept in the workdir."""
    from benchmarks.pytorch.anchor import FineTuned  # It needs PyTorch.

    splits = {
        name: annotate(records, config, name, frozenset(), scored=name != "train")
        for name, records in load_splits(config).items()
    }
    files = {name: workdir / f"anchor/seed{seed}/{name}.jsonl" for name in ("dev", "test")}
    if not all(file.exists() for file in files.values()):
        tagger = FineTuned(splits["train"], seed)
        for name, file in files.items():
            write_records(file, tagger(splits[name]))
    vocabulary, seen, figures = Vocabulary.build(splits["train"], config.model), with_run(None, splits, None), {}
    for name, file in files.items():
        both = splits[name], read_stored(file, config.task)
        gold, predicted = (scored_parts(each, repeat(TEST if name == "test" else DEV), seen, config) for each in both)
        report = Scorer(gold, vocabulary, config.score).summary(Scorer(predicted, vocabulary, config.score).gold)
        figures["figures" if name == "test" else name] = figures_of(report)
    return figures


def recipe_runs(
    benchmark: Benchmark, system: str, settings: Mapping[str, Any], seeds: int, workdir: Path
) -> dict[str, Any]:
    name, baselines = system.partition(":")[0], benchmark.baselines if system == "frozen" else ()
    rows = compare(benchmark.config, settings, [system], seeds, workdir)["systems"]
    if baselines:
        rows = compare(benchmark.config, settings, [system, *baselines], 1, workdir)["systems"]
    return {
        "runs": [summarise(workdir / f"systems/{name}/seed{seed}") for seed in range(seeds)],
        "baselines": {row["name"]: {key: row[key] for key in ("figures", "gain")} for row in rows[1:]},
    }


def student_speed(workdir: Path) -> dict[str, Any]:
    """Times the student from raw text, beside its teacher and the teacher's peers, on the test texts."""
    from benchmarks.throughput import peers, text  # They need PyTorch.

    student, teacher = (workdir / f"systems/{name}/seed0" for name in ("fast", "best"))
    model = load_model(teacher)
    texts = [each.text for each in read_stored(student / "predictions/test.jsonl", model.config.task)][:500]
    systems: dict[str, peers.Predict] = {"fast": load(student), "best": load(teacher)}
    with tempfile.TemporaryDirectory() as scratch:
        others = peers.of_spacy(model, Path(scratch)) | peers.with_encoder(model, Path(scratch))
        systems |= {name: others[name] for name in ("spaCy's NER", "ONNX Runtime, int8") if name in others}
        return {name: own["test"] for name, own in text.side_by_side(systems, {"test": texts}, 3, "fast").items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=BENCHMARKS)
    parser.add_argument(
        "--system",
        choices=("best", "frozen", "fast", "unlabelled", "anchor"),
        default="best",
        help="unlabelled is best with data.unlabelled",
    )
    parser.add_argument("--seeds", type=int, default=1, help="counted from 0; the baselines take seed 0")
    parser.add_argument("--sentences", type=int, default=0, help="train and tune on this many, for the generic configs")
    parser.add_argument("--bert_precision", default="bf16", help="bf16 is faster only on a CPU with such instructions")
    parser.add_argument("--speed", action="store_true", help="also time `fast` beside its peers, on a quiet machine")
    parser.add_argument("--workdir", type=Path, default=Path("runs/recipe"), help="gets a folder for each measurement")
    parser.add_argument("--json", metavar="FILE", help="where to write the figures")
    flags = parser.parse_args()
    benchmark = BENCHMARKS[flags.corpus]
    if flags.sentences and not benchmark.files:
        parser.error(f"{flags.corpus} has a config of its own, and cannot be cut")
    if flags.system == "anchor" and benchmark.config not in ("ner", "ed"):
        parser.error("the anchor is a tagger, for the corpora of the configs ner and ed")
    workdir = flags.workdir / f"{flags.corpus}-{flags.sentences or 'whole'}"
    settings = data_settings(benchmark, flags.sentences, workdir)
    options = " ".join(
        f"--{name} {getattr(flags, name)}" for name in ("system", "seeds", "sentences", "bert_precision")
    )
    figures: dict[str, Any] = {
        "format": 1,
        "command": f"python -m benchmarks.recipe {flags.corpus} {options}" + " --speed" * flags.speed,
    }
    if flags.system == "anchor":
        config = resolve(benchmark.config, {key: str(path) for key, path in settings.items()})
        runs = [anchor_run(config, seed, workdir) for seed in range(flags.seeds)]
        figures |= {"machine": machine("torch", "transformers"), "runs": runs}
    else:
        if flags.system in ("fast", "unlabelled"):
            settings["data.unlabelled"] = write_pool(benchmark, flags.sentences, workdir)
        if flags.system == "fast":
            settings["train.teacher"] = workdir / "systems/best/seed0"
        else:
            settings["model.bert_precision"] = flags.bert_precision
        if flags.system in ("best", "unlabelled"):
            settings["train.tune_encoder"] = "always"  # By default a slow CPU leaves the encoder frozen.
        system = "unlabelled: best" if flags.system == "unlabelled" else flags.system
        try:
            figures |= {"machine": machine("spacy")} | recipe_runs(benchmark, system, settings, flags.seeds, workdir)
        except subprocess.CalledProcessError as error:
            parser.exit(error.returncode)
        figures |= {"speed": student_speed(workdir)} if flags.speed else {}
    if flags.json:
        write_json(flags.json, figures, indent=None)
    print(json.dumps(figures["runs"], indent=2))


if __name__ == "__main__":
    main()
