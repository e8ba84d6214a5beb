"""The run of a parser: one of its own, or the one that `data.trees=learnt` teaches from spaCy's parses."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any

import jax

from cfie_jax.config.loading import resolve
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, is_generated, without_syntax
from cfie_jax.corpus.splits.seen_texts import DEV, TEST
from cfie_jax.devices import hosts, timings
from cfie_jax.devices.mesh import local_rows
from cfie_jax.devices.programs import fetch
from cfie_jax.devices.staging import Staged, Tables
from cfie_jax.effects import Rule
from cfie_jax.evaluation.attachment import HEADER, main_score, parse_scores
from cfie_jax.experiment.fitting import train_models, untrained_model
from cfie_jax.experiment.held_out import scored_parts
from cfie_jax.experiment.identity import TREES, data_hashes, training_name
from cfie_jax.experiment.preparation import Corpus, pretrained_parts
from cfie_jax.experiment.run_folder import PARSER, RunFolder
from cfie_jax.experiment.warm_start.learnt_from import keep_data, note_in_cache, with_run
from cfie_jax.inference.decoding.trees import parse
from cfie_jax.inference.parses import Parses, with_parses
from cfie_jax.inference.predictor import Predictor
from cfie_jax.inference.record_parser import RecordParser, open_parser
from cfie_jax.inference.runner import Runner
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import Architecture, Weights
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import is_remote
from cfie_jax.support.messages import CfieError, inform
from cfie_jax.tasks.protocol import recasing
from cfie_jax.training.monitor import DevScore


def run_parser(corpus: Corpus, config: Config, folder: RunFolder, store: RunFolder | None = None) -> dict[str, Any]:
    """Trains a parser and scores it. Returns the content of metrics.json. `store` is as for any run."""
    with contextlib.ExitStack() as claims:
        hashes, trained_in = corpus.hashes(), folder
        claims.enter_context(folder.claim(config, hashes))
        if store is not None and not is_remote(store.path):  # Workers take turns, and a bucket has no lock.
            trained_in = store / training_name(config, hashes)
            claims.enter_context(trained_in.claim(config, hashes, waits=True))
        seen, roles = with_run(None, corpus.splits, None), {"dev": DEV} | ({"test": TEST} if config.score.test else {})
        held = {
            name: scored_parts(corpus.splits[name], repeat(role), seen, config)
            for name, role in roles.items()
            if name in corpus.splits
        }
        if empty := [name for name, records in held.items() if not any(record.tokens for record in records)]:
            raise CfieError(f"The {empty[0]} split has only sentences that training has too. Give it texts of its own.")
        with timings.stage("train"):
            predictor = Predictor(untrained_model(corpus, config))
            dev_score = _dev_score(predictor, held["dev"])
            model, epoch = train_models(predictor, corpus, {config: trained_in}, None, dev_score, lambda: None)[config]
        model = replace(model, weights=jax.device_get(model.weights), rules={"plain": Rule("plain")})
        parser = RecordParser(model, model.task.recasing)

        def parsed(records: Sequence[Record]) -> list[Record]:
            return hosts.from_leader(lambda: parser(list(map(model.task.unanswered, records))))

        with timings.stage("test"):
            metrics = HEADER | {name: {"plain": parse_scores(gold, parsed(gold))} for name, gold in held.items()}
            for name in sorted({"test", "unlabelled"} & corpus.splits.keys()) if config.score.test else ():
                folder.write_predictions(name, parsed(corpus.splits[name]))
        with timings.stage("write"):
            keep_data(folder, corpus, seen, config)
            folder.write_model(model)
            folder.write_metrics(metrics := folder.read_metrics() | metrics | {"best_epoch": epoch})
        note_in_cache(folder)
    return metrics


class _ParseRunner(Runner):
    def _function(self, wanted: Sequence[str]) -> tuple[Callable, tuple]:
        return partial(_parse_staged, self._architecture), self.INPUTS


def _parse_staged(architecture: Architecture, weights: Weights, tables: Tables, staged: Staged, _: Any) -> tuple:
    batch = jax.tree.map(itemgetter(0), staged.unpack(tables)[0])
    return parse(architecture.bind_parser(weights), batch, tables.vectors), batch.lengths


def _dev_score(predictor: Predictor, dev: Sequence[Record]) -> DevScore:
    model, config = predictor.model, predictor.model.config
    runner = _ParseRunner(
        predictor.architecture, config.mask, model.widths, config.train.eval_batch_size, predictor.mesh
    )
    loaded = runner.load(predictor.encode(list(map(model.task.unanswered, dev))).without_unused_pieces())

    def score(batches: Sequence[Any]) -> float:
        own = [(local_rows(batch.rows), fetch(batch.logits)) for batch in batches]
        parses = Parses.of(loaded.corpus, (batch for of_host in hosts.all_gather(own) for batch in of_host))
        return main_score(parse_scores(dev, with_parses(dev, parses, model, "")))

    return lambda weights: partial(score, list(runner.logits(weights, loaded, ())))


def with_own_trees(corpus: Corpus, config: Config, folder: RunFolder, store: RunFolder | None) -> Corpus:
    """Returns the corpus with the parser that its model will carry, if any, and with that parser's trees and tags."""
    if not config.data.has_own_parser or not corpus.needs:
        return corpus
    notes: Mapping[str, Any] = {}
    if config.data.trees != "learnt":
        parser = open_parser(config, "data.trees", "heads")
    elif corpus.start and corpus.start.parser:
        parser = corpus.start.parser
    else:
        with folder.claim(config, corpus.hashes()):
            parser, notes = _learnt_from_spacy(corpus, config, folder / PARSER, store)
    parser = parser.for_trees(config.hardware)
    if lacking := sorted(corpus.needs - set(parser.vocabulary.parses)):
        inform(f"The parser was not taught {' or '.join(lacking)}, so the model does without.")
    carried = RecordParser(parser, recasing(config, corpus.encoder))
    corpus = replace(corpus, parser=carried, parser_notes=notes)
    with timings.stage("parse"):
        splits = hosts.from_leader(
            lambda: {name: carried(list(map(without_syntax, own))) for name, own in corpus.splits.items()}
        )
    return replace(corpus, splits=splits, split_hashes=corpus.split_hashes | {TREES: parser.parser_name})


