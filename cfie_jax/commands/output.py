"""The `--output` and `--html` flags."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterable
from typing import Any

from cfie_jax.corpus.readers.folders import is_read_with
from cfie_jax.corpus.records import Record, json_lines
from cfie_jax.support.files import (
    PathLike,
    absolute,
    atomic_write,
    input_path,
    is_remote,
    is_stream,
    same_file,
    writing,
)
from cfie_jax.support.messages import CfieError
from cfie_jax.support.ownership import owner_of

STDOUT = ("-", "/dev/stdout")


def check_output(flags: argparse.Namespace, pretrained: Iterable[PathLike] = ()) -> None:
    """Refuses, before any work is done, an output that cannot be written or would destroy something.

    `pretrained` are the files and folders that the command's models read.
    """
    flag, output = ("--html", flags.html) if "html" in flags else ("--output", flags.output)
    if output is None or output in STDOUT or is_stream(output):
        return
    target, place = input_path(output), absolute(output)
    if target.is_dir() or output.endswith("/"):
        raise CfieError(f"{flag} {output} is a folder. Name a file.")
    source, *others = (getattr(flags, name, None) for name in ("input", "labels", "spacy_model", "terms"))
    reads_stdin = "input" in flags and source in (None, "-") and getattr(flags, "text", None) is None
    if _is_stdin(output) if reads_stdin else source and is_read_with(source, output):
        raise CfieError(f"{flag} {output} is the input, or a part of it, which would be lost. Name another file.")
    for each in filter(None, (*others, *pretrained)):
        named = any(same_file(input_path(f"{each}{end}"), target) for end in ("", ".gz"))
        if named or (target.exists() and absolute(each) in place.parents):
            raise CfieError(f"{flag} {output} is read by this command, and would be lost. Name another file.")
    if owner := owner_of(output):
        raise CfieError(f"{flag} {output} belongs to {owner}. Name another file.")
    if not is_remote(output):
        folder = next(each for each in place.parents if each.exists())
        if not folder.is_dir():
            raise CfieError(f"{flag} {output} cannot be written: {folder} is not a folder.")
        if locked := [each for each in (place, folder) if each.exists() and not os.access(each, os.W_OK)]:
            raise CfieError(f"{flag} {output} cannot be written: {locked[0]} is read-only. Name another file.")


def _is_stdin(output: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(absolute(output)))
    return False


def write_output(output: str | None, records: Iterable[Record]) -> None:
    """Records, as JSON Lines."""
    write_parts(output, json_lines(records, for_terminal=output is None or output in STDOUT))


def write_figures(output: str, figures: dict[str, Any]) -> None:
    write_parts(output, [json.dumps(figures, indent=2).encode() + b"\n"])


def write_parts(output: str | None, parts: Iterable[bytes]) -> None:
    """A file appears only once it is whole. Stdout gets each part as it comes."""
    if output is not None and output not in STDOUT:
        with atomic_write(output) as stream:
            stream.writelines(parts)
        return
    for part in parts:
        with writing("stdout"):
            sys.stdout.buffer.write(part)
            sys.stdout.flush()
