"""What transformers makes of an encoder's config and tokenizer, kept in the cache.

Importing transformers takes seconds, and imports PyTorch where that is installed. With a summary, prediction does not.
"""

import gzip
import importlib.metadata
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import digest, file_digest, write_to_cache

FORMAT = 2
"""It must rise whenever `BertSpec` or the checks of a config change."""


class Summary(NamedTuple):
    model_type: str
    spec: dict[str, Any]
    unknown_piece: int
    tokenizer: str
    """The whole tokenizer, in the form that the library `tokenizers` reads."""
    special_pieces: list[tuple[int, list[int]]]
    splitting: str


def read_summary(folder: Path) -> Summary | None:
    """Returns the summary of an encoder whose small files are these, if one has passed all checks before."""
    try:
        return Summary(**json.loads(gzip.decompress(_entry(folder).read_bytes())))
    except (OSError, ValueError, TypeError, EOFError, zlib.error):
        return None


def write_summary(folder: Path, summary: Summary) -> None:
    write_to_cache(_entry(folder), lambda stream: stream.write(json.dumps(summary._asdict()).encode()))


def _entry(folder: Path) -> Path:
    files = [file for file in folder.iterdir() if file.suffix in (".json", ".txt", ".model") and file.is_file()]
    versions = [importlib.metadata.version(name) for name in ("transformers", "tokenizers")]
    key = digest([FORMAT, versions, {file.name: file_digest(file) for file in files}])
    return cache_folder() / "tokenizers" / f"{key[:32]}.json.gz"
