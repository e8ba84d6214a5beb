"""Reading a corpus file into Records: one module per format, and the choice among them."""

import dataclasses
import typing
from collections.abc import Callable, Sequence
from pathlib import Path

from etils import epath

from cfie_jax.config import TagMode, Task
from cfie_jax.corpus.readers import (
    ace,
    atis,
    conll,
    jsonl,
    maven,
    ontonotes,
    raw,
    semeval,
    span_relations,
    tacred,
    triples,
)
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.tags import TagOptions
from cfie_jax.corpus.text import existing, json_objects, read_text
from cfie_jax.files import PathLike, is_remote
from cfie_jax.messages import CfieError, suggest

Reader = Callable[[str, Path, TagOptions], list[Record]]

READERS: dict[str, Reader] = {
    "records": jsonl.read_records,
    "maven": maven.read_documents,
    "maven_sentences": maven.read_sentences,
    "atis_seq": atis.read_seq,
    "atis_authors": atis.read_authors,
    "conll": conll.read_columns,
    "conll2012": ontonotes.read_conll2012,
    "ace_nlpcl": ace.read_nlpcl,
    "ace_dygiepp": ace.read_dygiepp,
    "lines": raw.read_by_line,
    "text": raw.read_whole,
}
RELATION_READERS: dict[str, Reader] = {
    "records": jsonl.read_relation_records,
    "semeval": semeval.read_official,
    "tacred": tacred.read_tacred,
    "pubmed": tacred.read_pubmed,
    "ptrnet": triples.read_ptrnet,
    "casrel": triples.read_casrel,
    "copyre": triples.read_copyre,
    "crossre": span_relations.read_crossre,
    "spert": span_relations.read_spert,
    "ace_dygiepp": span_relations.read_dygiepp,
}
_HAVE_ENTITIES = ("crossre", "spert", "ace_dygiepp")
_BY_KEYS = {
    "triple_list": "casrel",
    "relationMentions": "copyre",
    "first_start": "pubmed",
    "sentence ner": "crossre",
    "tokens entities": "spert",
}


def read(
    path: PathLike,
    task: Task,
    *,
    format: str | None = None,
    labels: str | Sequence[str] | None = None,
    tag_mode: TagMode = "lenient",
) -> list[Record]:
    """Reads a file, gzipped or not, or a folder of ATIS or OntoNotes.

    Args:
        path: what to read.
        task: `ner`, `ed` or `re`.
        format: one of the formats in docs/formats.md; detected if None.
        labels: the names of integer tags, in order.
        tag_mode: whether a malformed run of tags is a span (`lenient`) or not (`strict`).
    """
    for kind, value, known in [
        ("task", task, typing.get_args(Task)),
        ("tag mode", tag_mode, typing.get_args(TagMode)),
        ("format", format or "records", READERS | RELATION_READERS),
    ]:
        if value not in known:
            raise CfieError(f"There is no {kind} {value!r}. {suggest(str(value), known)}")
    given, options = Path(path).expanduser(), TagOptions(tag_mode, labels)
    files = [given]
    if given.is_dir():
        files = [given / "seq.in"] if existing(given / "seq.in") else ontonotes.files_in(given)
    if not files:
        raise CfieError(f"{given} is a folder without seq.in or gold_conll files. Name one of its files.")
    return [record for file in files for record in _read_file(file, task, format, options)]


def read_stored(path: PathLike, task: Task) -> list[Record]:
    """Records in a workdir, which may be remote."""
    if not is_remote(path):
        return read(path, task, format="records")
    return _read_as("records", task, epath.Path(path).read_text(), Path(path), TagOptions("lenient", None))


def _read_file(file: Path, task: Task, format: str | None, options: TagOptions) -> list[Record]:
    text = read_text(file)
    if not text.strip():
        raise CfieError(f"{file} is empty.")
    records = _read_as(format or detect(text, file, task), task, text, file, options)
    if not records:
        raise CfieError(f"{file} holds no records.")
    return records


def _read_as(format: str, task: Task, text: str, file: Path, options: TagOptions) -> list[Record]:
    if task == "re":
        if format in RELATION_READERS:
            return RELATION_READERS[format](text, file, options)
        return [dataclasses.replace(record, labelled=False) for record in READERS[format](text, file, options)]
    if task == "ner" and format in _HAVE_ENTITIES:
        records = RELATION_READERS[format](text, file, options)
        return [dataclasses.replace(record, labelled=True) for record in records]
    if format == "ace_nlpcl" and task != "ed":
        raise CfieError(f"{file} has the format {format}, of which only the events are read. Use the task ed.")
    if format not in READERS:
        raise CfieError(f"{file} has the format {format}, which holds relations. Use the task re.")
    return READERS[format](text, file, options)


def detect(text: str, path: Path, task: Task = "ner") -> str:
    """The format of a file, from its content and, where that leaves a doubt, its name."""
    name = Path(path.name.lower().removesuffix(".gz"))
    if name.name == "seq.in":
        return "atis_seq"
    if name.suffix == ".sent" and task == "re":
        return "ptrnet"
    if semeval.SENTENCE.fullmatch(text.lstrip()[:5000].partition("\n")[0].partition("\r")[0]):
        return "semeval"
    if name.suffix == ".conllu":
        raise CfieError(f"{path}: CoNLL-U cannot be read. Give CoNLL columns with the tag last, or records.")
    opening = "".join(text.lstrip()[:200].split())
    if name.suffix in (".json", ".jsonl", ".ndjson") or opening.startswith(('{"', '[{"')):
        _, first = next(json_objects(text, path), ("", {}))
        for keys, format in _BY_KEYS.items():
            if first.keys() >= set(keys.split()) and "spans" not in first:
                return format
        if "subj_start" in first and (task == "re" or "stanford_ner" not in first):
            return "tacred"
        if isinstance(first.get("content"), list):
            return "maven"
        if "golden-event-mentions" in first:
            return "ace_nlpcl"
        if "sentences" in first and "text" not in first and "tokens" not in first:
            return "ace_dygiepp"
        if "events" in first and "spans" not in first:
            return "maven_sentences"
        return "atis_authors" if "stanford_ner" in first else "records"
    if opening.startswith("#begindocument") or name.name.endswith("gold_conll"):
        return "conll2012"
    if "conll" in name.suffix or name.suffix in (".iob", ".iob2", ".bio") or conll.has_tags(text):
        return "conll"
    if name.suffix in (".csv", ".tsv"):  # As raw text, a table's labels would be taken for words.
        raise CfieError(
            f"{path} is a table whose rows do not end in a tag after a tab or a space. Save it so, "
            "or name its format: conll for other labels in the last column, lines for raw text."
        )
    return "lines"
