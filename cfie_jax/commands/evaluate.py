"""`cfie evaluate`."""

import argparse
from dataclasses import replace

from cfie_jax.commands.conversion import read_options
from cfie_jax.commands.output import STDOUT, check_output, write_figures
from cfie_jax.corpus.readers import read_all
from cfie_jax.corpus.splits import labelled_only
from cfie_jax.devices import hosts
from cfie_jax.evaluation.thresholds import check_threshold
from cfie_jax.inference.extractor import Extractor
from cfie_jax.inference.model_folder import load_model
from cfie_jax.reporting.tables import print_scores
from cfie_jax.support.messages import CfieError


def run(flags: argparse.Namespace) -> None:
    check_threshold(flags.threshold)
    model = load_model(flags.model)
    check_output(flags, model.sources())
    if flags.pooled and model.config.task == "re":
        raise CfieError("--pooled is for taggers, not relations.")
    data = replace(model.config.data, tag_mode=flags.tag_mode or model.config.data.tag_mode)
    config = replace(model.config, data=data, score=replace(model.config.score, pooled=flags.pooled))
    options = read_options(flags, config.task, model.integer_labels, data.tag_mode)
    records = hosts.from_leader(lambda: read_all(flags.input, options))
    extractor = Extractor(replace(model, config=config))
    metrics = extractor.evaluate(labelled_only(records, flags.input), flags.rule, flags.threshold)
    if flags.output:
        hosts.from_leader(lambda: write_figures(flags.output, metrics))
    if flags.output in STDOUT:
        return
    print_scores(flags.input, metrics["test"], metrics)
