"""From what the user named to its records: a file, a pipe, a zip file or a folder."""

import contextlib
import dataclasses
import itertools
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from cfie_jax.corpus.readers import archives, folders, format_table
from cfie_jax.corpus.readers.formats import brat
from cfie_jax.corpus.readers.signs import annotation_key
from cfie_jax.corpus.readers.source import ReadOptions, Report, Source
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.text import TextFile, existing
from cfie_jax.support.messages import CfieError, inform, silence

STDIN = Path("<stdin>")
_NO_PROSE = (".pdf", ".rtf", ".doc", ".docx", ".py", ".js", ".css", ".yaml", ".yml", ".toml", ".ini", ".cfg")
_LABEL_LIST = re.compile(
    r"((ner|entity)[-_]?)?(label|tag|class|type)(e?s|[-_]?(list|set|map|names|config))|\w+2id|id2\w+|dataset_infos?"
)
"""The names, without a suffix, of files that describe a corpus's labels."""


def is_pipe(path: Path) -> bool:
    return path == STDIN or (isinstance(path, Path) and (path.is_fifo() or path.is_char_device()))


def copy_pipe(path: Path, copy: Path) -> None:
    pipe = contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb")
    with pipe as stream, copy.open("wb") as file:
        shutil.copyfileobj(stream, file)


def records_at(path: Path, options: ReadOptions, report: Report, copy: Path | None = None) -> Iterator[Record]:
    """Yields the records of any input. A pipe is first copied to a temporary file, since readers go over it twice."""
    if copy:
        yield from _file(Source(TextFile(path, options.encoding, lambda: copy.open("rb")), options, report))
    elif is_pipe(path):
        with tempfile.TemporaryDirectory() as scratch:
            copy_pipe(path, Path(scratch, "input"))
            yield from records_at(path, options, report, Path(scratch, "input"))
    elif (files := folders.corpus_files(path)) and (path.is_dir() or options.format in (None, "brat")):
        yield from _corpus(path, _sources(path, files, options, report))
    elif path.is_dir():
        yield from _documents(path, _sources(path, folders.document_files(path), options, report))
    else:
        yield from _file(Source(TextFile(path, options.encoding), options, report))


def options_beside(path: Path, options: ReadOptions) -> ReadOptions:
    """Returns a corpus's options for a further file. It may come from another tool, as our own outputs do.

    So JSON in UTF-8 is read as that, and a file that is plainly of another format keeps it.
    """
    if not (options.format or options.encoding) or not (existing(path) or path).is_file():
        return options
    with silence(), contextlib.suppress(CfieError):
        detected = Source(TextFile(path), options)
        if detected.syntax and detected.file.encoding == "utf-8-sig":
            options = dataclasses.replace(options, encoding=None)
        source = Source(TextFile(path, options.encoding), options)
        if options.format in format_table.FORMATS and (name := format_table.recognised(source)):
            is_other = name == "records" or not format_table.FORMATS[options.format].recognises(source)
            options = dataclasses.replace(options, format=None) if is_other else options
    return options


def _sources(root: Path, files: Sequence[Path], options: ReadOptions, report: Report) -> list[Source]:
    sources = [Source(TextFile(file, options.encoding), options, report) for file in files]
    for source in sources if root.is_dir() else ():
        source.document = source.path.relative_to(root).with_name(source.document).as_posix()
    return sources


def _format(source: Source) -> str:
    return source.options.format or format_table.recognised(source) or format_table.fallback(source)


def _file(source: Source) -> Iterator[Record]:
    if source.magic.startswith(archives.ZIP_MAGIC):
        members = _without_label_lists(member for member in archives.members(source) if not member.is_empty)
        return archives.merged(source, map(_file, members))
    if source.is_empty:
        raise CfieError(f"{source.path} is empty.")
    name = _format(source)
    if name == "text" and not source.options.format and sum(bool(line.strip()) for line in source.head) > 1:
        inform(f"{source.path} is read as one text. For one text a line, give --format lines.")
    return format_table.read_as(name, source)


