"""The CPU stage: download, read, parse and cache. Once it has run, training needs no spaCy and no network."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from cfie_jax.batching.label_names import read_descriptions
from cfie_jax.config.loading import resolve
from cfie_jax.config.schema import Config
from cfie_jax.corpus.graphs import Graphs, read_graphs
from cfie_jax.corpus.readers.folders import document_files
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.files import own_files
from cfie_jax.corpus.splits.loading import Splits
from cfie_jax.corpus.splits.overlap import Overlap
from cfie_jax.corpus.splits.recurring import with_own_sentences
from cfie_jax.corpus.splits.seen_texts import SeenTexts
from cfie_jax.corpus.text import existing
from cfie_jax.experiment.identity import COMMIT, PIPELINE, TOKENIZER, UNLABELLED
from cfie_jax.pretrained.encoders import Pretrained, open_pretrained
from cfie_jax.pretrained.hub import at_commit
from cfie_jax.pretrained.vectors import Vectors, load_vectors
from cfie_jax.support.files import PathLike, digest, file_digest, input_path
from cfie_jax.support.messages import CfieError, inform
from cfie_jax.support.ownership import model_files
from cfie_jax.support.permissions import as_private_as
from cfie_jax.syntax.annotate import ready_to_parse, with_columns
from cfie_jax.syntax.layout import spans_cross_lines
from cfie_jax.syntax.needs import EVERYTHING, Needs, columns_read
from cfie_jax.syntax.pipelines import cache_key
from cfie_jax.tasks import takes_span_model

if TYPE_CHECKING:
    from cfie_jax.inference.record_parser import RecordParser
    from cfie_jax.model.trained import Model


@dataclass(frozen=True)
class Corpus:
    """The parsed splits, with everything pretrained that the model needs."""

    splits: Splits
    vectors: Vectors | None
    encoder: Pretrained | None
    descriptions: dict[str, str]
    graphs: Graphs = field(default_factory=dict)
    needs: Needs = frozenset()
    """The parser's columns that the records have."""
    overlap: Overlap = field(default_factory=dict)
    split_hashes: dict[str, str] = field(default_factory=dict)
    """A hash of each split, taken before parsing."""
    start: "Model | None" = None
    """The model of `train.start_from`."""
    seen: SeenTexts | None = None
    """The texts that it was trained on."""
    start_notes: dict[str, Any] = field(default_factory=dict)
    """The entry `start` of metrics.json."""

    pseudo_labelled: Sequence[Record] = ()
    """Model-labelled records. They are trained on, and count for nothing else."""
    teacher: "Model | None" = None
    first: "Model | None" = None
    """The model that the run trained first, and that its own goes on from."""
    is_prose: bool = False
    """Whether it was split as under `data.sentences=prose`, because of its spans."""
    began_earlier: bool = False
    """Whether the run began when training kept all its sentences, and frequent words had rows of their own."""
    parser: "RecordParser | None" = None
    """The parser that the model will carry."""
    parser_notes: Mapping[str, Any] = field(default_factory=dict)
    """How far it agrees with spaCy on dev, if this run taught it."""

    def hashes(self) -> dict[str, str]:
        """Returns a hash of each input of a run."""
        hashes = self.split_hashes | {"vectors": self.vectors.sha256 if self.vectors else "none"}
        if encoder := self.encoder:
            hashes |= {"encoder": encoder.sha256, TOKENIZER: encoder.splitting}
            hashes |= {COMMIT: encoder.commit} if encoder.commit else {}
        hashes |= {"graphs": digest(list(self.graphs.items()))} if self.graphs else {}
        return hashes | ({"descriptions": digest(self.descriptions)} if self.descriptions else {})


def teacher_config(student: Config) -> Config:
    """Returns the settings of `train.teacher=best`: the task's recipe, on the student's annotated data."""
    data = replace(
        student.data, unlabelled=None, vectors="auto" if student.data.vectors == "none" else student.data.vectors
    )
    return replace(
        resolve(f"{student.task}:best"), data=data, seed=student.seed, hardware=student.hardware, score=student.score
    )


