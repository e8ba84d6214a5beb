"""One run: prepare, train, tune the rules on dev, score, and write the run folder."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from etils import epath
from jax.sharding import Mesh

from cfie_jax import run_folder
from cfie_jax.batching.buckets import choose_widths
from cfie_jax.batching.encoding import Sentences, gold_tags
from cfie_jax.batching.schedule import Schedule
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.config import Config
from cfie_jax.config_files import ConfigLike, resolve
from cfie_jax.corpus.records import Record, write_records
from cfie_jax.corpus.splits import load_splits
from cfie_jax.effects import Rule
from cfie_jax.evaluation import maven
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import candidates, choose, rule_names
from cfie_jax.files import PathLike, absolute, write_bytes, write_json
from cfie_jax.mesh import keep_compilations, make_mesh
from cfie_jax.messages import inform
from cfie_jax.model.weights import Weights
from cfie_jax.model_folder import Model, save_model
from cfie_jax.preparation import Corpus, prepare
from cfie_jax.syntax.annotate import parsers_of
from cfie_jax.tagger import Tagger
from cfie_jax.training.loop import Trainer, fit

BATCHES_PER_BUCKET = 16
"""A small corpus gets fewer buckets: compiling one would cost more than its padding saves."""


def train(config: ConfigLike, workdir: PathLike) -> dict[str, Any]:
    """Trains a model in `workdir`, or resumes the one that is there, and gives the content of metrics.json.

    Args:
        config: `FILE[:variant,...]`, a shipped config's name, or a ConfigDict from `load_config`.
        workdir: the run folder. One that holds another config's run is refused.
    """
    settings, folder = resolve(config), absolute(workdir)
    run_folder.check(folder, settings, {})
    splits = load_splits(settings)
    hashes = run_folder.data_hashes(splits)
    run_folder.check(folder, settings, hashes)
    corpus = prepare(splits, settings)
    hashes["vectors"] = corpus.vectors.sha256 if corpus.vectors else "none"

    keep_compilations()
    mesh = make_mesh()
    with run_folder.claim(folder, settings, hashes, [device.device_kind for device in mesh.devices.flat]):
        tagger = Tagger(untrained_model(corpus, settings), mesh)
        dev = corpus.splits["dev"]
        sentences, scorer = tagger.encode(dev), tagger.scorer(dev, "dev")
        epoch = _fit(tagger, corpus.splits["train"], sentences, scorer, mesh, folder)
        reports = {"dev": _tune(tagger, dev, sentences, scorer)}
        save_model(tagger.model, folder / "model")
        if settings.score.test and "test" in corpus.splits:
            reports["test"] = _score(tagger, corpus.splits["test"], folder)
        metrics = tagger.metrics(tagger.model.rule, **reports) | {"best_epoch": epoch}
        write_json(folder / "metrics.json", metrics)
        if settings.score.test and "unlabelled" in corpus.splits:
            _submit(tagger, corpus, folder)
    return metrics


def untrained_model(corpus: Corpus, config: Config) -> Model:
    records = corpus.splits["train"]
    lengths = [end - start for record in records for start, end in record.sentences()]
    worth_compiling = math.ceil(len(lengths) / (BATCHES_PER_BUCKET * config.train.batch_size))
    widths = choose_widths(lengths, min(config.train.buckets, worth_compiling))
    return Model(config, Vocabulary.build(records, config.model), corpus.vectors, widths, parsers_of(records))


def make_trainer(tagger: Tagger, records: Sequence[Record], mesh: Mesh) -> Trainer:
    model, config = tagger.model, tagger.model.config
    tags = gold_tags(records, model.tags)
    schedule = Schedule(tagger.encode(records), tags, model.widths, config.train, config.seed, mesh.size)
    return Trainer(tagger.architecture, schedule, config, mesh)


def _fit(
    tagger: Tagger, records: Sequence[Record], dev: Sentences, scorer: Scorer, mesh: Mesh, folder: epath.Path
) -> int:
    """Leaves the tagger with the best weights, and gives their epoch."""
    config = tagger.model.config
    cheap = Rule("x_only" if config.train.branch_weight else "plain")  # The X head needs its own loss to stand alone.
    inform(
        f"Training on {len(records)} records with {len(tagger.model.tags.labels)} labels, "
        f"on {mesh.size} {mesh.devices.flat[0].platform} device(s), in {folder}"
    )

    def dev_score(weights: Weights) -> float:
        tagger.model = dataclasses.replace(tagger.model, weights=weights)
        return scorer.metric(tagger.spans(dev, [cheap])[cheap], config.rules.metric)

    weights, epoch = fit(make_trainer(tagger, records, mesh), config, dev_score, folder)
    tagger.model = dataclasses.replace(tagger.model, weights=weights)
    return epoch


def _tune(tagger: Tagger, records: Sequence[Record], dev: Sentences, scorer: Scorer) -> dict[str, Any]:
    """Leaves the tagger with its rules, and gives their dev scores."""
    inform("Tuning the rules on dev")
    config = tagger.model.config
    found = tagger.spans(dev, [rule for name in rule_names(config) for rule in candidates(name, config.rules)])
    rules, best = choose(found, scorer, config.rules)
    chosen = best if config.rules.rule == "auto" else config.rules.rule
    tagger.model = dataclasses.replace(tagger.model, rules=rules, rule=chosen)
    return tagger.reports(records, scorer, {rule: found[rule] for rule in rules.values()})


def _score(tagger: Tagger, records: Sequence[Record], folder: epath.Path) -> dict[str, Any]:
    model = tagger.model
    write_records(folder / "predictions" / "test.jsonl", tagger.predict(records, model.rules[model.rule]))
    found = tagger.spans(tagger.encode(records), list(model.rules.values()))
    return tagger.reports(records, tagger.scorer(records, "test"), found)


def _submit(tagger: Tagger, corpus: Corpus, folder: epath.Path) -> None:
    """Writes predictions for a test file without labels, and for MAVEN's the official submission."""
    predicted = tagger.predict(corpus.splits["unlabelled"], tagger.model.rules[tagger.model.rule])
    write_records(folder / "predictions" / "unlabelled.jsonl", predicted)
    if maven.has_candidates(predicted):
        for name, content in maven.submission(predicted, maven.type_ids(corpus.splits["train"])).items():
            write_bytes(folder / "submission" / name, content)
        inform(f"The submission for the unlabelled test file is {folder / 'submission' / 'submission.zip'}")
