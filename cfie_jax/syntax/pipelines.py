"""Finding a spaCy pipeline, and fetching it on first need. spaCy is imported only to load one."""

import contextlib
import functools
import importlib.util
import itertools
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cfie_jax.support.checksums import folder_checksums, folder_stamp
from cfie_jax.support.collector import collector_paused
from cfie_jax.support.environment import cache_folder, offline
from cfie_jax.support.files import digest, draft_folder, file_digest, write_to_cache
from cfie_jax.support.messages import CfieError, inform

BLANK = "blank:"
"""With a language's code, the name of a pipeline that has only spaCy's tokenizer for that language."""
REMEMBERED_WORDS = 200_000
"""How many stretches between spaces the tokenizer splits only once. With spaCy's 10,000 it is much slower."""

_NEED_ONLY_LABELS = {"tok2vec", "tagger", "morphologizer", "parser", "senter", "sentencizer", "attribute_ruler", "ner"}
"""These kinds of component read none of a pipeline's stored strings but their own labels."""
_ATTRIBUTES = {
    "pos": {"token.tag", "token.pos"},
    "entity_tags": {"doc.ents", "token.ent_type"},
    "heads": {"token.head"},
    "deprels": {"token.dep"},
}
"""What a component says that it assigns, if it fills this column of a Record."""


def pipeline_key(name: str) -> str:
    """Returns what records and models call a pipeline. For a folder, that includes a hash of its meta.json."""
    if re.fullmatch(rf"{BLANK}\w+", name):
        return name.replace(":", "-")
    meta = Path(name).expanduser() / "meta.json"
    if meta.is_file():
        return f"{meta.parent.resolve().name}-{file_digest(meta)[:12]}"
    if not re.fullmatch(r"[A-Za-z]\w*", name):
        raise CfieError(f"data.spacy_model is {name!r}: neither a pipeline's name nor a folder with a meta.json.")
    return name


def cache_key(name: str) -> str:
    """Returns the name under which a pipeline's results are cached. It changes with any of the pipeline's files.

    One that we fetched never changes. An installed one's key is noted, for a host that has the cache and not spaCy.
    """
    key, note = pipeline_key(name), cache_folder() / "spacy" / f"{pipeline_key(name)}.key"
    if (folder := Path(name).expanduser() if is_folder(name) else _installed(name)) is None:
        return note.read_text() if note.is_file() and not note.with_suffix("").is_dir() else key
    full = f"{key}-{_content_digest(folder, folder_stamp(folder))}"
    if key == name and not (note.is_file() and note.read_text() == full):
        write_to_cache(note, lambda stream: stream.write(full.encode()))
    return full


@functools.lru_cache(maxsize=8)
def _content_digest(folder: Path, stamp: str) -> str:
    return digest(folder_checksums(folder))[:12]


def _installed(name: str) -> Path | None:
    spec = None if name.startswith(BLANK) else importlib.util.find_spec(name)
    return _data_folder(Path(spec.origin).parent, name) if spec and spec.origin else None


def is_folder(name: str) -> bool:
    """Returns whether a pipeline is given by its path, and not by its name."""
    return not name.startswith(BLANK) and pipeline_key(name) != name


def locate(name: str) -> Path:
    """Returns a pipeline's folder. One that is not installed or cached is fetched, from conda-forge or by spaCy."""
    if is_folder(name):
        return Path(name).expanduser()
    installed, cached = _installed(name), cache_folder() / "spacy" / pipeline_key(name)
    if installed or cached.is_dir():
        return installed or cached
    with draft_folder(cached, is_cache=True) as draft:
        if name.startswith(BLANK):
            _blank(name).to_disk(draft)
        else:
            _fetched(name, draft.parent).rename(draft)
    return cached


