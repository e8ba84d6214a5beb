"""`cfie explain`."""

import argparse

from cfie_jax.commands.output import check_output
from cfie_jax.explaining import explain
from cfie_jax.extractor import load
from cfie_jax.files import write_bytes
from cfie_jax.messages import inform
from cfie_jax.model_folder import load_model
from cfie_jax.reporting.explanations import explanations_page, print_explanations


def run(flags: argparse.Namespace) -> None:
    check_output(flags.html, None, "--html")
    found = explain(load_model(flags.model), flags.text, flags.args, load(flags.entities) if flags.entities else None)
    print_explanations(found)
    if flags.html:
        write_bytes(flags.html, explanations_page(found))
        inform(f"The page with the tree is {flags.html}")
