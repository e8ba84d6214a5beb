"""Pretrained word vectors, from a GloVe or word2vec text file or from a spaCy pipeline.

Either is converted once into the cache, as a table that is memory-mapped from then on.
"""

import contextlib
import gzip
import hashlib
import itertools
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cfie_jax.config.schema import DataConfig
from cfie_jax.corpus.text import GZIP_MAGIC, existing
from cfie_jax.support.checksums import file_checksum, first_damaged
from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import (
    atomic_write,
    digest,
    file_digest,
    file_stamp,
    input_path,
    write_bytes,
    write_json,
    write_to_cache,
)
from cfie_jax.support.messages import CfieError, inform, warn
from cfie_jax.support.packing import Table, read_table
from cfie_jax.syntax.pipelines import cache_key, load_pipeline, locate

_CHECKSUMS = "checksums.json"


@dataclass(frozen=True)
class Vectors:
    """`key` names the entry in the cache; `sha256` is a hash of the words and their numbers."""

    key: str
    sha256: str
    rows: dict[str, int]
    table: Table

    @property
    def size(self) -> int:
        return self.table.shape[1]

    def lookup(self, words: Sequence[str]) -> np.ndarray:
        """Returns each word's vector: as it is written, or else in lower or title case, or else zeros."""
        find = self.rows.get
        rows = np.fromiter(map(find, words, itertools.repeat(-1)), np.int64, len(words))
        for index in np.flatnonzero(rows < 0).tolist():
            rows[index] = find(words[index].lower(), find(words[index].title(), -1))
        vectors = np.asarray(self.table[rows], np.float32)
        vectors[rows < 0] = 0
        return vectors


def load_vectors(data: DataConfig) -> Vectors | None:
    """Loads the vectors of `data.vectors`: `spacy`, `auto` (spaCy's if its pipeline has any), `none`, or a file."""
    if data.vectors == "none":
        return None
    from_spacy = data.vectors in ("spacy", "auto")
    path = input_path(data.vectors)
    key = f"spacy-{cache_key(data.spacy_model)}" if from_spacy else _file_key(path)
    if cached := cached_vectors(key):
        return cached
    if data.vectors == "auto" and not _has_vectors(data.spacy_model, key):
        warn(f"The spaCy pipeline {data.spacy_model} has no word vectors, so none are used.")
        return None
    inform(f"Converting the vectors of {data.spacy_model if from_spacy else path} into the cache")
    rows, table = _spacy_vectors(data.spacy_model) if from_spacy else read_text_vectors(existing(path) or path)
    with atomic_write(_folder(key) / "table.npy") as stream:
        np.save(stream, table, allow_pickle=False)
    store_words(Vectors(key, _sha256(rows, table), rows, table), _folder(key))
    _store_checksums(_folder(key))
    return stored_vectors(key, _folder(key))


def _has_vectors(pipeline: str, key: str) -> bool:
    """Returns whether a pipeline has vectors. A no is cached, so that spaCy need not be loaded to ask again."""
    marker = _folder(key) / "none"
    if not marker.exists() and not load_pipeline(locate(pipeline)).vocab.vectors.n_keys:
        write_bytes(marker, b"")
    return not marker.exists()


def store_words(vectors: Vectors, folder: Path) -> None:
    """Writes each word's row into the folder that has the table."""
    write_json(folder / "words.json", {"sha256": vectors.sha256, "rows": vectors.rows}, indent=None)


def cached_vectors(key: str) -> Vectors | None:
    """Returns the vectors stored in the cache, or None if they are absent or damaged."""
    folder = _folder(key)
    if (vectors := stored_vectors(key, folder)) is None:
        return None
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return None if first_damaged(folder, json.loads((folder / _CHECKSUMS).read_bytes())) else vectors
    if vectors.sha256 != _sha256(vectors.rows, vectors.table[:]):  # This is too slow for every start.
        return None
    _store_checksums(folder)
    return vectors