def as_private_as_data(config: Config, output: PathLike) -> contextlib.AbstractContextManager[None]:
    """Makes what is written inside the block no more open than the files that a run of this config learns from."""
    files: list[PathLike | None] = [config.data.descriptions, config.data.unlabelled, config.coco.graphs]
    with contextlib.suppress(CfieError):  # Reading the corpus reports it.
        files += own_files(config.data)
        models = (config.train.start_from, config.train.teacher, parser_path(config))
        files += [file for path in models if path for file in model_files(path)]
    return as_private_as(files, output)


def parser_path(config: Config) -> str | None:
    """Returns `data.trees`, if that names a trained parser."""
    return config.data.trees if config.data.has_own_parser and config.data.trees != "learnt" else None


def finds_graphs(config: Config) -> bool:
    """Returns whether `coco.graphs` names a trained parser, and not a file of graphs."""
    return bool(config.coco.graphs) and any(file.exists() for file in model_files(str(config.coco.graphs)))


def with_encoder_at(config: Config, commit: str | None) -> Config:
    return replace(config, model=replace(config.model, bert=at_commit(config.model.bert, commit)))


def pretrained_parts(config: Config) -> tuple[Vectors | None, Pretrained | None]:
    model = config.model
    encoder = open_pretrained(model.bert) if model.encoder == "bert" else None
    if encoder:
        encoder.spec.layer_numbers(model.bert_layers)
    vectors = load_vectors(config.data) if model.needs_vectors else None
    if model.is_blind(vectors is not None):
        raise CfieError("There are no word vectors, and with model.tune_words_from=0 none are trained. Change either.")
    return vectors, encoder


def prepare(splits: Splits, config: Config, start: "Model | None" = None, began_earlier: bool = False) -> Corpus:
    """Returns the splits with tokens, and with the parser's columns only if a stage of the run reads them.

    On a benchmark, and in a run that `began_earlier`, training gives up no sentence to dev or test.
    """
    if (
        config.data.trees == "file"
        and config.task != "parser"
        and all(record.heads is None for record in splits["train"])
    ):
        raise CfieError("data.trees is file, but the training data has no trees. Set data.trees=spacy.")
    descriptions = read_descriptions(config.data.descriptions)
    vectors, encoder = pretrained_parts(config)  # A fault in these is reported before the parsing.
    graphs = read_graphs(config.coco.graphs) if config.coco.graphs and not finds_graphs(config) else {}
    was_prose = start is not None and start.config.data.sentences == "prose"
    if is_prose := config.data.sentences == "rules" and (was_prose or spans_cross_lines(splits["train"])):
        inform("Spans run over several lines in these texts, so line breaks and tabs will part no sentences.")
        config = replace(config, data=replace(config.data, sentences="prose"))
    ready = {name: ready_to_parse(records, config, name, True, name != "train") for name, records in splits.items()}
    ready = ready if began_earlier or config.data.is_benchmark else with_own_sentences(ready)
    needs = columns_read(config, start.task.allows_overlap if start else takes_span_model(ready["train"], config))
    if start:  # It labels records under its own rule.
        needs |= start.task.needs([start.rule])
    if config.coco.generators:
        needs |= {"heads"} if config.data.trees == "file" else EVERYTHING
    wanted = dict.fromkeys(ready, needs)
    if config.data.has_own_parser:  # spaCy only teaches, also the tags that find a relation's spans.
        teaches = needs and config.data.trees == "learnt" and not (start and start.parser)
        wanted = dict.fromkeys(("train", "dev") if teaches else (), EVERYTHING if config.task == "re" else needs)
    parsed = {name: with_columns(own, config, wanted.get(name, frozenset()), True) for name, own in ready.items()}
    hashes = {PIPELINE: cache_key(pipeline)[-12:]} if _is_local(pipeline := config.data.spacy_model) else {}
    hashes |= {UNLABELLED: _content_hash(config.data.unlabelled)} if config.data.unlabelled else {}
    return Corpus(
        parsed,
        vectors,
        encoder,
        descriptions,
        graphs,
        needs,
        split_hashes=hashes,
        began_earlier=began_earlier,
        is_prose=is_prose,
    )


def _is_local(pipeline: str) -> bool:
    return (input_path(pipeline) / "meta.json").is_file()


def _content_hash(name: str) -> str:
    """Returns a hash of a file, or of a folder's documents."""
    if (path := existing(input_path(name))) is None:
        raise CfieError(f"data.unlabelled is {name}, which does not exist.")
    return digest([file_digest(file) for file in (document_files(path) if path.is_dir() else [path])])
