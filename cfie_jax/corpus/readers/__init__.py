"""Reading a corpus file into Records: one module per format, and the choice among them."""

import typing
from collections.abc import Callable, Sequence
from pathlib import Path

from cfie_jax.config import TagMode, Task
from cfie_jax.corpus.readers import atis, conll, jsonl, maven, raw
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.tags import TagOptions
from cfie_jax.corpus.text import existing, json_objects, read_text
from cfie_jax.files import PathLike
from cfie_jax.messages import CfieError, suggest

READERS: dict[str, Callable[[str, Path, TagOptions], list[Record]]] = {
    "records": jsonl.read_records,
    "maven": maven.read_documents,
    "maven_sentences": maven.read_sentences,
    "atis_seq": atis.read_seq,
    "atis_authors": atis.read_authors,
    "conll": conll.read_columns,
    "lines": raw.read_by_line,
    "text": raw.read_whole,
}


def read(
    path: PathLike,
    task: Task,
    *,
    format: str | None = None,
    labels: str | Sequence[str] | None = None,
    tag_mode: TagMode = "lenient",
) -> list[Record]:
    """Reads a file, gzipped or not, or an ATIS folder.

    Args:
        path: what to read.
        task: `ner` or `ed`.
        format: one of the formats in docs/formats.md; detected if None.
        labels: the names of integer tags, in order.
        tag_mode: whether a malformed run of tags is a span (`lenient`) or not (`strict`).
    """
    for kind, value, known in [
        ("task", task, typing.get_args(Task)),
        ("tag mode", tag_mode, typing.get_args(TagMode)),
        ("format", format or "records", READERS),
    ]:
        if value not in known:
            raise CfieError(f"There is no {kind} {value!r}. {suggest(str(value), known)}")
    file = Path(path).expanduser()
    if file.is_dir():
        if not existing(file / "seq.in"):
            raise CfieError(f"{file} is a folder without seq.in. Name one of its files.")
        file /= "seq.in"
    text = read_text(file)
    if not text.strip():
        raise CfieError(f"{file} is empty.")
    records = READERS[format or detect(text, file)](text, file, TagOptions(tag_mode, labels))
    if not records:
        raise CfieError(f"{file} holds no records.")
    return records


def detect(text: str, path: Path) -> str:
    """The format of a file, from its content and, where that leaves a doubt, its name."""
    name = Path(path.name.lower().removesuffix(".gz"))
    if name.name == "seq.in":
        return "atis_seq"
    if name.suffix == ".conllu":
        raise CfieError(f"{path}: CoNLL-U cannot be read. Give CoNLL columns with the tag last, or records.")
    opening = "".join(text.lstrip()[:200].split())
    if name.suffix in (".json", ".jsonl", ".ndjson") or opening.startswith(('{"', '[{"')):
        _, first = next(json_objects(text, path), ("", {}))
        if isinstance(first.get("content"), list):
            return "maven"
        if "events" in first and "spans" not in first:
            return "maven_sentences"
        return "atis_authors" if "stanford_ner" in first else "records"
    if "conll" in name.suffix or name.suffix in (".iob", ".iob2", ".bio") or conll.has_tags(text):
        return "conll"
    if name.suffix in (".csv", ".tsv"):  # As raw text, a table's labels would be taken for words.
        raise CfieError(
            f"{path} is a table whose rows do not end in a tag after a tab or a space. Save it so, "
            "or name its format: conll for other labels in the last column, lines for raw text."
        )
    return "lines"