def _corpus(root: Path, sources: list[Source]) -> Iterator[Record]:
    """Yields the records of a format that comes as several files."""
    name = _format(sources[0])
    for source in sources:
        source.peers = sources
        yield from format_table.read_as(name, source)
    for text in sorted(root.rglob("[!.]*.txt")) if name == "brat" and root.is_dir() else ():
        if not any(existing(text.with_suffix(suffix)) for suffix in brat.SUFFIXES):
            sources[0].report.note("a .txt file without an .ann file was left out", text.stem)


def _documents(folder: Path, sources: list[Source]) -> Iterator[Record]:
    """Yields the records of a folder with a file for each document. Files with one suffix have one format."""
    alike, sources = defaultdict(list), list(_without_label_lists(sources))
    for source in sources:
        if source.is_empty:
            source.report.note("an empty file was left out", source.document)
        else:
            alike[source.name.suffix].append(source)
    if not alike:
        raise CfieError(f"{folder} is a folder without any documents.")
    names = {suffix: name for suffix, peers in alike.items() if (name := _annotated_format(peers))}
    options = sources[0].options
    may_be_texts = set(names.values()) <= {"table"} and options.predicting and options.format in (None, "text")
    if may_be_texts and (plain := [each for each in sources if not each.is_empty and _is_plain_text(each)]):
        yield from _plain_texts(folder, plain, [each for each in sources if each.is_empty])
        return
    if not names:
        commonest = max(alike, key=lambda suffix: len(alike[suffix]))
        names = {commonest: min(map(_format, alike[commonest]))}  # Any of them may be refused.
    for source in (source for source in sources if not source.is_empty):
        if source.name.suffix not in names:
            source.report.note("a file without known annotations was left out", source.path.name)
            continue
        source.peers = alike[source.name.suffix]
        for record in format_table.read_as(names[source.name.suffix], source):
            name = source.path.relative_to(folder).as_posix() if len(names) > 1 else source.document
            is_numbered = record.doc_id and source.path.name in record.doc_id
            document = f"{name}:{record.doc_id}" if is_numbered else record.doc_id or name
            yield dataclasses.replace(record, id=f"{name}:{record.id}", doc_id=document)


def _is_plain_text(source: Source) -> bool:
    with contextlib.suppress(CfieError):
        return source.name.suffix not in _NO_PROSE and _format(source) == "text"
    return False


def _plain_texts(folder: Path, plain: Sequence[Source], empty: Sequence[Source]) -> Iterator[Record]:
    """Yields each document with its path as its id. Any other file that is not hidden is reported."""
    told = {source.path for source in (*plain, *empty)}
    for file in (each for each in folders.visible_files(folder) if each not in told):
        plain[0].report.note("a file that is no plain-text document was left out", file.relative_to(folder).as_posix())
    for source in plain:
        name = source.path.relative_to(folder).as_posix()
        yield from (dataclasses.replace(each, id=name, doc_id=name) for each in format_table.read_as("text", source))


def _without_label_lists(sources: Iterable[Source]) -> Iterator[Source]:
    """Leaves out each file that is named as a list of labels, unless it holds annotations."""
    for source in sources:
        if _LABEL_LIST.fullmatch(source.name.stem) and not _annotated_format([source]):
            source.report.note("a list of labels was left out", source.path.name)
        else:
            yield source


def _is_telling(source: Source) -> bool:
    with contextlib.suppress(CfieError):
        return not source.syntax or any(map(annotation_key, source.sample))
    return False


def _annotated_format(peers: Sequence[Source]) -> str | None:
    """Returns the format of the first of these files that is recognised. A format that the user named overrules it.

    Objects with annotations come first, since an empty list fits many layouts.
    """
    for source in itertools.chain(filter(_is_telling, peers), peers):
        with contextlib.suppress(CfieError):
            if name := format_table.recognised(source):
                return source.options.format or name
    return None
