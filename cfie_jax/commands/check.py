"""`cfie check`."""

import argparse
import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cfie_jax.commands.conversion import tokenised
from cfie_jax.commands.dry_run import dry_run
from cfie_jax.config.loading import resolve
from cfie_jax.config.overrides import refuse_idle
from cfie_jax.config.schema import Config
from cfie_jax.corpus.readers import ReadOptions, read_all
from cfie_jax.corpus.readers.opening import STDIN, copy_pipe, is_pipe
from cfie_jax.corpus.splits.files import splits_in
from cfie_jax.corpus.survey import survey
from cfie_jax.reporting.survey import print_survey
from cfie_jax.support.files import PathLike, input_path
from cfie_jax.support.messages import CfieError, collect_warnings, without_repeats

_FILE_KEYS = ("data.source", "data.dir", "data.train", "data.dev", "data.test")


@without_repeats()
def run(flags: argparse.Namespace) -> None:
    """Reports first, so that a corpus that training would refuse has its report too."""
    if others := [key for key in flags.overrides if key in _FILE_KEYS or not key.startswith("data.")]:
        raise CfieError(f"check takes its files from --input, and only other data.* settings, not {others[0]}.")
    config = resolve(flags.task, {"data.spacy_model": flags.spacy_model} | flags.overrides)
    with tempfile.TemporaryDirectory() as scratch:
        given = [_readable_twice(path, Path(scratch, str(at))) for at, path in enumerate(flags.input)]
        found = splits_in(input_path(given[0])) if len(given) == 1 else {}
        labelled = _report(found or {name: [path] for name, path in _named(given).items()}, config)
        config = resolve(config, {"data.dir": given[0]} if found else _as_settings(_named(given), labelled))
        refuse_idle(flags.overrides, [config])
        try:
            dry_run(config)
        except CfieError as error:
            raise CfieError(f"Training would refuse this. {error}") from error


def _report(files: Mapping[str, Sequence[PathLike]], config: Config) -> set[str]:
    """Prints the survey of the splits, and returns the names of those that have labels."""
    options = dataclasses.replace(ReadOptions.of(config.task, config.data), lists_faults=True)
    with collect_warnings() as repairs:
        splits = {
            name: [
                record
                for path in paths
                for record in tokenised(read_all(path, options), config.task, config.data.spacy_model, str(path))
            ]
            for name, paths in files.items()
        }
    print_survey(survey(splits, config.task), repairs)
    return {name for name, records in splits.items() if any(record.labelled for record in records)}


def _readable_twice(path: str, folder: Path) -> str:
    """Returns the path, or for a pipe, that of its copy in the folder."""
    source = STDIN if path == "-" else Path(path)
    if not is_pipe(source):
        return path
    folder.mkdir()
    copy_pipe(source, copy := folder / source.name.strip("<>"))
    return str(copy)


def _named(paths: Sequence[str]) -> dict[str, str]:
    names = [Path(path).name or path for path in paths]
    return dict(zip(names if len(set(names)) == len(names) else paths, paths, strict=True))


def _as_settings(paths: Mapping[str, str], labelled: set[str]) -> dict[str, str]:
    """The files are train, dev and test in that order. The last of two is test if it is called so or has no labels."""
    names = list(paths)
    skips_dev = len(names) == 2 and ("test" in names[1].lower() or names[1] not in labelled)
    keys = ("data.train", "data.test") if skips_dev else ("data.train", "data.dev", "data.test")
    return dict(zip(keys, paths.values(), strict=False))