def _fetched(name: str, scratch: Path) -> Path:
    """Returns the pipeline's folder, somewhere within `scratch`."""
    failures = []
    for index, (origin, command) in enumerate(_fetch_commands(name)):
        inform(f"Fetching the spaCy pipeline {name} from {origin}")
        prefix = scratch / str(index)
        done = subprocess.run([*command, str(prefix)], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode == 0 and (folder := _data_folder(prefix, name)):
            return folder
        reason = (done.stderr.strip() or done.stdout.strip() or "no output").splitlines()[-1]
        failures.append(f"\nFetching it from {origin} failed: {reason.strip()[:200]}")
    raise CfieError(
        f"The spaCy pipeline {name} is not installed{' and CFIE_OFFLINE is set' if offline() else ''}. "
        f"Install it with either of:\n  python -m spacy download {name}\n"
        f"  conda install -c conda-forge spacy-model-{name}\n"
        f"or give its folder as data.spacy_model.{''.join(failures)}"
    )


def _kept_while_unchanged(load: Callable[[Path], Any]) -> Callable[[Path], Any]:
    """Keeps the last two pipelines, and loads one again if its folder now holds another."""
    cached = functools.lru_cache(maxsize=2)(lambda folder, _: load(folder))
    return functools.wraps(load)(lambda folder: cached(folder, folder_stamp(folder)))


@_kept_while_unchanged
def load_pipeline(folder: Path) -> Any:
    """Loads a pipeline with its whole vocabulary."""
    with _loading(folder) as spacy:
        return spacy.load(folder, exclude=["lemmatizer"])


@_kept_while_unchanged
def load_parser(folder: Path) -> Any:
    """Loads a pipeline to annotate text, which it does as from `load_pipeline`, in much less time and memory.

    Its vectors are memory-mapped, and it does not know the spelling of words that it has not met.
    """
    with _loading(folder) as spacy:
        nlp = spacy.load(folder, exclude=["lemmatizer", "strings", "vectors"])
        if not _NEED_ONLY_LABELS.issuperset(nlp.pipe_factories.values()):
            nlp.vocab.strings.from_disk(folder / "vocab/strings.json")
        for label in itertools.chain(*nlp.pipe_labels.values()):
            nlp.vocab.strings.add(label)
        _map_vectors(nlp.vocab.vectors, folder / "vocab")
    return nlp


def _map_vectors(vectors: Any, folder: Path) -> None:
    import srsly
    from spacy.vectors import Vectors
    from thinc.api import get_current_ops

    if type(vectors) is not Vectors or not all((folder / name).is_file() for name in ("vectors", "key2row")):
        vectors.from_disk(folder, exclude=["strings"])
        return
    vectors.from_disk(folder, exclude=["strings", "vectors", "key2row"])
    vectors.data, vectors.key2row = np.load(folder / "vectors", mmap_mode="r"), srsly.read_msgpack(folder / "key2row")
    vectors.to_ops(get_current_ops())


@contextlib.contextmanager
def _loading(folder: Path) -> Iterator[Any]:
    """Imports spaCy, and reports a failure inside the block as the pipeline's."""
    with collector_paused():
        import spacy

        import cfie_jax.syntax.mapped_vectors  # noqa: F401  It tells spaCy of an export's vectors.

        try:
            yield spacy
        except (OSError, ValueError, EOFError) as error:
            raise CfieError(f"spaCy cannot load the pipeline in {folder}: {error}") from error


def tokenizer_pipeline(name: str) -> Any:
    """Loads a pipeline, or for `blank:xx` only a language's tokenizer, which needs no download."""
    nlp = _blank(name) if name.startswith(BLANK) else load_parser(locate(name))
    if hasattr(nlp.tokenizer, "max_cache_size"):
        nlp.tokenizer.max_cache_size = REMEMBERED_WORDS
    return nlp


def needed_components(nlp: Any, columns: Collection[str], with_senter: bool = False) -> list[str]:
    """Returns the components up to the last that may fill one of a Record's `columns`: it may read any before it."""
    wanted = {attribute for column in columns for attribute in _ATTRIBUTES[column]}
    running = list(nlp.pipe_names) if columns else []
    while running and (assigned := nlp.get_pipe_meta(running[-1]).assigns) and wanted.isdisjoint(assigned):
        running.pop()
    return [name for name in nlp.component_names if name in running or (with_senter and name == "senter")]


def sentence_component(nlp: Any) -> Any:
    """Returns the pipeline's trained sentence splitter, or else spaCy's, which goes by punctuation alone."""
    from spacy.pipeline import Sentencizer

    return nlp.get_pipe("senter") if "senter" in nlp.component_names else Sentencizer()


@functools.lru_cache(maxsize=2)
def _blank(name: str) -> Any:
    import spacy

    try:
        return spacy.blank(name.removeprefix(BLANK))
    except (ImportError, ValueError) as error:
        raise CfieError(f"spaCy has no tokenizer {name}: {error}") from error


def _data_folder(root: Path, name: str) -> Path | None:
    return next((path.parent for path in root.glob(f"**/{name}-*/config.cfg")), None)


def _fetch_commands(name: str) -> list[tuple[str, list[str]]]:
    """Returns the source and command of each way to download a pipeline. The caller appends the target folder."""
    commands = []
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client:
        channel = ["--override-channels", "--channel", "conda-forge"]
        package = f"spacy-model-{name.lower()}=3.8"
        commands.append(("conda-forge", [client, "create", "--yes", "--no-deps", *channel, package, "--prefix"]))
    if not offline():
        download = [sys.executable, "-m", "spacy", "download", name]
        commands.append(("spaCy", [*download, "--no-deps", "--target"]))
    return commands


LEFT_OUT = "cfie_left_out"


def read_meta(folder: Path) -> dict[str, Any]:
    """Returns a pipeline's meta.json, or nothing if it cannot be read, which loading the pipeline then reports."""
    try:
        return {**json.loads((folder / "meta.json").read_bytes())}
    except (OSError, ValueError, TypeError):
        return {}


def left_out(pipeline: str) -> list[str]:
    """Returns the columns of a Record that an exported pipeline no longer fills."""
    return read_meta(Path(pipeline).expanduser()).get(LEFT_OUT, [])
