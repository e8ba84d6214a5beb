"""Our speed beside PyTorch's: python -m benchmarks.throughput --json FILE

The models have the papers' sizes. The tagger's batches come from the MAVEN subset, the relation models' from
NYT24's, and the span model's from SciERC. --full times the papers' models at two batch sizes. docs/performance.md gives
the method and the figures.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import full, prepared, relations, span_model
from benchmarks.flops import forward_flops, large_product
from benchmarks.measuring import (
    compilations,
    held_bytes,
    in_rounds,
    machine,
    peak_resident_mb,
    say,
    seconds,
    spread,
    time_ratios,
)
from benchmarks.padding import padding_share, slot_counts
from benchmarks.prepared import Prepared
from benchmarks.pytorch_tagger import Tuning
from benchmarks.workload import Workload, check_differences, fastest, largest_difference, set_up_process
from cfie_jax.causal.runner import Runner
from cfie_jax.devices.programs import Program
from cfie_jax.effects import RULES
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError

CONFIGS = {
    "tagger": ("maven", {"data.source": "maven/subset"}),
    "cgcn": ("nyt24:subset,cgcn", {}),
    "cfie": ("nyt24:subset,cfie", {}),
    "aggcn": ("nyt24:subset,aggcn", {}),
    "bert": ("maven:subset,bert", {}),
    "joint": ("joint:light", {"data.source": "scierc"}),
    "entities": ("ner:light", {"data.source": "scierc"}),
}
RATIOS = {
    "counterfactual_over_plain": ("counterfactual", "plain"),
    "general_over_plain": ("general", "plain"),
    "train_over_pytorch_tuned": ("pytorch_train", "train"),
    "plain_over_pytorch_tuned": ("pytorch_plain", "plain"),
    "counterfactual_over_pytorch_tuned": ("pytorch_counterfactual", "counterfactual"),
    "general_over_pytorch_tuned": ("pytorch_counterfactual", "general"),
}
"""The first job's time over the second's: a cost against our plain pass, and a speed-up against PyTorch."""


def tune_pytorch(work: Workload) -> dict[str, Tuning]:
    forms = [Tuning(*choices) for choices in itertools.product((False, True), repeat=2)]
    plain = fastest("plain pass", partial(work.pytorch_inference, rule="plain", stride=3), forms)
    chunked = [Tuning(packed, plain.char_lookup, copies) for packed in (False, True) for copies in (64, 256, 1024)]
    return {
        "train": fastest("training", partial(work.pytorch_training, steps=min(8, work.steps)), forms),
        "plain": plain,
        "counterfactual": fastest("counterfactuals", partial(work.pytorch_inference, rule="cfie", stride=8), chunked),
    }


def step_memory(work: Workload, runners: dict[str, tuple[Runner, str]]) -> dict[str, float]:
    """The most megabytes that any bucket's compiled step holds: arguments, outputs and scratch space."""

    def megabytes(step: Program, arguments: tuple) -> float:
        return held_bytes(step.start(*arguments).result()) / 1e6

    trainer = work.trainer
    found = {"train": megabytes(trainer.update, trainer.abstract_arguments(work.schedule.widest_step(work.steps)))}
    for name, (runner, rule) in runners.items():
        loaded = runner.load(work.sample)
        found[name] = megabytes(runner.step(RULES[rule].reads), runner.abstract_arguments(loaded.feed, loaded.plan[-1]))
    return found


