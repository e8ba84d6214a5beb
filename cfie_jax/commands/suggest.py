"""`cfie suggest`."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from cfie_jax.commands.conversion import read_options
from cfie_jax.commands.output import STDOUT, check_output, write_output, write_parts
from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.readers import ReadOptions, read_in_parts
from cfie_jax.inference.extractor import Extractor
from cfie_jax.reporting.terminal import console, table
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.model_sources import sources_of
from cfie_jax.suggesting.suggestions import Mode, Suggester
from cfie_jax.suggesting.terms import TermFinder, read_terms
from cfie_jax.suggesting.training_texts import TrainingTexts
from cfie_jax.suggesting.writing import Suggestion, as_record, doccano_file, label_studio_file
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import file_digest, input_path, is_stream, write_to_cache
from cfie_jax.support.messages import CfieError, printable, without_repeats

SHOWN = 10


def run(flags: argparse.Namespace) -> None:
    if flags.count < 1:
        raise CfieError(f"--count is {flags.count}. Ask for at least one text.")
    to_file = flags.output not in (None, *STDOUT) and not is_stream(flags.output)
    suggester, options = _from_terms(flags) if flags.terms else _from_model(flags)
    if to_file and _may_hold_work(flags.output):
        raise CfieError(
            f"--output {flags.output} is not as suggest wrote it, so it may hold annotations. Name another file, "
            "or delete this one."
        )
    mode: Mode = "pool" if flags.terms else flags.mode
    if mode == "pool":
        options = dataclasses.replace(options, empty_texts="unlabelled")
    with without_repeats():
        suggestions = suggester(read_in_parts(flags.input, options), flags.count, mode)

    if flags.to == "records":
        write_output(flags.output, map(as_record, suggestions))
    elif flags.to == "label_studio":
        write_parts(flags.output, label_studio_file(suggestions))
    else:
        write_parts(flags.output, doccano_file(suggestions, suggester.labels, options.task))
    if to_file:
        write_to_cache(_mark_of(flags.output), lambda _: None)
    if suggestions and flags.output not in (None, *STDOUT):
        _print_first(suggestions, flags.output)


def _from_model(flags: argparse.Namespace) -> tuple[Suggester, ReadOptions]:
    if flags.spacy_model:
        raise CfieError("--spacy_model goes with --terms. A model has its own.")
    model, entities = load_model(flags.model), load_model(flags.entities) if flags.entities else None
    model.task.require_labels("suggest")
    check_output(flags, sources_of(model, entities))
    task, pairing = model.config.task, model.vocabulary.pairing
    if flags.to != "records" and pairing and pairing.arity != 2:
        raise CfieError(f"{flags.to} cannot show this model's relations of {pairing.arity} spans. Give --to records.")
    extractor = Extractor(model, Extractor(entities) if entities else None)
    options = read_options(flags, task, model.integer_labels, model.config.data.tag_mode)
    return Suggester(extractor, model.task, TrainingTexts.of(flags.model, task)), options


def _from_terms(flags: argparse.Namespace) -> tuple[Suggester, ReadOptions]:
    if flags.entities or flags.mode == "errors":
        raise CfieError("--entities and --mode errors need a --model. --terms only chooses texts to annotate.")
    check_output(flags)
    finder = TermFinder(read_terms(flags.terms), flags.spacy_model or DataConfig.spacy_model)
    return Suggester(finder, finder.task, TrainingTexts(())), read_options(flags, "ner")


def _may_hold_work(output: str) -> bool:
    """Returns whether there is a file that is neither empty nor unchanged since `suggest` wrote it."""
    if not input_path(output).exists():
        return False
    with input_path(output).open("rb") as file:
        return bool(file.read(1)) and not _mark_of(output).exists()


def _mark_of(output: str) -> Path:
    """Returns the cache entry that marks a file's content as our own."""
    return cache_folder() / "suggested" / file_digest(output)


def _print_first(suggestions: Sequence[Suggestion], output: str) -> None:
    grid = table(f"The first of the {len(suggestions):,} in {output}", "id")
    grid.add_column("reason", overflow="fold")
    for each in suggestions[:SHOWN]:
        grid.add_row(printable(each.given.id), printable(str(each.doubts[0]) if each.doubts else each.reason))
    console().print(grid)
