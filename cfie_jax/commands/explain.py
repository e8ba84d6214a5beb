"""`cfie explain`."""

import argparse

from cfie_jax.commands.output import STDOUT, check_output, write_parts
from cfie_jax.inference.explaining import explain
from cfie_jax.inference.extractor import Extractor
from cfie_jax.reporting.explanations import explanations_page, print_explanations
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.model_sources import sources_of
from cfie_jax.support.messages import inform


def run(flags: argparse.Namespace) -> None:
    model, entities = load_model(flags.model), load_model(flags.entities) if flags.entities else None
    model.task.require_labels("explain")
    check_output(flags, sources_of(model, entities))
    found = explain(model, flags.text, flags.args, Extractor(entities) if entities else None)
    if flags.html not in STDOUT:
        print_explanations(found)
    if flags.html:
        write_parts(flags.html, [explanations_page(found)])
        inform(f"The page with the tree is {flags.html}")
