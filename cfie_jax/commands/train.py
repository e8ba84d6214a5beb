"""`cfie train`."""

import argparse

from cfie_jax.config.loading import default_workdir, refuse_idle_in_file, resolve
from cfie_jax.config.overrides import refuse_idle
from cfie_jax.support.files import absolute
from cfie_jax.support.messages import inform


def run(flags: argparse.Namespace) -> None:
    config = resolve(flags.config, flags.overrides)
    refuse_idle(flags.overrides, [config])
    refuse_idle_in_file(flags.config, [config])
    workdir = flags.workdir or default_workdir(flags.config, flags.overrides)

    # JAX takes seconds to import, and a mistake in the config need not wait for it.
    from cfie_jax.devices import hosts, timings
    from cfie_jax.experiment.pipeline import train
    from cfie_jax.reporting.tables import print_scores

    metrics = train(config, workdir)
    split = "test" if config.score.test and "test" in metrics else "dev"
    title = f"{split}, a SAMPLE of at most {config.score.sample} records" if config.score.sample else split
    shown = {rule: scores for rule, scores in metrics[split].items() if rule in ("plain", metrics["rule"])}
    print_scores(title + (f", the mean of {len(metrics['folds'])} folds" if "folds" in metrics else ""), shown, metrics)
    report = f". Open {workdir}/{'fold0/' * ('folds' in metrics)}report.html"
    inform(f"The run is in {workdir}{report * (config.task != 'parser')}")
    if hosts.is_leader():
        inform(timings.summary(absolute(workdir)))
