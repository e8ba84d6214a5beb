"""One run from start to end: prepare, augment, fit, tune and score."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from cfie_jax.config.loading import ConfigLike, refuse_idle_in_file, resolve
from cfie_jax.config.schema import Config
from cfie_jax.devices import hosts, timings
from cfie_jax.devices.hardware import options_for
from cfie_jax.devices.mesh import enable_compile_cache, make_mesh
from cfie_jax.devices.programs import platform_of
from cfie_jax.evaluation.metrics import mean_of_folds
from cfie_jax.experiment.augmentation import Generation, with_generated
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.fitting import fit_models, has_best, members_can_finish, untrained_model
from cfie_jax.experiment.held_out import dev_from_first_stage, held_out, with_lost_sentences
from cfie_jax.experiment.identity import TUNED, identity, training_config, training_name
from cfie_jax.experiment.parser_run import run_parser, with_own_trees
from cfie_jax.experiment.preparation import Corpus, as_private_as_data, pretrained_parts, with_encoder_at
from cfie_jax.experiment.run_folder import BACKBONE, FIRST, RunFolder
from cfie_jax.experiment.scoring import tune_and_score
from cfie_jax.experiment.stages import before_last_stage, encoder_choice, has_stages, in_one_stage
from cfie_jax.experiment.warm_start.label_notes import label_notes, of_every_fold
from cfie_jax.experiment.warm_start.learnt_from import keep_data, note_in_cache, with_run
from cfie_jax.experiment.warm_start.pseudo_labels import with_pseudo_labels
from cfie_jax.experiment.warm_start.starting import open_start, prepare_run
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.files import PathLike, absolute, digest
from cfie_jax.support.messages import CfieError, inform

Runs = Mapping[Config, RunFolder]
"""Runs that differ only in their seeds."""


def train(config: ConfigLike, workdir: PathLike) -> dict[str, Any]:
    """Trains a model, tunes its rules on dev and scores it. If the workdir has a checkpoint, training resumes.

    Args:
        config: `FILE[:variant,...]`, a shipped config's name, or a ConfigDict from `load_config`.
        workdir: The run folder, on a disk or at a `gs://` address. With `data.folds` it gets a folder for each fold.

    Returns:
        The content of metrics.json.

    Raises:
        CfieError: If the config or the data cannot be used, or the workdir holds a run with other settings or data.

    Example:
        metrics = cfie_jax.train("demo", "runs/demo")
        print(metrics["test"][metrics["rule"]]["macro_f1"])
    """
    settings, folder = resolve(config), RunFolder(absolute(workdir))
    refuse_idle_in_file(config, [settings])
    if not settings.data.folds or settings.data.fold is not None:
        return run({settings: folder})[0]
    folds = {
        replace(settings, data=replace(settings.data, fold=fold)): folder / f"fold{fold}"
        for fold in range(settings.data.folds)
    }
    for fold, fold_folder in folds.items():
        fold_folder.check(fold, {})
    with as_private_as_data(settings, folder.path), timings.recording() as spent, folder.claim(settings, {}):
        metrics = mean_of_folds([run({fold: fold_folder})[0] for fold, fold_folder in folds.items()])
        metrics["label_notes"] = of_every_fold([fold["label_notes"] for fold in metrics["folds"]])
        folder.write_metrics(metrics)
        folder.write_timings(spent.to_json())
    return metrics


def augment(config: Config, folder: RunFolder, backbone: PathLike | None = None) -> dict[str, Any]:
    """Runs the CoCo stage alone. Returns the content of counterfactuals.json."""
    if config.data.folds and config.data.fold is None:
        raise CfieError("augment takes one fold at a time. Choose it with --config.data.fold=0.")
    model = None if backbone is None else load_model(backbone)
    with as_private_as_data(config, folder.path):
        return _generate(_prepare(config, folder), config, folder, None, model)


def seeds_at_once(config: Config) -> int:
    """Returns how many seeds of a config `run` takes. It is one if each seed has other data or another start."""
    return (
        1
        if config.coco.generators or has_stages(config)
        else options_for(config.hardware, platform_of(make_mesh())).seeds_together
    )


def run(runs: Runs, store: RunFolder | None = None) -> list[dict[str, Any]]:
    """Does the runs, which share their compiled programs. Returns the content of each one's metrics.json.

    With a `store`, checkpoints and logs go there, so that runs which differ only after training share them.
    """
    runs = {folder.settings(config): folder for config, folder in runs.items()}
    config, folder = next(iter(runs.items()))
    with as_private_as_data(config, folder.path), timings.recording() as spent:
        with timings.stage("prepare"):
            corpus = _prepare(config, folder, store)
        if config.task == "parser":
            metrics = run_parser(corpus, config, folder)
            folder.write_timings(spent.to_json())
            return [metrics]
        notes: dict[str, Any] = {"overlap": corpus.overlap} | ({"start": corpus.start_notes} if corpus.start else {})
        notes |= {"parser": corpus.parser_notes} if corpus.parser_notes else {}
        if config.coco.generators:
            with timings.stage("augment"):
                notes["generated"] = _generate(corpus, config, folder, store)["steps"]
                corpus = with_generated(corpus, config, folder)
        return _fit_and_score(corpus, runs, store, notes, spent)


def _prepare(config: Config, folder: RunFolder, store: RunFolder | None = None) -> Corpus:
    corpus = with_own_trees(_read(config, folder), config, folder, store)
    return with_pseudo_labels(corpus, config) if corpus.start else corpus


def _read(config: Config, folder: RunFolder) -> Corpus:
    """The first host reads and parses the corpus. The others receive it, and open the pretrained parts themselves."""

    def on_leader() -> Corpus:
        folder.check(config, {})  # A folder that holds another run is refused as early as that can be known.
        (splits, overlap, _), hashes = folder.split_corpus(config)
        folder.check(config, hashes)
        corpus = prepare_run(splits, folder.as_begun(config), folder.began_earlier())
        return replace(corpus, overlap=overlap, split_hashes=hashes | corpus.split_hashes)

    enable_compile_cache()
    if hosts.count() == 1:
        return on_leader()
    hosts.check_shared(folder.path)

    def without_pretrained_parts() -> tuple[Corpus, str | None]:
        whole = on_leader()
        return replace(whole, vectors=None, encoder=None, start=None), whole.encoder.commit if whole.encoder else None

    corpus, commit = hosts.from_leader(without_pretrained_parts)
    vectors, encoder = pretrained_parts(with_encoder_at(config, commit))
    corpus = replace(corpus, vectors=vectors, encoder=encoder, start=open_start(config))
    if len(set(hosts.all_gather(digest([identity(config), config.hardware, corpus.hashes()])))) > 1:
        raise hosts.SharedError("The hosts differ in their settings, vectors or encoder. Give all the same command.")
    return corpus


def _generate(
    corpus: Corpus, config: Config, folder: RunFolder, store: RunFolder | None, backbone: Model | None = None
) -> dict[str, Any]:
    """Runs the CoCo stage, unless it has run. Returns its counts. A backbone is trained if one is needed."""
    with folder.claim(config, corpus.hashes()):
        if (counts := folder.read_generation_counts()) is None:
            generation = Generation(corpus, config)  # It refuses bad input before a backbone is trained.
            if not config.coco.needs_backbone:
                return generation.run(None, folder)
            return generation.run(backbone or _backbone(corpus, config, folder / BACKBONE, store), folder)
    if backbone is not None and counts["backbone"] not in (None, backbone.weights_sha256()):
        raise CfieError(f"{folder} holds records that another model checked. Choose another --workdir.")
    inform(f"Keeping the generated records that are in {folder}")
    return counts


def _backbone(corpus: Corpus, config: Config, folder: RunFolder, store: RunFolder | None) -> Model:
    """Returns the config's model as trained without generated records, training it unless the folder has it."""
    if not hosts.from_leader(folder.read_metrics):
        inform("Training the backbone, which will check the candidates")
        if judges := config.coco.judges:
            config = replace(config, train=replace(config.train, cross_fit=judges, cross_fit_up_to=sys.maxsize))
        _run_within(store, in_one_stage(config), folder, corpus)
    return load_model(folder.path)


