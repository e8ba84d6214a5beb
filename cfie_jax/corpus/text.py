"""Opening a corpus file: gzip, encodings, lines and JSON."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cfie_jax.messages import CfieError, warn

GZIP_MAGIC = b"\x1f\x8b"


def existing(path: Path) -> Path | None:
    """`path` if it exists, or else its gzipped twin."""
    return next((each for each in (path, Path(f"{path}.gz")) if each.exists()), None)


def read_text(path: Path) -> str:
    """A file's text, with its line ends as they are. A BOM decides; else UTF-8; else Windows-1252."""
    try:
        content = (existing(path) or path).read_bytes()
        if content.startswith(GZIP_MAGIC):
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise CfieError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not utf16 and b"\0" in content:
        raise CfieError(f"{path} holds NUL bytes, so it is not text in a known encoding. Save it as UTF-8.")
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
    try:
        if not utf16:
            text = content.decode("cp1252")
            warn(f"{path}, line {line}: not UTF-8, so the file was read as Windows-1252.")
            return text
    except UnicodeDecodeError:
        pass
    raise CfieError(f"{path}, line {line}: the encoding is damaged or unknown. Save the file as UTF-8.")


def split_lines(text: str) -> list[str]:
    """Lines, ended by LF, CRLF or CR alone: unlike `str.splitlines`, never by a character of a word."""
    return re.split("\r\n|\n|\r", text)


def read_lines(path: Path) -> list[str]:
    return split_lines(read_text(path))


def json_objects(text: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The objects of a JSON array or of JSON Lines, each with its place: "line 3" or "record 17"."""
    decoder, space = json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    position, counted, line = 0, 0, 1
    while (position := space.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            if text[position] == "[":
                line = getattr(error, "lineno", line)
            reason = getattr(error, "msg", "nested too deeply or too large")
            raise CfieError(f"{path}, line {line}: not valid JSON ({reason}). Is it cut short?") from error
        for index, item in enumerate(value if isinstance(value, list) else [value], 1):
            name = item.get("id", index) if isinstance(item, dict) else index
            place = f"record {name}" if isinstance(value, list) else f"line {line}"
            if not isinstance(item, dict):
                raise CfieError(f"{path}, {place}: expected a JSON object, found {type(item).__name__}.")
            yield place, item