def measure(tagger: Prepared, steps: int, stride: int, rounds: int) -> dict[str, Any]:
    work, config = Workload(tagger, steps, stride), tagger.config
    runners = {
        "plain": (work.runner(), "plain"),
        "counterfactual": (work.runner(), "cfie"),
        "general": (work.runner(general=True), "cfie"),
    }
    ours: dict[str, Callable[[], Any]] = {"train": work.our_training}
    ours |= {name: partial(work.our_inference, *each) for name, each in runners.items()}
    tunings = tune_pytorch(work)
    theirs: dict[str, Callable[[], Any]] = {
        "pytorch_train": work.pytorch_training(tunings["train"]),
        "pytorch_plain": work.pytorch_inference(tunings["plain"], "plain"),
        "pytorch_counterfactual": work.pytorch_inference(tunings["counterfactual"], "cfie"),
    }

    say("Compiling, and checking that the logits are equal")
    compiled, differences = {}, {}
    expected = theirs["pytorch_counterfactual"]()
    for name, job in ours.items():
        with compilations() as durations:
            outputs = job()
        compiled[name] = {"programs": len(durations), "seconds": sum(durations)}
        if outputs is not None:
            differences[name] = largest_difference(outputs, expected)
    differences["pytorch_plain"] = largest_difference(theirs["pytorch_plain"](), expected)
    check_differences(differences)
    del expected, outputs
    product, product_flops = large_product()
    seconds(product)
    seconds(theirs["pytorch_train"])

    say(f"Timing {rounds} rounds")
    every = ours | theirs | {"product": product}
    order = ("product", "train", "pytorch_train", "pytorch_plain", "plain", "counterfactual")
    times = in_rounds({name: every[name] for name in (*order, "pytorch_counterfactual", "general")}, rounds)

    schedule = work.schedule
    batches = [schedule.batch(step)[0] for step in range(steps)]
    tokens = {"train": sum(int(batch.lengths.sum()) for batch in batches), "inference": int(work.sample.lengths.sum())}
    flops = 3 * sum(forward_flops(work.architecture.shapes(), batch) for batch in batches)
    peak = product_flops / min(times.pop("product"))
    ratios = time_ratios(times, RATIOS)
    ratios["train_share_of_peak"] = spread([flops / each / peak for each in times["train"]])
    sample_slots = sum(len(rows) * shape.width for rows, shape in work.runner().plan(work.sample))
    return {name: each["median"] for name, each in ratios.items()} | {
        "spread": ratios,
        "real_tokens_per_second": {
            name: spread([tokens["train" if "train" in name else "inference"] / each for each in own])
            for name, own in times.items()
        },
        "padding_share": {
            "train_epoch": padding_share(slot_counts(schedule)),
            "inference": 1 - tokens["inference"] / sample_slots,
        },
        "compilation": compiled,
        "peak_memory_mb": step_memory(work, runners) | {"whole_process": peak_resident_mb()},
        "largest_logit_difference": differences,
        "peak_gflops": peak / 1e9,
        "pytorch_tuning": {name: dataclasses.asdict(tuning) for name, tuning in tunings.items()},
        "workload": {"data": config.data.source, "seed": config.seed, "rounds": rounds, "real_tokens": tokens},
    }


def _from_corpus(name: str) -> Prepared:
    from cfie_jax.config.loading import resolve  # A host that is given --prepared may lack ml-collections.

    return Prepared.of(resolve(*CONFIGS[name]))


def _figures(flags: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The figures to add, after each part."""
    model: Callable[[str], Prepared] = prepared.load(flags.prepared).__getitem__ if flags.prepared else _from_corpus
    if flags.full:
        rows = full.rows(model, flags.models or full.usual_models(), flags.rounds, not flags.no_compile, flags.together)
        yield from ({"full": done} for done in itertools.accumulate([row] for row in rows))
        return
    if flags.only in (None, "tagger"):
        yield measure(model("tagger"), steps=32, stride=4, rounds=flags.rounds)
    if flags.only in (None, "spans"):
        yield {"spans": span_model.measure(model("joint"), model("entities"), steps=16, rounds=flags.rounds)}
    if flags.only in (None, "relations"):
        yield {"relations": relations.measure(model("cgcn"), model("cfie"), steps=12, stride=2, rounds=flags.rounds)}


def _command(flags: argparse.Namespace) -> str:
    words = ["python -m benchmarks.throughput", *([f"--only {flags.only}"] if flags.only else [])]
    words += [f"--{name}" for name in ("full", "together", "no_compile") if getattr(flags, name)]
    return " ".join([*words, f"--rounds {flags.rounds}", *(["--models", *flags.models] if flags.models else [])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE", help="where to write every figure")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=("tagger", "spans", "relations"), help="run one part")
    parser.add_argument("--full", action="store_true", help="training and inference of every model, at two batch sizes")
    parser.add_argument(
        "--models", nargs="+", choices=full.MODELS, help="those of --full; on a CPU, bf16 must be named"
    )
    parser.add_argument("--no_compile", action="store_true", help="in --full, do not try torch.compile")
    parser.add_argument("--together", action="store_true", help="in --full, compile all rows at once, a process each")
    parser.add_argument("--prepare", type=Path, metavar="FILE", help="only write the encoded sentences")
    parser.add_argument("--prepared", type=Path, metavar="FILE", help="take them from there: no spaCy, no network")
    flags = parser.parse_args()
    set_up_process()
    figures: dict[str, Any] = {"machine": machine("torch") | {"torch_threads": torch.get_num_threads()}}
    try:
        if flags.prepare:
            prepared.save({name: _from_corpus(name) for name in CONFIGS}, flags.prepare)
            return
        for found in _figures(flags):
            figures |= found
            if flags.json:
                write_json(flags.json, {"format": 1, "command": _command(flags)} | figures)
    except CfieError as error:
        parser.exit(2, f"error: {error}\n")
    if flags.full:
        print(full.markdown(figures["full"]))
    for part in (figures, figures.get("spans", {}), figures.get("relations", {})):
        for name, each in part.get("spread", {}).items():
            print(f"{name:40}{each['median']:10.2f}   ({each['least']:.2f} to {each['most']:.2f})")
        for name, each in part.get("real_tokens_per_second", {}).items():
            print(f"{name:40}{each['median']:10.0f}   real tokens/s")


if __name__ == "__main__":
    main()
