"""The objects in a file, one at a time: from JSON, JSON Lines, lines of Python literals, or Parquet."""

import ast
import contextlib
import gzip
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from cfie_jax.corpus import limits, text
from cfie_jax.corpus.readers.tags import is_tag
from cfie_jax.corpus.text import TextFile
from cfie_jax.support.messages import CfieError

PARQUET_MAGIC, PARQUET_ROWS = b"PAR1", 1000
TEXT_KEYS = (
    "text", "data", "sentence", "content", "document", "body", "raw_text", "full_text", "source_text", "originalText",
)  # fmt: skip
TOKEN_KEYS = ("tokens", "words", "tokenized_text", "token", "sentence", "text")
_WRAPPER_KEYS = ("annotations", "data", "examples", "records", "items", "documents", "paragraphs", "sentences")

_GAP = re.compile(r"[\s\ufeff,]*")
_ARRAY_OF_RECORDS = re.compile(r'\[\s*(?![\s"])')
_DECODER = json.JSONDecoder()

Values = Iterator[tuple[int | None, Any]]
"""Each value of a file, with its line unless it stands in an array. One that cannot be parsed is a CfieError."""


def unwrapped(value: Any, document: Any = None) -> list[Any]:
    """Returns the records in a value: those of an object that only wraps them, and as objects, those that are lists."""
    match value:
        case None:
            return []
        case [str(words), dict(labels)]:  # spaCy's tutorials
            value = {"text": words} | labels
        case [str(words), list(spans)]:
            value = {"text": words, "entities": spans}
        case [dict(first), *_] if list in map(type, first.values()) and "ner" not in first:
            return [record for inner in value for record in unwrapped(inner, document)]
        case [dict(), *_]:  # Stanza
            value = {"tokens": value}
        case [[str(), *_] as words, [str(), *_] as tags] if len(tags) > 3 or all(is_tag(str(tag)) for tag in tags):
            value = {"tokens": words, "tags": tags}
        case [[str(), str(), *_], *_] if all(type(row) is list and len(row) == len(value[0]) for row in value):  # NLTK
            value = {"tokens": [row[0] for row in value], "tags": [row[-1] for row in value]}
        case dict() if not any(key in value for key in ("text", "tokens", "result")) and (key := _wrapper_key(value)):
            return [record for inner in value[key] for record in unwrapped(inner, value.get("id", document))]
    return [{"doc_id": document} | value if document is not None and isinstance(value, dict) else value]


def _wrapper_key(value: dict[str, Any]) -> str | None:
    if isinstance(value.get("data"), dict) or any(isinstance(value.get(key), str) for key in TEXT_KEYS):
        return None
    for key in _WRAPPER_KEYS:
        match value.get(key):
            case [dict() | None | [str(), dict()] | [dict(), *_], *_]:
                return key
    return None


def json_values(file: TextFile, has_arrays: bool = True) -> Values:
    """Yields the items of a JSON array, or the values of JSON Lines. A bad line among those does not end the file.

    Without `has_arrays`, an array is itself a line's value.
    """
    held, position, line, in_array, at_end = "", 0, 1, False, False
    with file.open_text(newline=None) as stream:
        while True:
            start = _GAP.match(held, position).end()  # type: ignore[union-attr]
            line, position = line + held.count("\n", position, start), start
            if start == len(held) and at_end:
                break
            if held.startswith("]", start) if in_array else has_arrays and _opens_array(held, start):
                in_array, position = not in_array, start + 1
                continue
            where = f"{file.path}, line {line}"
            try:
                value, position = _DECODER.raw_decode(held, start)
            except RecursionError:
                raise limits.too_deep(where) from None
            except ValueError as error:
                fault = getattr(error, "pos", start)
                if not at_end and held.find("\n", fault) < 0:  # The value may go on in the next block.
                    if len(held) - start > limits.MAX_WRAPPER:
                        raise limits.too_long(where) from None
                    block = stream.read(max(text.BLOCK_SIZE, len(held) - start))
                    held, position, at_end = held[start:] + block, 0, not block
                    continue
                reason = getattr(error, "msg", "a number is too long")
                if in_array or held[start + 1 : start + 2] == "\n":
                    raise _not_json(file, line + held.count("\n", start, fault), reason) from error
                value, position = _not_json(file, line, reason), held.find("\n", start) % (len(held) + 1)
            is_record = not isinstance(value, dict) or any(key in value for key in TOKEN_KEYS)
            if position - start > (limits.MAX_RECORD if is_record else limits.MAX_WRAPPER):
                raise limits.too_long(where)
            limits.check_nesting([value], where)
            yield None if in_array else line, value
            line += held.count("\n", start, position)
    if in_array:
        raise _not_json(file, line, "the array is not closed")


def _opens_array(held: str, start: int) -> bool:
    """Returns whether a list of records opens here. A list that starts with text is one record."""
    match = _ARRAY_OF_RECORDS.match(held, start)
    return match is not None and match.end() < len(held)


def _not_json(file: TextFile, line: int, reason: str) -> CfieError:
    return CfieError(f"{file.path}, line {line}: not valid JSON ({reason}). Is it cut short?")


def literal(source: str, where: str) -> Any:
    """Returns the value of JSON or of a Python literal. Nothing is executed."""
    for parse in (json.loads, ast.literal_eval):
        if parse is ast.literal_eval and len(source) > limits.MAX_LITERAL:
            raise CfieError(f"{where}: a Python literal may have up to {limits.MAX_LITERAL:,} characters. Write JSON.")
        errors = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
        with contextlib.suppress(*errors), warnings.catch_warnings(action="ignore"):
            value = json.loads(json.dumps(parse(source.strip())))
            limits.check_nesting([value], where)
            return value
    raise CfieError(f"{where}: {source[:60]!r} is neither JSON nor a Python literal. Is it cut short?")


def literal_values(file: TextFile) -> Values:
    for number, line in file.lines():
        try:
            yield number, literal(line.rstrip(", "), f"{file.path}, line {number}") if line.strip() else None
        except CfieError as error:
            yield number, error


@contextlib.contextmanager
def open_parquet(file: TextFile) -> Iterator[Any]:
    """Opens a Parquet file, which is read as it is needed. One that is gzipped as a whole is held in memory."""
    import pyarrow
    from pyarrow import parquet

    with file.open() as stream:
        try:
            content = pyarrow.BufferReader(file.content()) if isinstance(stream, gzip.GzipFile) else stream
            yield parquet.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, ValueError, AttributeError, OverflowError) as error:
            raise CfieError(
                f"{file.path} is not a whole Parquet file ({str(error)[:200]}). Export it again."
            ) from error


def parquet_values(file: TextFile) -> Values:
    """Yields the rows of a Parquet file. Integer labels get the names that Hugging Face stores in its metadata."""
    with open_parquet(file) as table:
        stored = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = stored.get("info", {}).get("features")
        for batch in table.iter_batches(PARQUET_ROWS, use_threads=False):
            for row in json.loads(json.dumps(batch.to_pylist(), default=str)):
                yield None, _with_names(row, features)


def _with_names(value: Any, feature: Any) -> Any:
    match value, feature:
        case int(), {"names": list(names)} if 0 <= value < len(names):
            return names[value]
        case list(), {"feature": inner} | [inner]:
            return [_with_names(item, inner) for item in value]
        case dict(), dict():
            return {key: _with_names(item, feature.get(key)) for key, item in value.items()}
    return value
