"""`train.start_from`: opening the start model, checking that the config fits it, and growing its vocabulary."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from operator import attrgetter

from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config.conditions import FITS_SPAN_MODEL, TAGGER, UNFREEZES
from cfie_jax.config.overrides import lacking
from cfie_jax.config.schema import KEYS, Config
from cfie_jax.corpus.records import GRAPH
from cfie_jax.corpus.splits.loading import Splits
from cfie_jax.experiment.identity import CARRIED, GRAPH_PARSER, START, TREES, data_hashes
from cfie_jax.experiment.preparation import Corpus, finds_graphs, parser_path, prepare, with_encoder_at
from cfie_jax.experiment.warm_start.grown_vocabulary import grown
from cfie_jax.experiment.warm_start.learnt_from import read_past, without_origins
from cfie_jax.experiment.warm_start.replay import continued
from cfie_jax.inference.record_parser import open_parser
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.storage.model_sources import without_paths
from cfie_jax.support.files import digest
from cfie_jax.support.messages import CfieError, inform
from cfie_jax.tasks import learn_vocabulary, task_of

_FREE = (
    "tune_words_from",
    "span_width",
    "link_reach",
    "top_spans",
    "top_links",
    "bert_precision",
    "bert_remat",
    "recase",
)
_CHECKED_APART = ("bert", "span_model", "tree_features")
_MUST_AGREE = (
    *(
        key
        for key in KEYS
        if key.startswith("model.")
        and not key.endswith("_dropout")
        and key.removeprefix("model.") not in (*_FREE, *_CHECKED_APART)
    ),
    "data.merge_labels",
)
"""The keys that decide what a model's weights mean."""


def open_start(config: Config) -> Model | None:
    """Returns the model of `train.start_from`, if that is set. Raises CfieError if the config does not fit it."""
    if not (path := config.train.start_from):
        return None
    try:
        start = load_model(path)
    except CfieError as error:
        raise CfieError(f"train.start_from: {error}") from error
    if unlike := _misfits(start, config):
        raise _refusal(config, unlike)
    return start


def prepare_run(splits: Splits, config: Config, began_earlier: bool = False) -> Corpus:
    """As `prepare`. With `train.start_from`, the corpus also has the start model and what is replayed of its data."""
    parsers = {TREES: open_parser(config, "data.trees", "heads").parser_name} if parser_path(config) else {}
    if finds_graphs(config):
        parsers[GRAPH_PARSER] = open_parser(config, "coco.graphs", GRAPH).weights_sha256()
    if (start := open_start(config)) is None:
        corpus = prepare(splits, config, None, began_earlier)
        return dataclasses.replace(corpus, split_hashes=corpus.split_hashes | parsers)
    inform(f"Starting from {config.train.start_from}")
    weights = start.weights_sha256()
    past = read_past(str(config.train.start_from), weights, config)
    splits, notes = continued(splits, past, start.vocabulary, config)
    if start.encoder and config.model.bert.partition("@")[0] == start.config.model.bert.partition("@")[0]:
        config = with_encoder_at(config, start.encoder.commit)
    corpus = prepare(splits, config, start, began_earlier)
    if unlike := _other_pretrained_parts(start, corpus, config):
        raise _refusal(config, unlike)
    hashes = (
        corpus.split_hashes
        | parsers
        | {
            START: weights,
            CARRIED: digest([data_hashes(without_origins(splits)), past.seen.roles]),
        }
    )
    notes = {"weights_sha256": weights} | notes
    return dataclasses.replace(corpus, start=start, seen=past.seen, start_notes=notes, split_hashes=hashes)


def vocabulary_for(corpus: Corpus, config: Config) -> Vocabulary:
    """Returns the vocabulary of the training records, and of the start model if there is one."""
    records = corpus.splits["train"]
    if corpus.start is None:
        return learn_vocabulary(records, config, corpus.began_earlier)
    new = learn_vocabulary(records, as_decided(config, corpus), corpus.began_earlier)
    task = task_of(config, new)
    return task.grown(grown(corpus.start.vocabulary, new, task.training_words(records)))


def as_decided(config: Config, corpus: Corpus) -> Config:
    """Returns the config with the start model's choices for `auto`, which a few new records would make differently."""
    if corpus.start is None:
        return config
    old, model = corpus.start.task, config.model
    if model.span_model == "auto":
        model = dataclasses.replace(model, span_model="always" if old.allows_overlap else "never")
    return dataclasses.replace(config, data=old.continued(config.data, corpus.splits["train"]), model=model)


def _misfits(start: Model, config: Config) -> list[str]:
    theirs = start.config
    if theirs.task != config.task:
        return [f"task is {theirs.task} there and {config.task} here"]
    unlike = [
        f"{key} is {_shown(there)} there and {_shown(here)} here"
        for key in _MUST_AGREE
        if (there := attrgetter(key)(theirs)) != (here := attrgetter(key)(config))
        and not (lacking(key, config) or lacking(key, theirs))
        and not (key == "model.bert_frozen" and not there and UNFREEZES.holds(config))
        and not (key == "model.heads" and set(there) == set(here))
    ]
    if start.parser and not config.data.has_own_parser:
        unlike.append(
            f"that model has a parser of its own, which data.trees=learnt keeps, and here it is {config.data.trees}"
        )
    spans, choice = start.task.allows_overlap, config.model.span_model
    if TAGGER.holds(config) and choice == ("never" if spans else "always"):
        unlike.append(f"that model is {'the span model' if spans else 'a tagger'} and model.span_model is {choice}")
    elif spans and not FITS_SPAN_MODEL.holds(config):
        unlike.append(f"that model is the span model, which needs {FITS_SPAN_MODEL.words}")
    return unlike


def _other_pretrained_parts(start: Model, corpus: Corpus, config: Config) -> list[str]:
    unlike = []
    if (start.vectors and start.vectors.sha256) != (corpus.vectors and corpus.vectors.sha256):
        unlike.append("data.vectors or data.spacy_model gives other word vectors")
    if start.encoder and corpus.encoder and start.encoder.sha256 != corpus.encoder.sha256:
        name = start.config.model.bert
        with contextlib.suppress(OSError, ValueError, KeyError):  # An export's copy has a hash of its own.
            stored = json.loads((start.encoder.folder.parent / "model.json").read_bytes())
            name = stored["config"]["model"]["bert"]
            if "encoder" in stored["bundled"] and name == without_paths(config).model.bert:
                return unlike
        unlike.append(f"model.bert is another encoder than that model's, {name}")
    return unlike


def _shown(value: object) -> str:
    return ",".join(map(str, value)) or "empty" if isinstance(value, tuple) else str(value)


def _refusal(config: Config, unlike: Sequence[str]) -> CfieError:
    return CfieError(
        f"This config does not fit the model of train.start_from, {config.train.start_from}: {'; '.join(unlike)}. "
        "Use that model's settings, as --config RUN/config.json does, or train without train.start_from."
    )
