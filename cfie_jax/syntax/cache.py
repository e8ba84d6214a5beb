"""The cache of spaCy's results, keyed by a hash of their input. Reading it does not import spaCy."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from cfie_jax.support.environment import cache_folder
from cfie_jax.support.files import digest, write_to_cache
from cfie_jax.syntax.pipelines import cache_key

FORMAT = 1


def entry(kind: str, pipeline: str, content: Any) -> Path:
    """Returns the path at which the result for `content` is cached."""
    return cache_folder() / kind / cache_key(pipeline) / f"{digest([FORMAT, content])}.json.gz"


def fetch(path: Path) -> Any:
    """Returns an entry's value, or None if it is absent or damaged."""
    try:
        return json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None


def store(path: Path, value: Any) -> None:
    write_to_cache(path, lambda stream: stream.write(json.dumps(value).encode()))
