"""`cfie export`."""

import argparse

from cfie_jax.storage.exporting import export
from cfie_jax.support.messages import inform


def run(flags: argparse.Namespace) -> None:
    size = export(flags.model, flags.output)
    inform(f"{flags.output} holds the model, its card and all that it needs offline: {size / 1e6:,.0f} MB.")
