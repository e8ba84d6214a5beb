"""`cfie prepare`."""

import argparse

from cfie_jax.config_files import resolve
from cfie_jax.corpus.splits import load_splits
from cfie_jax.environment import cache_folder
from cfie_jax.preparation import prepare


def run(flags: argparse.Namespace) -> None:
    config = resolve(flags.config, flags.overrides)
    for name, records in prepare(load_splits(config), config).splits.items():
        labels = [span.label for record in records for span in record.spans]
        tokens = sum(len(record.tokens) for record in records)
        print(f"{name}: {len(records)} records, {tokens} tokens, {len(labels)} spans, {len(set(labels))} labels")
    print(f"cache: {cache_folder()}")
