"""`cfie predict`."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from cfie_jax.applying import on_hosts
from cfie_jax.applying.job import Job, Predict
from cfie_jax.applying.parts import expanded, is_pattern, part_names, write_part
from cfie_jax.applying.rows import Columns, Files, Input, OneText
from cfie_jax.applying.writers import writer_for
from cfie_jax.commands.conversion import read_options
from cfie_jax.commands.output import STDOUT, check_output, write_parts
from cfie_jax.corpus.readers.opening import STDIN, copy_pipe, is_pipe
from cfie_jax.corpus.readers.source import ReadOptions
from cfie_jax.devices import hosts
from cfie_jax.evaluation.thresholds import check_threshold
from cfie_jax.inference.extractor import Extractor
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.model_sources import sources_of
from cfie_jax.support.files import input_path, is_stream
from cfie_jax.support.messages import CfieError, without_repeats
from cfie_jax.support.permissions import as_private_as
from cfie_jax.version import __version__


@without_repeats()
def run(flags: argparse.Namespace) -> None:
    check_threshold(flags.threshold)
    if flags.input is None and flags.text is None and sys.stdin.isatty():
        raise CfieError("Give --input PATH or --text T, or pipe the input in.")
    names, output = flags.input or ["-"], flags.output or "-"
    is_several, is_file = len(names) > 1 or is_pattern(names[0]), output not in STDOUT and not is_stream(output)
    if not is_file and writer_for(output).is_converted:
        raise CfieError(f"--output {output} is a pipe, and Parquet is written only to a file.")
    files = names if names == ["-"] else hosts.from_leader(partial(expanded, names))
    parts = hosts.from_leader(partial(part_names, files, output)) if is_several and is_file else {}
    models = [load_model(path) for path in (flags.model, flags.entities) if path]
    for name, target in (parts or dict.fromkeys(files, output)).items():
        own = argparse.Namespace(**vars(flags) | {"input": None if flags.text is not None else name, "output": target})
        check_output(own, sources_of(*models))

    extractor = Extractor(models[0], *map(Extractor, models[1:]))
    task = extractor.task
    if task == "parser" and writer_for(output).needs_columns:
        raise CfieError(f"--output {output} is a table, and a parser writes only JSON Lines. Name a .jsonl file.")
    options = read_options(flags, task, models[0].integer_labels if task == "re" else None)
    columns = Columns(flags.text_column, flags.id_column)
    settings = [__version__, flags.rule, flags.threshold, repr(options), asdict(columns), hosts.count()]
    predict = partial(extractor.in_parts, rule=flags.rule, threshold=flags.threshold)
    job = Job(
        predict, models[0].task, extractor.part_tokens(flags.rule), settings + is_file * [*map(_identity, models)]
    )

    def work(predict: Predict) -> None:
        here = replace(job, predict=predict)
        for name in files[hosts.number() :: hosts.count()] if parts else files:
            with _opened(name, flags.text, options, columns) as given:
                if parts:
                    write_part(here, given, parts[name])
                elif is_file:
                    here.to_file(given, output)
                else:
                    write_parts(output, here.to_stream(given, output, output in STDOUT))

    with as_private_as([name for name in files if name != "-"], flags.output):
        if hosts.count() == 1:
            work(predict)
        else:
            (on_hosts.each_by_itself if parts else on_hosts.led_by_one)(predict, work)


def _identity(model: Model) -> Sequence[object]:
    return model.weights_sha256(), model.rule, repr(model.rules), repr(model.calibrations), repr(model.config)


@contextlib.contextmanager
def _opened(name: str, text: str | None, options: ReadOptions, columns: Columns) -> Iterator[Input]:
    path = STDIN if name == "-" else input_path(name)
    if text is not None:
        yield OneText(text)
    elif not is_pipe(path):
        yield Files(path, options, columns)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            copy_pipe(path, copy := Path(scratch, "input"))
            yield Files(path, options, columns, copy)
