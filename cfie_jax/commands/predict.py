"""`cfie predict`."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator

from cfie_jax.commands.conversion import read_options
from cfie_jax.commands.output import check_output, write_output, write_parts
from cfie_jax.corpus.readers import read_in_parts
from cfie_jax.corpus.records import Record
from cfie_jax.devices import hosts
from cfie_jax.evaluation.thresholds import check_threshold
from cfie_jax.inference.extractor import Extractor
from cfie_jax.inference.model_folder import load_model
from cfie_jax.reporting.spreadsheet import csv_lines
from cfie_jax.support.messages import CfieError, without_repeats


@without_repeats()
def run(flags: argparse.Namespace) -> None:
    check_threshold(flags.threshold)
    if flags.input is None and flags.text is None and sys.stdin.isatty():
        raise CfieError("Give --input PATH or --text T, or pipe the input in.")
    model, entities = load_model(flags.model), load_model(flags.entities) if flags.entities else None
    check_output(flags, model.sources() + (entities.sources() if entities else []))
    extractor = Extractor(model, Extractor(entities) if entities else None)
    task = model.config.task
    options = read_options(flags, task, model.integer_labels if task == "re" else None)

    def predictions() -> Iterator[Record]:
        parts = read_in_parts(flags.input or "-", options)
        if hosts.count() == 1:
            return extractor.pipe(itertools.chain.from_iterable(parts), flags.rule, flags.threshold)
        return _on_every_host(parts, lambda share: extractor(share, flags.rule, flags.threshold))

    records = predictions() if flags.text is None else extractor.pipe(flags.text, flags.rule, flags.threshold)
    output, records = flags.output if hosts.is_leader() else None, itertools.chain([next(records)], records)
    if output and output.lower().removesuffix(".gz").endswith(".csv"):
        write_parts(output, csv_lines(records, model.task))
    else:
        write_output(output, records)


def _on_every_host(parts: Iterator[list[Record]], predict: Callable[[list[Record]], list[Record]]) -> Iterator[Record]:
    """The leader reads each part, and every host predicts a share of it on its own devices."""
    while part := hosts.from_leader(lambda: next(parts, None)):
        start, end = (len(part) * index // hosts.count() for index in (hosts.index(), hosts.index() + 1))
        try:
            answer: list[Record] | str = predict(part[start:end])
        except CfieError as error:
            answer = str(error)
        for share in hosts.all_gather(answer):
            if isinstance(share, str):
                raise hosts.SharedError(share)
            yield from share
