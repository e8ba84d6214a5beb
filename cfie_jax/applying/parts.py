"""Several inputs, each of which becomes a part in one folder. A finished part is not made again."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence

from etils import epath

from cfie_jax.applying.job import Job
from cfie_jax.applying.rows import Input
from cfie_jax.applying.writers import suffix_of
from cfie_jax.corpus.text import existing
from cfie_jax.support.files import absolute, input_path, is_remote, write_bytes
from cfie_jax.support.messages import CfieError, inform, some


def is_pattern(name: str) -> bool:
    return bool(re.search(r"[*?\[]", name)) and (is_remote(name) or not existing(input_path(name)))


def expanded(names: Sequence[str]) -> list[str]:
    """Returns the files that the names and patterns stand for, each once."""
    files = []
    for name in names:
        if not (found := _matches(name) if is_pattern(name) else [name]):
            raise CfieError(f"No file matches {name}.")
        files += found
    return list({str(absolute(file)): file for file in files}.values())


def _matches(pattern: str) -> list[str]:
    if not is_remote(pattern):
        return sorted(filter(os.path.isfile, glob.glob(os.path.expanduser(pattern), recursive=True)))
    folder = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    return sorted(map(str, epath.Path(folder).glob(pattern.removeprefix(f"{folder}/"))))


def part_names(files: Sequence[str], output: str) -> dict[str, str]:
    """Returns each input's part, which has its name. The format is the folder's suffix, or Parquet for Parquet.

    A folder that holds anything else is refused, since its rows would be taken for this job's.
    """
    folder, places = absolute(output), [str(absolute(file)) for file in files]
    if folder.exists() and not folder.is_dir():
        raise CfieError(f"--output {output} is a file. Several inputs give a folder of parts: name one.")
    if inside := [file for file, place in zip(files, places, strict=True) if place.startswith(f"{folder}/")]:
        raise CfieError(f"--output {output} holds the input {inside[0]}. Name another folder.")
    suffix = suffix_of(output) or (".parquet" if all(file.endswith(".parquet") for file in files) else ".jsonl")
    places = ["/" + place.replace("://", "/").lstrip("/") for place in places]
    above = len(os.path.commonpath([os.path.dirname(place) for place in places]))
    whole = [place[above:].lstrip("/._").replace("/", "-") for place in places]
    stems = [os.path.splitext(name.removesuffix(".gz"))[0] for name in whole]
    names = [name + suffix for name in (stems if len(set(stems)) == len(stems) else whole)]
    if alike := [name for name, count in Counter(names).items() if count > 1]:
        raise CfieError(f"Two inputs would both become {alike[0]}. Rename one.")
    present = [each.name for each in folder.iterdir() if each != folder] if folder.exists() else []
    if others := sorted({name for name in present if not name.startswith((".", "_"))}.difference(names)):
        raise CfieError(f"--output {output} holds {some(others)}, which this job does not write. Name another folder.")
    return {file: str(folder / name) for file, name in zip(files, names, strict=True)}


def write_part(job: Job, given: Input, part: str) -> None:
    path, identity = epath.Path(part), (job.identity(given) or "").encode()
    mark = path.with_name(f".{path.name}.done")
    if identity and path.exists() and mark.exists() and mark.read_bytes() == identity:
        inform(f"{part} is finished already.")
        return
    mark.unlink(missing_ok=True)
    job.to_file(given, part)
    write_bytes(mark, identity)
