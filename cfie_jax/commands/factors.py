"""`cfie factors`."""

import argparse

from cfie_jax.commands.conversion import read_options
from cfie_jax.commands.output import STDOUT, check_output, write_figures
from cfie_jax.corpus.readers import read_all
from cfie_jax.corpus.splits.loading import labelled_only
from cfie_jax.inference.factor_effects import factor_effects
from cfie_jax.inference.record_parser import RecordParser
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.model_sources import sources_of
from cfie_jax.support.messages import CfieError
from cfie_jax.syntax.annotate import annotate

FORMAT = 1


def run(flags: argparse.Namespace) -> None:
    model = load_model(flags.model)
    check_output(flags, sources_of(model))
    if model.config.task != "re":
        raise CfieError(f"factors needs a relation model, and {flags.model} is of the task {model.config.task}.")
    records = labelled_only(read_all(flags.input, read_options(flags, "re")), flags.input)
    needs = model.task.needs() | {"heads"}
    effects = factor_effects(model, annotate(records, model.config, flags.input, needs, parser=RecordParser.of(model)))
    if flags.output:
        write_figures(flags.output, {"format": FORMAT, "factors": effects})
    if flags.output in STDOUT:
        return
    print("The mean fall in the gold label's probability and logit, with each factor masked")
    for factor, own in effects.items():
        print(f"{factor:10}{own['probability']:8.3f}{own['logit']:8.2f}")
