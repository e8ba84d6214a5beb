"""`cfie evaluate`."""

import argparse
from dataclasses import replace
from typing import Any

from cfie_jax.commands.conversion import read_options
from cfie_jax.commands.output import STDOUT, check_output, write_figures
from cfie_jax.corpus.readers import read_all
from cfie_jax.corpus.splits.loading import labelled_only
from cfie_jax.devices import hosts
from cfie_jax.evaluation.thresholds import check_threshold
from cfie_jax.inference.extractor import Extractor
from cfie_jax.reporting.tables import print_scores
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.model_sources import sources_of
from cfie_jax.support.messages import CfieError


def run(flags: argparse.Namespace) -> None:
    check_threshold(flags.threshold)
    model, entities = load_model(flags.model), load_model(flags.entities) if flags.entities else None
    check_output(flags, sources_of(model, entities))
    if flags.pooled and model.config.task not in ("ner", "ed"):
        raise CfieError("--pooled is for taggers, not relations or trees.")
    if flags.task and not entities:
        raise CfieError("--task says how to score two models together, so it needs --entities.")
    end_to_end: Any = (flags.task or "joint") if entities else None
    data = replace(model.config.data, tag_mode=flags.tag_mode or model.config.data.tag_mode)
    config = replace(model.config, data=data, score=replace(model.config.score, pooled=flags.pooled))
    options = read_options(flags, end_to_end or config.task, model.integer_labels, data.tag_mode)
    records = hosts.from_leader(lambda: read_all(flags.input, options))
    extractor = Extractor(replace(model, config=config), Extractor(entities) if entities else None)
    metrics = extractor.evaluate(
        labelled_only(records, flags.input, config.task), flags.rule, flags.threshold, end_to_end
    )
    if flags.output:
        hosts.from_leader(lambda: write_figures(flags.output, metrics))
    if flags.output in STDOUT:
        return
    print_scores(flags.input, metrics["test"], metrics)
