"""Compiles for an H100 or a TPU slice that is not there, and estimates what the programs would cost.

    tools/python tools/compile_for_device.py --topology v5e:16x16 --config maven:subset --config.train.batch_size=4096
    tools/python tools/compile_for_device.py --topology h100 -- predict --model runs/mine --input news.txt --output out

The first compiles a config's steps. The second runs the cfie command after `--` with programs that answer in zeros, so
give it a workdir or an output that you will throw away. It needs the topology h100.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from typing import Any

from cfie_jax.commands.flags import split_overrides
from cfie_jax.config.loading import resolve
from cfie_jax.support.files import write_json
from cfie_jax.support.messages import CfieError
from tools.estimates.targets import absent_devices, chip_of, compiler_folder


def of_config(topology: str, name: str, overrides: dict[str, str], only: Sequence[str]) -> dict[str, Any]:
    devices = absent_devices(topology)
    from tools.estimates.steps import step_costs  # It imports JAX.

    steps = step_costs(resolve(name, overrides), devices, chip_of(topology), only)
    print(f"{topology}, {len(devices)} chip(s). Compiled, not run. Figures are for one chip and the largest batch.")
    for title, step in steps.items():
        moved = (f"{own['count']} {kind} of {own['bytes'] / 1e6:.1f} MB" for kind, own in step["collectives"].items())
        print(f"\n{title}: {step['rows']} rows of {step['width']} tokens")
        print(f"  memory        {step['memory_bytes'] / 1e6:,.0f} MB, {step['memory_share']:.1%} of the chip")
        print(f"  matrix FLOPs  {step['matrix_flops'] / 1e9:,.2f} G")
        if "kernels" in step:
            print(f"  kernels       {step['kernels']:,}, which move {step['bytes'] / 1e6:,.0f} MB")
        print(f"  collectives   {', '.join(moved) or 'none'}")
        print(f"  step time     ESTIMATE: {step['estimated_seconds'] * 1e3:.2f} ms")
    return {"config": name, "chips": len(devices), "steps": steps}


def of_command(topology: str, command: Sequence[str]) -> dict[str, Any]:
    if topology != "h100":
        raise CfieError("A whole command is estimated only for the topology h100.")
    devices = absent_devices(topology)
    from cfie_jax.main import main as cfie
    from tools.estimates.dry_run import on_absent_devices, totals

    with on_absent_devices(devices) as programs:
        if status := cfie(command):
            sys.exit(status)
    seconds = totals(programs, time.process_time())
    print("program       calls  trace, s  compile, s  kernels      MB   GFLOP  ESTIMATE, ms  in products")
    for each in programs:
        print(
            f"{each['name']:12}{each['calls']:7}{each['trace_seconds']:10.1f}{each['compile_seconds']:12.1f}"
            f"{each['kernels']:9}{each['bytes'] / 1e6:8.0f}{each['flops'] / 1e9:8.1f}{each['seconds'] * 1e3:14.2f}"
            f"{each['product_seconds'] / each['seconds']:13.0%}"
            + "  and loops of unknown length"
            * bool(each.get("open_loops"))
        )
    summary = (
        "device {device:.2f} (ESTIMATE), tracing {tracing:.1f}, compiling {compiling:.1f}, other host work {host:.1f}"
    )
    print("Seconds:", summary.format(**seconds))
    return {"programs": programs, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--topology", metavar="T", help="such as h100, h100:8, v5e:2x2 or v5e:16x16")
    parser.add_argument("--config", metavar="FILE[:variant,...]")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="STEP", help="such as training, encoding or prediction"
    )
    parser.add_argument("--json", metavar="FILE", help="also write the figures")
    parser.add_argument("--install", action="store_true", help="only install the compiler, by default the TPUs'")
    given = sys.argv[1:]
    end = given.index("--") if "--" in given else len(given)
    try:
        words, overrides = split_overrides(given[:end])
        flags, command = parser.parse_args(words), given[end + 1 :]
        if flags.install:
            print(compiler_folder(flags.topology or "v5e"))
            return
        if not flags.topology or bool(flags.config) == bool(command):
            parser.error("give --topology, and either --config or a command after --")
        if command:
            found = of_command(flags.topology, command)
        else:
            found = of_config(flags.topology, flags.config, overrides, flags.only)
        if flags.json:
            write_json(flags.json, {"format": 1, "topology": flags.topology} | found)
    except (CfieError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
