"""The environment variables that the package reads."""

import os
from pathlib import Path

import platformdirs

from cfie_jax.messages import CfieError


def cache_folder() -> Path:
    """`CFIE_CACHE`: parses, vectors, spaCy pipelines, encoders, their output and compiled programs."""
    folder = os.environ.get("CFIE_CACHE") or platformdirs.user_cache_dir("cfie_jax")
    return Path(folder).expanduser().absolute()


def data_root() -> Path:
    """`CFIE_DATA`: the public corpora, each in a folder of its own."""
    return Path(os.environ.get("CFIE_DATA") or cache_folder() / "data").expanduser()


def offline() -> bool:
    """`CFIE_OFFLINE`: whether downloads are forbidden, other than from the model hub or through a conda client."""
    return os.environ.get("CFIE_OFFLINE", "").lower() not in ("", "0", "false", "no")


def heartbeat_seconds() -> int:
    """`CFIE_HEARTBEAT`: how long a host may be silent before the others give it up."""
    value = os.environ.get("CFIE_HEARTBEAT", "60")
    if not value.isdecimal() or not int(value):
        raise CfieError(f"CFIE_HEARTBEAT must be a whole number of seconds, not {value!r}.")
    return int(value)