def _learnt_from_spacy(
    corpus: Corpus, config: Config, folder: RunFolder, store: RunFolder | None
) -> tuple[Model, Mapping]:
    """Returns the parser that learns from spaCy's parses of the training texts, and its agreement with spaCy on dev."""
    if not hosts.from_leader(folder.read_metrics):
        inform("Teaching the parser")
        settings = learnt_parser_config(config, corpus.vectors is not None)
        splits = {name: _as_treebank(corpus.splits[name]) for name in ("train", "dev")}
        vectors = corpus.vectors or pretrained_parts(settings)[0]
        run_parser(Corpus(splits, vectors, None, {}, split_hashes=data_hashes(splits)), settings, folder, store)
    return load_model(folder.path), hosts.from_leader(folder.read_metrics)["dev"]["plain"]


def learnt_parser_config(config: Config, has_vectors: bool) -> Config:
    """Returns the config `parser` with a run's vectors. Its seed stays 0, so that a comparison's runs share it."""
    settings, data = resolve("parser"), config.data
    vectors = data.vectors if has_vectors or data.vectors == "none" else "auto"
    return replace(
        settings,
        hardware=config.hardware,
        data=replace(settings.data, spacy_model=data.spacy_model, vectors=vectors, benchmark=data.is_benchmark),
        model=replace(settings.model, recase=config.model.recase),
        train=replace(settings.train, epochs=config.train.parser_epochs),
    )


def _as_treebank(records: Sequence[Record]) -> list[Record]:
    """Returns each text once, with its tree and tags alone. A corpus of relations may list it for each of its pairs."""
    by_tokens = {tuple(record.tokens): record for record in records if not is_generated(record)}
    return [replace(record, spans=(), relations=(), extra={}) for record in by_tokens.values()]
