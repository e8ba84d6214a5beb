"""`cfie compare`."""

import argparse

from etils import epath

from cfie_jax.commands.cluster import process_id_and_count
from cfie_jax.config.loading import default_workdir, resolve
from cfie_jax.experiment.comparison import compare
from cfie_jax.experiment.preparation import as_private_as_data
from cfie_jax.reporting.comparison import markdown, plot, print_comparison
from cfie_jax.support.files import absolute, write_bytes, write_json
from cfie_jax.support.messages import CfieError, inform, some
from cfie_jax.support.ownership import COMPARISON_FILES


def run(flags: argparse.Namespace) -> None:
    workdir = absolute(flags.workdir or f"{default_workdir(flags.config, flags.overrides)}-compare")
    if flags.workers < 0:
        raise CfieError("--workers must be 0 or more.")
    if (taken := [name for name in COMPARISON_FILES if (workdir / name).exists()]) and not (
        workdir / "systems"
    ).exists():
        raise CfieError(f"{workdir} has {some(taken)} but none of a comparison's runs. Choose another --workdir.")
    with as_private_as_data(resolve(flags.config, flags.overrides, runnable=False), workdir):
        _compare(flags, workdir)


def _compare(flags: argparse.Namespace, workdir: epath.Path) -> None:
    comparison = compare(flags.config, flags.overrides, workdir, flags.workers, process_id_and_count(flags))
    if comparison is None:
        return
    write_json(workdir / "comparison.json", {"config": flags.config, "overrides": flags.overrides} | comparison)
    write_bytes(workdir / "comparison.md", markdown(comparison).encode())
    write_bytes(workdir / "comparison.svg", plot(comparison))
    print_comparison(comparison)
    inform(f"The table, its plot and the runs are in {workdir}")
