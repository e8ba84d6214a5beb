"""From a prepared corpus to a model: its shapes, its weights and its rules."""

import dataclasses

import numpy as np
from etils import epath
from jax.sharding import Mesh

from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.label_names import name_vectors, part_vectors
from cfie_jax.batching.schedule import Schedule, training_widths
from cfie_jax.config import Config
from cfie_jax.effects import Rule
from cfie_jax.evaluation.decoding import Spans
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import candidates, choose, rule_names
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.messages import inform
from cfie_jax.model.weights import BERT, NAMES, Weights
from cfie_jax.model_folder import Model
from cfie_jax.preparation import Corpus
from cfie_jax.syntax.annotate import parsers_of
from cfie_jax.tagger import Tagger
from cfie_jax.tasks import learn_vocabulary, task_of
from cfie_jax.training.loop import Trainer, fit
from cfie_jax.training.word_list import counted_weights


def untrained_model(corpus: Corpus, config: Config) -> Model:
    records = corpus.splits["train"]
    vocabulary = learn_vocabulary(records, config)
    task = task_of(config, vocabulary, None, corpus.encoder if config.model.tunes_bert else None)
    sizes = (task.training_set(records)[0] if vocabulary.pairing else task.encode(records)).sizes
    widths = training_widths(sizes, config.train)
    return Model(config, vocabulary, corpus.vectors, corpus.encoder, widths, parsers_of(records))


def make_trainer(tagger: Tagger, corpus: Corpus, mesh: Mesh) -> Trainer:
    model, config, records = tagger.model, tagger.model.config, corpus.splits["train"]
    given = {}
    if model.encoder and config.model.tunes_bert:
        depth = max(model.encoder.spec.chosen(config.model.bert_layers))
        given = {BERT + name: each for name, each in read_bert(model.encoder, depth).items()}
    names = (
        [name_vectors(model.tags, model.vectors, corpus.descriptions)]
        if model.vectors and config.model.label_names
        else []
    )
    names += [part_vectors(model.tags)] if config.model.label_parts else []
    if names:
        given[NAMES] = np.hstack(names)
    sentences, tags = tagger.training_set(records)
    schedule = Schedule(sentences.leanest(), tags, model.widths, config.train, config.seed, mesh.size)
    return Trainer(tagger.architecture, schedule, config, mesh, given)


def fit_weights(tagger: Tagger, corpus: Corpus, dev: Sentences, scorer: Scorer, mesh: Mesh, folder: epath.Path) -> int:
    """Leaves the tagger with the best weights, and gives their epoch."""
    model, config, records = tagger.model, tagger.model.config, corpus.splits["train"]
    # Without a loss of its own the X head cannot stand alone, and a CRF's bypasses the transitions.
    cheap = Rule("x_only" if config.train.branch_weight and not config.model.crf else "plain")
    inform(
        f"Training on {len(records)} records with {len(model.tags.labels)} labels, "
        f"on {mesh.size} {mesh.devices.flat[0].platform} device(s), in {folder}"
    )

    def dev_score(weights: Weights) -> float:
        tagger.model = dataclasses.replace(model, weights=weights)
        return scorer.metric(tagger.spans(dev, [cheap])[cheap], config.rules.metric)

    if config.model.encoder == "word_list":
        sizes = (len(model.vocabulary.words), model.tags.size)
        weights, epoch = counted_weights(*tagger.training_set(records), *sizes), 0
    else:
        weights, epoch = fit(make_trainer(tagger, corpus, mesh), config, dev_score, folder)
    tagger.model = dataclasses.replace(model, weights=weights)
    return epoch


def tune_rules(tagger: Tagger, dev: Sentences, scorer: Scorer) -> dict[Rule, Spans]:
    """Leaves the tagger with its rules, and gives the dev spans of every value that was tried."""
    inform("Tuning the rules on dev")
    config = tagger.model.config
    found = tagger.spans(dev, [rule for name in rule_names(config) for rule in candidates(name, config.rules)])
    # A relation's X head does not see the arguments' types, which often settle the label.
    rules, best = choose(found, scorer, config.rules, "plain" if config.task == "re" else "x_only")
    chosen = best if config.rules.rule == "auto" else config.rules.rule
    tagger.model = dataclasses.replace(tagger.model, rules=rules, rule=chosen)
    return found
