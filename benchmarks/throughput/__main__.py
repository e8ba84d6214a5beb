"""Our speed beside that of our peers, on a CPU or a GPU. docs/performance.md gives the method and the figures.

python -m benchmarks.throughput --json FILE                           the main figures
python -m benchmarks.throughput --full --json FILE                    every model, through every interface
python -m benchmarks.throughput --prepare maven.zip                   for a host without spaCy or a network
python -m benchmarks.throughput --prepared maven.zip --json FILE      on that host, which skips the section text
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import torch

from benchmarks.common.measuring import machine, say
from benchmarks.throughput import bundle, on_cpu, on_gpu
from cfie_jax.devices.allocator import keep_freed_memory
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError

SECTIONS = ("steps", "text")


def _figures(flags: argparse.Namespace, scratch: Path) -> Iterator[dict[str, Any]]:
    """Yields the figures to add, after each part."""
    if flags.only != "text" and (torch.cuda.is_available() or flags.small):
        if not flags.prepared:
            bundle.write(scratch / "prepared.zip", bundle.usual_configs())
        yield from on_gpu.measure(flags.prepared or scratch / "prepared.zip", scratch / "unpacked", flags.small)
    elif flags.only != "text":
        yield from on_cpu.measure(bundle.models(flags.prepared, scratch / "unpacked"), flags.full, flags.rounds)
    if flags.only != "steps" and not flags.prepared:
        from benchmarks.throughput import text  # It needs spaCy and transformers.

        yield from ({"text": each} for each in text.measure(scratch, flags.full, flags.rounds))


def _print(figures: dict[str, Any]) -> None:
    for name, job in figures.get("jobs", {}).items():
        over = f"{job['over_pytorch']['median']:.2f} times PyTorch" if "over_pytorch" in job else job.get("error", "")
        print(f"{name:45}{job.get('tokens_per_second', 0):14,.0f} tokens/s   {over}")
    for each in figures.get("aims", ()):
        measured = "unmeasured" if each["met"] is None else f"{each['measured']:,.2f}"
        bound = f"at most {each['at_most']:,}" if "at_most" in each else f"at least {each['at_least']:,}"
        print(f"{each['aim']:55}{measured:>15}   {bound}{'  SHORT' * (each['met'] is False)}")
    for system, by_input in figures.get("text", {}).get("systems", {}).items():
        speeds = (f"{name} {own['words_per_second']:,.0f}" for name, own in by_input.items())
        print(f"{system:45}words/s: {', '.join(speeds)}")
    for name, own in figures.get("text", {}).get("ceilings", {}).items():
        print(f"The host's ceiling, {name}: {own['words_per_second']:,.0f} words/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", metavar="FILE", help="where to write every figure, after each part")
    parser.add_argument("--only", choices=SECTIONS, help="steps start from arrays, and text from raw text")
    parser.add_argument("--full", action="store_true", help="every model and interface, and torch.compile on a CPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prepare", type=Path, metavar="FILE", help="only write the file for another host")
    parser.add_argument("--prepared", type=Path, metavar="FILE", help="that file")
    parser.add_argument("--small", action="store_true", help="try the GPU's jobs on a CPU, in miniature")
    flags = parser.parse_args()
    keep_freed_memory()  # As the command line does. PyTorch gains from it too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Frameworks and processes share the GPU.
    if flags.only == "steps" or flags.prepared or flags.prepare:
        jax.config.update("jax_platforms", "cpu")  # This process leaves a GPU to those that it starts.
    chosen = [*["--full"] * flags.full, *["--small"] * flags.small, *(["--only", flags.only] if flags.only else [])]
    command = " ".join(["python -m benchmarks.throughput", *chosen, f"--rounds {flags.rounds}"])
    try:
        if flags.prepare:
            bundle.write(flags.prepare, bundle.usual_configs())
            return say(f"Wrote {flags.prepare}, of {flags.prepare.stat().st_size / 1e6:.1f} MB.")
        figures = {"format": 1, "command": command, "machine": machine("torch")}
        with tempfile.TemporaryDirectory() as scratch:
            for found in _figures(flags, Path(scratch)):
                figures |= found
                if flags.json:
                    write_json(flags.json, figures)
    except CfieError as error:
        parser.exit(2, f"error: {error}\n")
    _print(figures)


if __name__ == "__main__":
    main()
