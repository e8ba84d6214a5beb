"""One run: prepare, train, tune the rules on dev, score, and write the run folder."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath
from jax.sharding import Mesh

from cfie_jax import augmentation, run_folder
from cfie_jax.batching.buckets import choose_widths
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.label_names import name_vectors, part_vectors
from cfie_jax.batching.schedule import Schedule
from cfie_jax.config import CocoConfig, Config, MaskConfig, RulesConfig
from cfie_jax.config_files import ConfigLike, resolve
from cfie_jax.corpus.records import Record, write_records
from cfie_jax.corpus.splits import load_splits, sample
from cfie_jax.effects import Rule
from cfie_jax.evaluation import maven
from cfie_jax.evaluation.folds import mean_of_folds
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import candidates, choose, rule_names
from cfie_jax.files import PathLike, absolute, digest, read_versioned, write_bytes, write_json
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.mesh import keep_compilations, make_mesh
from cfie_jax.messages import CfieError, inform
from cfie_jax.model.weights import BERT, NAMES, Weights
from cfie_jax.model_folder import Model, load_model, save_model
from cfie_jax.preparation import Corpus, prepare
from cfie_jax.rebalancing import rebalance
from cfie_jax.syntax.annotate import parsers_of
from cfie_jax.tagger import METRICS_FORMAT, Tagger
from cfie_jax.tasks import learn_vocabulary, task_of
from cfie_jax.training.loop import Trainer, fit
from cfie_jax.training.word_list import counted_weights

BATCHES_PER_BUCKET = 16
"""A small corpus gets fewer buckets: compiling one would cost more than its padding saves."""


def train(config: ConfigLike, workdir: PathLike) -> dict[str, Any]:
    """Trains a model in `workdir`, or resumes the one that is there, and gives the content of metrics.json.

    Args:
        config: `FILE[:variant,...]`, a shipped config's name, or a ConfigDict from `load_config`.
        workdir: the run folder. One that holds another config's run is refused. With folds, it gets a run for each.
    """
    settings, folder = resolve(config), absolute(workdir)
    if not settings.data.folds or settings.data.fold is not None:
        return run(settings, folder)
    folds = {
        folder / f"fold{fold}": dataclasses.replace(settings, data=dataclasses.replace(settings.data, fold=fold))
        for fold in range(settings.data.folds)
    }
    for own, each in folds.items():
        run_folder.check(own, each, {})
    with run_folder.claim(folder, settings, {}, []):
        metrics = mean_of_folds([run(each, own) for own, each in folds.items()])
        write_json(folder / "metrics.json", metrics)
    return metrics


def augment(config: Config, folder: epath.Path, model: PathLike | None = None) -> dict[str, Any]:
    """The CoCo stage alone. Gives the content of counterfactuals.json."""
    if config.data.folds and config.data.fold is None:
        raise CfieError("augment takes one fold at a time. Choose it with --config.data.fold=0.")
    backbone = None if model is None else load_model(model)
    return _generate(*_prepared(config, folder), config, folder, None, backbone)


def _prepared(config: Config, folder: epath.Path) -> tuple[Corpus, dict[str, str]]:
    """The corpus and its hashes. A folder that holds another run is refused as early as that can be known."""
    run_folder.check(folder, config, {})
    splits = load_splits(config)
    hashes = run_folder.data_hashes(splits)
    run_folder.check(folder, config, hashes)
    corpus = prepare(splits, config)
    keep_compilations()
    return corpus, hashes | corpus.hashes()


def _generate(
    corpus: Corpus,
    hashes: dict[str, str],
    config: Config,
    folder: epath.Path,
    store: epath.Path | None,
    given: Model | None = None,
) -> dict[str, Any]:
    """Runs the CoCo stage unless it has run. With no `given` backbone, one is trained in `backbone/`."""

    def backbone() -> Tagger:
        own = folder / "backbone"
        if given is None and not (own / "metrics.json").exists():
            inform("Training the backbone, which will check the candidates")
            score = dataclasses.replace(config.score, test=False)
            run(dataclasses.replace(config, coco=CocoConfig(), score=score), own, store)
        return Tagger(given or load_model(own), make_mesh())

    with run_folder.claim(folder, config, hashes, [device.device_kind for device in make_mesh().devices.flat]):
        counts = augmentation.finished(folder)
        if counts is None:
            return augmentation.run_stage(corpus, config, backbone, folder)
    if given is not None and counts["backbone"] not in (None, given.weights_sha256()):
        raise CfieError(f"{folder} holds records that another model checked. Choose another --workdir.")
    inform(f"Keeping the generated records that are in {folder}")
    return counts


def run(config: Config, folder: epath.Path, store: epath.Path | None = None) -> dict[str, Any]:
    """`store` holds the checkpoints and the log, where runs that differ only after training share them."""
    corpus, hashes = _prepared(config, folder)
    notes: dict[str, Any] = {}
    if config.coco.generators:
        notes["generated"] = _generate(corpus, hashes, config, folder, store)["steps"]
        generated = augmentation.generated_records(folder, config)
        hashes |= run_folder.data_hashes({run_folder.GENERATED: generated})
        corpus = dataclasses.replace(corpus, splits=corpus.splits | {"train": corpus.splits["train"] + generated})

    trained_in = store and store / digest(run_folder.identity(training_form(config)) | hashes)[:12]
    mesh = make_mesh()
    devices = [device.device_kind for device in mesh.devices.flat]
    with contextlib.ExitStack() as claims:
        claims.enter_context(run_folder.claim(folder, config, hashes, devices))
        if trained_in is not None:
            claims.enter_context(run_folder.claim(trained_in, training_form(config), hashes, devices))
        tagger = Tagger(untrained_model(corpus, config), mesh)
        if pairing := tagger.model.vocabulary.pairing:
            pairing.describe(corpus.splits["train"])
        dev = corpus.splits["dev"]
        sentences, scorer = tagger.encode(dev), tagger.scorer(dev, "dev")
        notes["best_epoch"] = _fit(tagger, corpus, sentences, scorer, mesh, trained_in or folder)
        if config.train.second_stage != "none":
            notes["second_stage"] = rebalance(tagger, corpus.splits["train"], sentences, scorer)
        if config.score.sample:
            dev, notes["sample"] = sample(dev, config.score.sample), config.score.sample
            sentences, scorer = tagger.encode(dev), tagger.scorer(dev, "dev")
        reports = {"dev": _tune(tagger, dev, sentences, scorer)}
        save_model(tagger.model, folder / "model")
        if config.score.test and "test" in corpus.splits:
            reports["test"] = _score(tagger, sample(corpus.splits["test"], config.score.sample), folder)
        elif (folder / "metrics.json").exists():  # Test scores that the run already has are not thrown away.
            earlier = read_versioned(folder / "metrics.json", METRICS_FORMAT)
            reports |= {"test": earlier["test"]} if "test" in earlier else {}
        metrics = tagger.metrics(tagger.model.rule, **reports) | notes
        write_json(folder / "metrics.json", metrics)
        if config.score.test and "unlabelled" in corpus.splits:
            _submit(tagger, corpus, folder)
    return metrics


def training_form(config: Config) -> Config:
    """The config without the settings that matter only after training, or only through the generated records."""
    return Config(
        task=config.task,
        seed=config.seed,
        data=config.data,
        model=config.model,
        mask=MaskConfig(scope="none"),
        train=dataclasses.replace(config.train, second_stage="none"),
        rules=RulesConfig(metric=config.rules.metric),
    )


def untrained_model(corpus: Corpus, config: Config) -> Model:
    records = corpus.splits["train"]
    vocabulary = learn_vocabulary(records, config)
    task = task_of(config, vocabulary, None, corpus.encoder if config.model.tunes_bert else None)
    sizes = (task.training_set(records)[0] if vocabulary.pairing else task.encode(records)).sizes
    worth_compiling = math.ceil(len(sizes) / (BATCHES_PER_BUCKET * config.train.batch_size))
    widths = choose_widths(sizes.tolist(), min(config.train.buckets, worth_compiling))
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


def _fit(tagger: Tagger, corpus: Corpus, dev: Sentences, scorer: Scorer, mesh: Mesh, folder: epath.Path) -> int:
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


def _tune(tagger: Tagger, records: Sequence[Record], dev: Sentences, scorer: Scorer) -> dict[str, Any]:
    """Leaves the tagger with its rules, and gives their dev scores."""
    inform("Tuning the rules on dev")
    config = tagger.model.config
    found = tagger.spans(dev, [rule for name in rule_names(config) for rule in candidates(name, config.rules)])
    # A relation's X head does not see the arguments' types, which often settle the label.
    rules, best = choose(found, scorer, config.rules, "plain" if config.task == "re" else "x_only")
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
