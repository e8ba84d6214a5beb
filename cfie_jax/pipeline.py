"""One run: prepare, train, tune the rules on dev, score, and write the run folder."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from etils import epath

from cfie_jax import augmentation, hosts, run_folder
from cfie_jax.config import CocoConfig, Config, MaskConfig, RulesConfig
from cfie_jax.config_files import ConfigLike, resolve
from cfie_jax.corpus.records import Record, write_records
from cfie_jax.corpus.splits import load_splits, sample
from cfie_jax.effects import Rule
from cfie_jax.evaluation import maven
from cfie_jax.evaluation.decoding import Spans
from cfie_jax.evaluation.folds import mean_of_folds
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.files import PathLike, absolute, digest, read_versioned, write_bytes, write_json
from cfie_jax.fitting import fit_weights, tune_rules, untrained_model
from cfie_jax.mesh import keep_compilations, make_mesh
from cfie_jax.messages import CfieError, inform
from cfie_jax.model_folder import Model, load_model, save_model
from cfie_jax.preparation import Corpus, prepare, pretrained_parts
from cfie_jax.rebalancing import rebalance
from cfie_jax.reporting.run_report import Scored, report_page
from cfie_jax.tagger import METRICS_FORMAT, Tagger
from cfie_jax.training.log import read_log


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
        hosts.from_leader(lambda: write_json(folder / "metrics.json", metrics))
    return metrics


def augment(config: Config, folder: epath.Path, model: PathLike | None = None) -> dict[str, Any]:
    """The CoCo stage alone. Gives the content of counterfactuals.json."""
    if config.data.folds and config.data.fold is None:
        raise CfieError("augment takes one fold at a time. Choose it with --config.data.fold=0.")
    backbone = None if model is None else load_model(model)
    return _generate(*_prepared(config, folder), config, folder, None, backbone)


def _prepared(config: Config, folder: epath.Path) -> tuple[Corpus, dict[str, str]]:
    """The corpus and its hashes. The first host prepares it, and the others open only what is pretrained."""
    keep_compilations()
    if hosts.count() == 1:
        return _prepare(config, folder)

    def portable() -> tuple[Corpus, dict[str, str]]:
        corpus, hashes = _prepare(config, folder)
        return dataclasses.replace(corpus, vectors=None, encoder=None), hashes

    hosts.check_shared(folder)
    corpus, hashes = hosts.from_leader(portable)
    vectors, encoder = pretrained_parts(config)
    corpus = dataclasses.replace(corpus, vectors=vectors, encoder=encoder)
    if len({digest([run_folder.identity(each), own]) for each, own in hosts.gathered((config, corpus.hashes()))}) > 1:
        raise hosts.SharedError("The hosts differ in their settings, vectors or encoder. Give all the same command.")
    return corpus, hashes


def _prepare(config: Config, folder: epath.Path) -> tuple[Corpus, dict[str, str]]:
    """A folder that holds another run is refused as early as that can be known."""
    run_folder.check(folder, config, {})
    splits = load_splits(config)
    hashes = run_folder.data_hashes(splits)
    run_folder.check(folder, config, hashes)
    corpus = prepare(splits, config)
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
        if given is None and not hosts.from_leader((own / "metrics.json").exists):
            inform("Training the backbone, which will check the candidates")
            score = dataclasses.replace(config.score, test=False)
            run(dataclasses.replace(config, coco=CocoConfig(), score=score), own, store)
        return Tagger(given or load_model(own), make_mesh())

    with run_folder.claim(folder, config, hashes, [device.device_kind for device in make_mesh().devices.flat]):
        counts = hosts.from_leader(lambda: augmentation.finished(folder))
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
        generated = hosts.from_leader(lambda: augmentation.generated_records(folder, config))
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
        notes["best_epoch"] = fit_weights(tagger, corpus, sentences, scorer, mesh, trained_in or folder)
        if config.train.second_stage != "none":
            notes["second_stage"] = rebalance(tagger, corpus.splits["train"], sentences, scorer)
        if config.score.sample:
            dev, notes["sample"] = sample(dev, config.score.sample), config.score.sample
            sentences, scorer = tagger.encode(dev), tagger.scorer(dev, "dev")
        tried = tune_rules(tagger, sentences, scorer)
        scored = Scored("dev", dev, scorer, {name: tried[rule] for name, rule in tagger.model.rules.items()})
        reports = {"dev": _reports(tagger, scored)}
        hosts.from_leader(lambda: save_model(tagger.model, folder / "model"))
        if config.score.test and "test" in corpus.splits:
            scored = _score(tagger, sample(corpus.splits["test"], config.score.sample), folder)
            reports["test"] = _reports(tagger, scored)
        elif (folder / "metrics.json").exists():  # Test scores that the run already has are not thrown away.
            earlier = read_versioned(folder / "metrics.json", METRICS_FORMAT)
            reports |= {"test": earlier["test"]} if "test" in earlier else {}
        metrics = tagger.metrics(tagger.model.rule, **reports) | notes
        if scored.split == "test" or "test" not in reports:
            curve = _by_alpha(tagger.model, tried, scorer)
            page = partial(report_page, metrics, tagger.task, scored, curve)
            hosts.from_leader(lambda: write_bytes(folder / "report.html", page(read_log(trained_in or folder))))
        hosts.from_leader(lambda: write_json(folder / "metrics.json", metrics))
        if config.score.test and "unlabelled" in corpus.splits:
            predicted = tagger.predict(corpus.splits["unlabelled"], tagger.model.rules[tagger.model.rule])
            hosts.from_leader(lambda: _submit(predicted, corpus, folder))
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


def _score(tagger: Tagger, records: Sequence[Record], folder: epath.Path) -> Scored:
    model = tagger.model
    predicted, found = tagger.predict_with_spans(records, model.rules[model.rule], list(model.rules.values()))
    hosts.from_leader(lambda: write_records(folder / "predictions" / "test.jsonl", predicted))
    return Scored("test", records, tagger.scorer(records, "test"), {rule.name: found[rule] for rule in found})


def _reports(tagger: Tagger, scored: Scored) -> dict[str, Any]:
    found = {tagger.model.rules[name]: spans for name, spans in scored.found.items()}
    return tagger.reports(scored.records, scored.scorer, found)


def _by_alpha(model: Model, tried: Mapping[Rule, Spans], scorer: Scorer) -> dict[float, dict[str, Any]]:
    """The dev scores of the rule cfie at each alpha, with the offset that was chosen."""
    own = [rule for rule in tried if rule.name == "cfie" and rule.offset == model.rules["cfie"].offset]
    return {rule.alpha: scorer.report(tried[rule]) for rule in own}


def _submit(predicted: Sequence[Record], corpus: Corpus, folder: epath.Path) -> None:
    """Writes predictions for a test file without labels, and for MAVEN's the official submission."""
    write_records(folder / "predictions" / "unlabelled.jsonl", predicted)
    if maven.has_candidates(predicted):
        for name, content in maven.submission(predicted, maven.type_ids(corpus.splits["train"])).items():
            write_bytes(folder / "submission" / name, content)
        inform(f"The submission for the unlabelled test file is {folder / 'submission' / 'submission.zip'}")
