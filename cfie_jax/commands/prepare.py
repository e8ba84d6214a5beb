"""`cfie prepare`."""

import argparse
from dataclasses import replace

from cfie_jax.config.loading import refuse_idle_in_file, resolve
from cfie_jax.config.overrides import refuse_idle
from cfie_jax.corpus.records import layer_name, layers_of
from cfie_jax.corpus.splits.loading import load_splits
from cfie_jax.experiment.preparation import as_private_as_data, prepare, teacher_config
from cfie_jax.support.environment import cache_folder


def run(flags: argparse.Namespace) -> None:
    config = resolve(flags.config, flags.overrides)
    refuse_idle(flags.overrides, [config])
    refuse_idle_in_file(flags.config, [config])
    with as_private_as_data(config, cache_folder()):
        for fold in range(1, config.data.folds) if config.data.fold is None else ():
            prepare(load_splits(replace(config, data=replace(config.data, fold=fold))), config)
        if config.train.teacher == "best":
            prepare(load_splits(config), teacher_config(config))
        corpus = prepare(load_splits(config), config)
    for name, records in corpus.splits.items():
        counts = [f"{len(records)} records", f"{sum(len(record.tokens) for record in records)} tokens"]
        for layer in layers_of(config.task):
            labels = [each.label for record in records for each in getattr(record, layer)]
            counts += [f"{len(labels)} {layer_name(layer, config.task)}", f"{len(set(labels))} labels"]
        print(f"{name}: {', '.join(counts)}")
    print(f"cache: {cache_folder()}")
