"""`cfie augment`."""

import argparse

from cfie_jax.config.loading import default_workdir, refuse_idle_in_file, resolve, with_variants
from cfie_jax.config.overrides import refuse_idle
from cfie_jax.support.files import absolute
from cfie_jax.support.messages import inform, warn


def run(flags: argparse.Namespace) -> None:
    named, overrides = flags.config, flags.overrides
    config = resolve(named, overrides)
    if not config.coco.generators:
        config = resolve(config, {"coco.generators": "synco,semco"})
        named = with_variants(named, ["coco"])
    refuse_idle(overrides, [config])
    refuse_idle_in_file(flags.config, [config])
    if flags.model and not config.coco.needs_backbone:
        warn(
            f"--model is not used, since no model checks {', '.join(config.coco.generators)}. The variant coco has one."
        )
    workdir = absolute(flags.workdir or default_workdir(named, overrides))

    from cfie_jax.experiment.pipeline import augment
    from cfie_jax.experiment.run_folder import GENERATED_RECORDS, REVIEW_PAGE, RunFolder

    for name, steps in augment(config, RunFolder(workdir), flags.model)["steps"].items():
        print(f"{name}: " + ", ".join(f"{count:,} {step}" for step, count in steps.items()))
    inform(f"The records are in {workdir / GENERATED_RECORDS}. Review them in {REVIEW_PAGE} beside it.")