def stored_vectors(key: str, folder: Path) -> Vectors | None:
    """Returns the vectors in a folder, unchecked, or None if they cannot be read."""
    try:
        index = json.loads((folder / "words.json").read_bytes())
        return Vectors(key, index["sha256"], index["rows"], read_table(folder))
    except (OSError, ValueError, EOFError, KeyError):
        return None


def _sha256(rows: dict[str, int], table: np.ndarray) -> str:
    return digest([rows, hashlib.sha256(np.ascontiguousarray(table).data).hexdigest()])


def _store_checksums(folder: Path) -> None:
    checksums = {name: file_checksum(folder / name) for name in ("table.npy", "words.json")}
    write_to_cache(folder / _CHECKSUMS, lambda stream: stream.write(json.dumps(checksums).encode()))


def read_text_vectors(path: Path) -> tuple[dict[str, int], np.ndarray]:
    """Returns each word's row, and the table. A line's last D fields are its vector, and the rest is the word."""
    rows: dict[str, int] = {}
    table = bytearray()
    size = 0
    for number, line in _lines(path):
        if not size:
            fields = line.split(" ")
            if len(fields) == 2 and all(field.isdecimal() for field in fields):
                size = int(fields[1])  # word2vec's header
                continue
            size = max(1, len(list(itertools.takewhile(_is_number, reversed(fields[1:])))))
        word, *numbers = line.rsplit(" ", size)
        try:
            vector = np.array(numbers, np.float32)
        except ValueError:
            vector = np.empty(0, np.float32)
        if len(vector) != size or not np.isfinite(vector).all():
            raise CfieError(f"{path}, line {number}: expected a word and {size} finite numbers, parted by spaces.")
        if word not in rows:
            rows[word] = len(rows)
            table += vector.tobytes()
    if not rows:
        raise CfieError(f"{path} holds no vectors.")
    return rows, np.frombuffer(table, np.float32).reshape(-1, size)


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            for number, line in enumerate(stream, 1):
                if text := line.decode("utf-8-sig" if number == 1 else "utf-8", "replace").rstrip(" \r\n"):
                    yield number, text
    except (OSError, EOFError, zlib.error) as error:
        raise CfieError(f"The vectors in {path} cannot be read: {error}.") from error


def _spacy_vectors(pipeline: str) -> tuple[dict[str, int], np.ndarray]:
    from cfie_jax.syntax.mapped_vectors import MappedVectors

    vocab = load_pipeline(locate(pipeline)).vocab
    vectors = MappedVectors.of(vocab.vectors)
    keyed = zip(vectors.keys.tolist(), vectors.rows.tolist(), strict=True)
    rows = {vocab.strings[key]: row for key, row in keyed if key in vocab.strings}
    if not rows:
        raise CfieError(
            f"The spaCy pipeline {pipeline} has no word vectors. Choose one that has, such as en_core_web_lg, "
            "or set data.vectors to a GloVe file or to none."
        )
    return rows, vectors.table[:]


def _folder(key: str) -> Path:
    return cache_folder() / "vectors" / key


def _file_key(path: Path) -> str:
    """Returns a file's cache key, a hash of its content. It is remembered, so gigabytes are not read at each start."""
    note = _folder("files") / f"{digest(str(path))[:16]}.json"
    known = json.loads(note.read_bytes()) if note.is_file() else {}
    file = existing(path)
    if file is None or not file.is_file():
        if not known or not _folder(known["key"]).is_dir():
            raise CfieError(f"data.vectors is {path}, which is not a file. Give a GloVe file, spacy, auto or none.")
        warn(f"{path} is not here, so its copy in the cache is used.")
        return known["key"]
    stamp = file_stamp(file)
    if known.get("stamp") != stamp:
        known = {"stamp": stamp, "key": f"text-{file_digest(file)[:16]}"}
        write_json(note, known)
    return known["key"]
