"""Start-up, growth with the corpus, and a long sentence: python -m benchmarks.scaling --json FILE

Every figure is of a process of its own. docs/performance.md quotes them.
"""

import argparse
import dataclasses
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.common.measuring import machine, peak_resident_mb, say, seconds
from cfie_jax.config.loading import resolve
from cfie_jax.corpus.records import COLUMNS, Record, from_tokens, write_records
from cfie_jax.corpus.splits.loading import Splits, load_splits
from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.devices.hardware import CPU
from cfie_jax.devices.mesh import make_mesh
from cfie_jax.effects import RULES
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.runner import Runner
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError

LONG = 1000


def start(config: str, workdir: Path, settings: dict[str, Any]) -> subprocess.Popen:
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    command = [sys.executable, "-m", "cfie_jax.main", "--config", config, "--workdir", str(workdir), *flags]
    return subprocess.Popen(command, stdout=sys.stderr)


def to_first_step(config: str, workdir: Path) -> float:
    """The seconds from the command to the first step's loss in the log."""
    started, run = time.perf_counter(), start(config, workdir, {"train.log_steps": 1})
    while not (workdir / "log.jsonl").exists():
        if run.poll() is not None:
            raise CfieError(f"The run of {config} failed.")
        time.sleep(0.02)
    elapsed = time.perf_counter() - started
    run.kill()
    run.wait()
    return round(elapsed, 1)


def whole_run(splits: Splits, copies: int, folder: Path) -> dict[str, float]:
    """One epoch on so many copies of every split, with the tuning of the rules, the scores and the report."""
    for name, records in splits.items():
        renamed = (dataclasses.replace(each, id=f"{each.id}-{copy}") for copy in range(copies) for each in records)
        write_records(folder / f"{name}.jsonl", renamed)
    settings = {"data.source": "", "data.dir": folder, "train.epochs": 1, "train.buckets": 3}
    started, run = time.perf_counter(), start("atis:authors", folder / "run", settings)
    _, status, usage = os.wait4(run.pid, 0)
    if status:
        raise CfieError(f"The run on {copies} copies failed.")
    return {"copies": copies, "seconds": round(time.perf_counter() - started), "mb": round(peak_resident_mb(usage))}


def one_long_sentence(records: list[Record]) -> Record:
    """Sentences end to end up to `LONG` tokens, with the later roots attached to the first."""
    columns: dict[str, list] = {name: [] for name in ("tokens", *COLUMNS)}
    root = None
    for record in records:
        offset, heads = len(columns["tokens"]), list(record.heads or ())
        if offset + len(heads) <= LONG:
            root = next(at for at, head in enumerate(heads) if head == at) if root is None else root
            linked = [root if head == at else offset + head for at, head in enumerate(heads)]
            for name, own in columns.items():
                own += linked if name == "heads" else getattr(record, name) or ["O"] * len(heads)
    return from_tokens("long", columns.pop("tokens"), **columns)  # type: ignore[arg-type]


def counterfactuals(run: Path, record: Record, general: bool) -> dict[str, float]:
    """The time includes compiling, and the memory is the whole process's."""
    keep_freed_memory()
    model, mesh = load_model(run), make_mesh()
    sentence = Predictor(model, mesh).encode([record])
    options = dataclasses.replace(CPU, general_step_up_to=sys.maxsize if general else 0)
    architecture = dataclasses.replace(model.architecture(), hardware=options)
    runner = Runner(architecture, model.config.mask, model.widths, 1, mesh)
    elapsed = seconds(lambda: list(runner.blocks(model.weights, sentence, RULES["cfie"].reads)))
    return {"tokens": len(record.tokens), "seconds": round(elapsed, 1), "mb": round(peak_resident_mb())}


def measure(folder: Path) -> dict[str, Any]:
    starts = [to_first_step("maven:subset", folder / f"start{number}") for number in range(4)]
    figures: dict[str, Any] = {"later_starts_seconds": starts[1:]}
    splits = load_splits(resolve("atis:authors"))
    figures["corpus"] = [whole_run(splits, copies, folder / f"copies{copies}") for copies in (1, 4, 10)]
    long = one_long_sentence(list(splits["train"]))
    for name, general in (("resumed", False), ("general", True)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures[f"long_{name}"] = pool.submit(counterfactuals, folder / "copies1/run", long, general).result()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE", help="where to write every figure")
    flags = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(Path(folder))
    except CfieError as error:
        parser.exit(2, f"error: {error}\n")
    say(str(figures))
    if flags.json:
        write_json(flags.json, {"format": 1, "command": "python -m benchmarks.scaling", "machine": machine()} | figures)


if __name__ == "__main__":
    main()
