"""The tasks: everything on the host that differs between the tagger, the relation model and the span model."""

from collections.abc import Sequence
from dataclasses import replace

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.conditions import FITS_SPAN_MODEL, LINKS
from cfie_jax.config.schema import Config, TaskName
from cfie_jax.corpus.records import Record
from cfie_jax.pretrained.encoders import Pretrained
from cfie_jax.pretrained.vectors import Vectors
from cfie_jax.syntax.spelling import in_plain_words
from cfie_jax.tasks.parsing import ParserTask
from cfie_jax.tasks.protocol import Task
from cfie_jax.tasks.relations import RelationTask
from cfie_jax.tasks.span_model import OVERLAP_THAT_MATTERS, LinkTask, SpanModelTask, has_long_spans, hidden_share
from cfie_jax.tasks.tagger import TaggerTask


def _kind(task: TaskName, uses_span_model: bool) -> type[Task]:
    if task in ("ner", "ed"):
        return SpanModelTask if uses_span_model else TaggerTask
    return {"re": RelationTask, "parser": ParserTask}.get(task, LinkTask)


def takes_span_model(records: Sequence[Record], config: Config) -> bool:
    """Returns whether the span model is trained on these records, which need only their tokens."""
    model = config.model
    if model.span_model != "auto" or not FITS_SPAN_MODEL.holds(config) or LINKS.holds(config):
        return bool(model.span_model == "always" or LINKS.holds(config))
    is_recipe = model.encoder == "bert" and model.bert_frozen and not model.tree_features
    return hidden_share(records) >= OVERLAP_THAT_MATTERS or (is_recipe and has_long_spans(records))


def learn_vocabulary(records: Sequence[Record], config: Config, began_earlier: bool = False) -> Vocabulary:
    """Returns the vocabulary of some training records, which also says whether the model is the span model.

    It holds no key for a word, unless it is a word list's or a benchmark's, whose papers have one. A run that
    `began_earlier` keeps such keys too, counts words as they are written, and links within one sentence.
    """
    kind, model = _kind(config.task, takes_span_model(records, config)), config.model
    config = replace(config, model=replace(model, link_reach=0)) if began_earlier else config
    vocabulary = kind.learn_vocabulary(records if began_earlier else list(map(in_plain_words, records)), config)
    keeps_words = began_earlier or config.data.is_benchmark or model.encoder == "word_list"
    return (
        vocabulary.with_shared_rows() if model.tune_words_from and model.reads_words and not keeps_words else vocabulary
    )


def task_of(
    config: Config, vocabulary: Vocabulary, vectors: Vectors | None = None, encoder: Pretrained | None = None
) -> Task:
    return _kind(config.task, vocabulary.shapes is not None)(config, vocabulary, vectors, encoder)
