"""Which files are read when a folder is named, and which a format keeps beside its main file."""

import re
from collections.abc import Iterator
from pathlib import Path

from cfie_jax.corpus.readers.formats import brat, ontonotes
from cfie_jax.corpus.text import existing
from cfie_jax.support.files import PathLike, input_path, same_file

_NO_DOCUMENT = re.compile(r"(readme|licen[cs]e|changelog|thumbs\.db|desktop\.ini)\b", re.IGNORECASE)


def corpus_files(path: Path) -> list[Path]:
    """Returns the files of a format that comes as several: brat, ATIS, OntoNotes or DocBin. Others have none."""
    if (documents := brat.documents_at(path)) or not path.is_dir():
        return documents
    if existing(path / "seq.in"):
        return [path / "seq.in"]
    return ontonotes.files_in(path) or sorted(path.rglob("[!.]*.spacy"))


def visible_files(folder: Path) -> list[Path]:
    """Returns every file under a folder, without hidden ones and gzipped twins."""
    return sorted(
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
        and not (path.suffix == ".gz" and path.with_suffix("").exists())
    )


def document_files(folder: Path) -> list[Path]:
    """Returns those that may be documents."""
    return [path for path in visible_files(folder) if not _NO_DOCUMENT.match(path.name)]


def files_read(source: Path) -> list[Path]:
    """Returns the files that reading a corpus may open."""
    files = visible_files(source) if source.is_dir() else map(existing, _opened_for(source))
    return [file for file in files if file]


def is_read_with(source: PathLike, path: PathLike) -> bool:
    """Returns whether reading the corpus at `source` may open the file at `path`, under this name or another."""
    target = input_path(path)
    twins = (twin for file in _opened_for(input_path(source)) for twin in (file, type(file)(f"{file}.gz")))
    return any(same_file(twin, target) for twin in twins)


def _opened_for(source: Path) -> Iterator[Path]:
    if source.is_dir():
        unread = (".jsonl", ".json", ".html") if corpus_files(source) else ()
        yield source / "seq.out"
        yield from (path for path in source.rglob("*") if not path.name.removesuffix(".gz").endswith(unread))
        return
    yield source
    if source.name:
        yield source.with_name("seq.out")
        yield source.with_name(source.name.removesuffix(".gz") or source.name).with_suffix(".pointer")
        for document in brat.documents_at(source):
            yield from map(document.with_suffix, (*brat.SUFFIXES, ".txt", ".ANN", ".TXT"))
