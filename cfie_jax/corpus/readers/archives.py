"""Zip files, as doccano exports them: `all.jsonl`, or a file for each annotator."""

import functools
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from cfie_jax.corpus import limits
from cfie_jax.corpus.readers.source import Source
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.text import TextFile
from cfie_jax.support.messages import CfieError

ZIP_MAGIC = b"PK\x03\x04"


def members(source: Source) -> Iterator[Source]:
    """Yields the JSON files in a zip file. Nothing is written to disk."""
    path = source.path
    try:
        with zipfile.ZipFile(io.BytesIO(source.file.content())) as archive:
            if "[Content_Types].xml" in archive.namelist():
                raise CfieError(f"{path} is an Office file. Save the sheet as CSV.")
            named = {PurePosixPath(each.filename): each for each in archive.infolist()}
            found = [each for name, each in named.items() if name.suffix in (".jsonl", ".json") and name.name[0] != "."]
            if not found:
                raise CfieError(f"{path} holds no JSON file. Unpack it, and name a file or folder of it.")
            if sum(each.file_size for each in found) > limits.MAX_FILE:
                raise limits.too_large(path)
            for each in found:
                opener = functools.partial(io.BytesIO, archive.read(each))
                file = TextFile(type(path)(f"{path}/{each.filename}"), source.options.encoding, opener)
                yield Source(file, source.options, source.report)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError) as error:
        raise CfieError(f"{path} cannot be unpacked ({error}). Export it again.") from error


def merged(source: Source, files: Iterable[Iterable[Record]]) -> Iterator[Record]:
    """Yields each text once. Every annotator's file has all texts, and the version with the most labels is kept."""
    filled = [records for records in map(list, files) if records]
    if len(filled) == 1:
        yield from filled[0]
        return
    texts: dict[tuple[str, str], list[Record]] = {}
    for record in (record for records in filled for record in records):
        texts.setdefault((record.id, record.text), []).append(record)
    for (name, _), versions in texts.items():
        if sum(bool(version.spans) for version in versions) > 1:
            source.note("of several annotators' versions, the one with the most labels was taken", f"record {name}")
        yield max(versions, key=lambda version: len(version.spans) + len(version.relations))