def _run_within(store: RunFolder | None, config: Config, folder: RunFolder, corpus: Corpus | None) -> None:
    """Does a run that serves another, on that one's corpus if it is given."""
    if corpus is None:
        run({config: folder}, store)
        return
    with timings.recording() as spent:
        _fit_and_score(replace(corpus, graphs={}), {config: folder}, store, {"overlap": corpus.overlap}, spent)


def _fit_and_score(
    corpus: Corpus, runs: Runs, store: RunFolder | None, notes: Mapping[str, Any], spent: timings.Timings
) -> list[dict[str, Any]]:
    with contextlib.ExitStack() as claims:
        asked, folder = next(iter(runs.items()))
        hashes = corpus.hashes() | encoder_choice(corpus, asked, folder)
        known = corpus.start.vocabulary if corpus.start else None
        for config, each in runs.items():
            claims.enter_context(each.claim(config, hashes))
        if corpus.is_prose:
            runs = {replace(each, data=replace(each.data, sentences="prose")): own for each, own in runs.items()}
        if corpus.start:  # Its weights decide.
            reads = corpus.start.config.model.tree_features
            runs = {replace(each, model=replace(each.model, tree_features=reads)): own for each, own in runs.items()}
        asked, trained_in = next(iter(runs)), dict(runs)
        if has_stages(asked):
            is_cut_short = asked.train.finish and TUNED in hashes and not has_best(folder)  # Its first model serves.
            last = before_last_stage(
                corpus, asked, folder, TUNED in hashes and not is_cut_short, partial(_run_within, store)
            )
            corpus, runs = last.corpus, {last.config: folder}
            hashes, notes = hashes | last.hashes, {**notes, **last.notes}
            trained_in = {last.config: folder / FIRST if is_cut_short else folder}
        if store is not None:
            for config in runs:
                trained_in[config] = store / training_name(config, hashes)
                claims.enter_context(trained_in[config].claim(training_config(config), hashes))
        with timings.stage("prepare"):
            first = next(iter(runs))
            folds = Folds.of(corpus.splits["train"], first, corpus.seen)
            predictor = Predictor(untrained_model(corpus, first, folds))
            if first.train.finish and folds and not members_can_finish(trained_in.values(), folds):
                inform("Some members have not finished an epoch, so the first one alone is the model.")
                folds = None
            notes = {**notes, "label_notes": label_notes(predictor.model.vocabulary, known, corpus.splits, first)}
            seen = with_run(corpus.seen, corpus.splits, folds)
            splits = held_out(predictor, corpus, folds, seen)
            notes["overlap"] = with_lost_sentences(notes["overlap"], splits)
        with timings.stage("train"):
            trained = fit_models(predictor, corpus, splits, trained_in, folds)
        if corpus.first:
            splits |= dev_from_first_stage(
                corpus.first, predictor, corpus, splits["dev"], partial(with_run, corpus.seen, corpus.splits)
            )
        results = []
        for config, folder in runs.items():
            model, epoch = trained[config]
            summary = {**notes, "best_epoch": epoch} | ({"members": folds.members} if folds else {})
            summary |= {"finish": True} if config.train.finish else {}
            with timings.stage("write"):
                keep_data(folder, corpus, seen, config)
            results += [
                tune_and_score(predictor.with_model(model), corpus, splits, summary, folder, trained_in[config])
            ]
            note_in_cache(folder)
        seeds = [config.seed for config in runs]
        hardware = {"seeds": seeds, "hardware": predictor.hardware.name, "products": predictor.precision}
        for folder in runs.values():
            folder.write_timings(spent.to_json() | hardware)
    return results
