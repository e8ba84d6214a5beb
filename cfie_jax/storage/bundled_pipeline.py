"""The spaCy pipeline inside an export: copying what a model needs of it, and checking a stranger's."""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from cfie_jax.corpus.records import COLUMNS
from cfie_jax.support.files import write_bytes, write_json
from cfie_jax.support.packing import Table
from cfie_jax.syntax.pipelines import LEFT_OUT, left_out, load_pipeline, needed_components, read_meta

_STANDARD = {
    "factory": r"tok2vec|tagger|morphologizer|parser|senter|sentencizer|ner|(attribute|entity)_ruler"
    r"|(trainable_)?lemmatizer",
    "@architectures": r"spacy\.((Tok2Vec|(MultiHash|Character)Embed|HashEmbedCNN|(Maxout|Mish)WindowEncoder)\.v2"
    r"|(Tok2VecListener|Tagger|TransitionBasedParser)\.v\d)",
    "@scorers": r"spacy\.\w+_scorer\.v\d",
    "@misc": r"spacy\.levenshtein_compare\.v1",
    "@tokenizers": r"spacy\.Tokenizer\.v1",
    "@vectors": r"(spacy\.Vectors|cfie\.MappedVectors)\.v1",
}
"""The code that a config.cfg may name. It opens no file outside the pipeline, and can read `MappedVectors`."""


def copy_pipeline(source: Path, folder: Path, columns: Collection[str], with_senter: bool) -> Table | None:
    """Copies what it takes to split text and to fill these `columns` of a Record, without any local path.

    Returns the table of word vectors, if it is now in the copy's `vocab/` as `read_table` reads it.
    """
    from spacy.util import load_config

    from cfie_jax.syntax.mapped_vectors import NAME, MappedVectors

    nlp, config = load_pipeline(source), load_config(source / "config.cfg")
    config["paths"] = dict.fromkeys(config.get("paths", {}))
    config, kept = config.interpolate(), needed_components(nlp, columns, with_senter)
    dropped = {source / name for name in config["components"] if name not in kept}
    for section in set(config) - {"nlp", "components"}:  # The others are for training.
        del config[section]
    config["components"] = {name: config["components"][name] for name in kept}
    disabled = [name for name in kept if name in nlp.disabled]
    config["nlp"].update(pipeline=kept, disabled=disabled)

    vectors = None
    if _can_map(nlp.vocab.vectors, config["components"]):
        dropped |= {file for file in (source / "vocab").iterdir() if file.name not in ("strings.json", "lookups.bin")}
        vectors = MappedVectors.of(nlp.vocab.vectors) if _reads_vectors(config["components"]) else None
        config["nlp"]["vectors"] = {"@vectors": NAME if vectors else "spacy.Vectors.v1"}
    shutil.copytree(
        source,
        folder,
        ignore=lambda at, names: [name for name in names if Path(at, name) in dropped],
        copy_function=shutil.copyfile,
    )
    write_bytes(folder / "config.cfg", config.to_bytes())
    enabled = [name for name in kept if name not in disabled]
    lacking = [column for column in COLUMNS if column not in columns or column in left_out(str(source))]
    changes = {"components": kept, "pipeline": enabled, "disabled": disabled, LEFT_OUT: lacking}
    write_json(folder / "meta.json", read_meta(source) | changes)
    if vectors is None:
        return None
    vectors.to_disk(folder / "vocab")
    return vectors.table


def objection_to_pipeline(folder: Path) -> str | None:
    """Says why loading a pipeline might read or run something outside its folder, if it might."""
    from spacy.util import load_config

    try:
        config = load_config(folder / "config.cfg", interpolate=True)
        nlp, components = config["nlp"], config["components"]
        names = [nlp["lang"], *nlp["pipeline"], *components]  # spaCy imports the first, and opens the others.
        odd = [name for name in names if not re.fullmatch(r"\w[\w-]*", name)]
        odd += [*_foreign_code(nlp), *_foreign_code(components)]
        odd += [] if "@tokenizers" in nlp["tokenizer"] else ["no tokenizer"]
    except Exception:  # A damaged file can make the parser of configs raise anything.
        return "its spaCy pipeline has a damaged config.cfg"
    return f"its spaCy pipeline names {odd[0]}" if odd else None


def _can_map(vectors: Any, components: Mapping[str, Any]) -> bool:
    """Returns whether the vectors are a plain table by word, and no component might need spaCy's own form of it."""
    from spacy.attrs import ORTH

    is_table = getattr(vectors, "mode", None) in ("default", "mapped") and getattr(vectors, "attr", ORTH) == ORTH
    return is_table and vectors.n_keys > 0 and not any(_foreign_code(components))


def _reads_vectors(components: Mapping[str, Any]) -> bool:
    return any(value for key, value in _settings(components) if key in ("include_static_vectors", "pretrained_vectors"))


def _foreign_code(section: Mapping[str, Any]) -> Iterator[str]:
    """Yields the settings that name code beyond `_STANDARD`, another pipeline, or a variable that might."""
    for key, value in _settings(section):
        is_standard = key in _STANDARD and re.fullmatch(_STANDARD[key], str(value))
        if "${" in str(value) or (_names_code(key) and not is_standard):
            yield f"{key} = {value}"


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yields every innermost value of a config, with its key."""
    if isinstance(value, Mapping) and not _names_code(key):
        for inner, each in value.items():
            yield from _settings(each, inner)
    elif isinstance(value, list) and not _names_code(key):
        for each in value:
            yield from _settings(each, key)
    else:
        yield key, value


def _names_code(key: str) -> bool:
    return key.startswith("@") or key in ("factory", "source")
