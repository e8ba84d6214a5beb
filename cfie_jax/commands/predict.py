"""`cfie predict`."""

import argparse
import sys

from cfie_jax import hosts
from cfie_jax.commands.output import check_output
from cfie_jax.corpus.readers import read
from cfie_jax.corpus.records import json_lines, write_records
from cfie_jax.extractor import Extractor, load
from cfie_jax.model_folder import load_model


def run(flags: argparse.Namespace) -> None:
    check_output(flags.output, flags.input)
    model = load_model(flags.model)
    given = flags.text
    if flags.input is not None:
        labels = flags.labels or model.config.data.labels
        given = hosts.from_leader(lambda: read(flags.input, model.config.task, format=flags.format, labels=labels))
    records = Extractor(model, load(flags.entities) if flags.entities else None)(given, flags.rule)
    if flags.output:
        hosts.from_leader(lambda: write_records(flags.output, records))
    else:
        sys.stdout.buffer.writelines(json_lines(records))
        sys.stdout.flush()
