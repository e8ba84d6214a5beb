"""From a prepared corpus to trained models, one for each seed."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from cfie_jax.batching.label_names import label_features
from cfie_jax.batching.schedule import Schedule, training_widths
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.devices.hosts import SharedError
from cfie_jax.devices.programs import platform_of
from cfie_jax.effects import RULES, Rule
from cfie_jax.evaluation.tuning import every_candidate
from cfie_jax.experiment.cross_fitting import Folds, member_seed
from cfie_jax.experiment.held_out import HeldOut
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.run_folder import RunFolder
from cfie_jax.experiment.warm_start.grown_weights import carried
from cfie_jax.experiment.warm_start.label_notes import unannotated
from cfie_jax.experiment.warm_start.starting import as_decided, vocabulary_for
from cfie_jax.inference.predictor import Predictor
from cfie_jax.layers.bert_weights import read_bert
from cfie_jax.model.members import join_members, split_members
from cfie_jax.model.trained import Model
from cfie_jax.model.weights import BERT, LINK_NAMES, NAMES, Weights
from cfie_jax.support.messages import inform
from cfie_jax.syntax.annotate import parsers_of
from cfie_jax.syntax.spelling import copies_in_capitals
from cfie_jax.tasks import task_of
from cfie_jax.training.checkpoints import Checkpoint
from cfie_jax.training.fit import fit
from cfie_jax.training.monitor import DevScore
from cfie_jax.training.partial_labels import marked
from cfie_jax.training.trainer import Trainer
from cfie_jax.training.word_list import counted_weights

SMALL_CORPUS = 60_000
"""With fewer held-out tokens, even a CPU would take longer to compile more programs than they would save."""


def untrained_model(corpus: Corpus, config: Config, folds: Folds | None = None) -> Model:
    """Returns a model with its vocabulary and length buckets, and no weights yet."""
    records = corpus.splits["train"]
    encoder = corpus.encoder if config.model.tunes_bert else None
    task = task_of(as_decided(config, corpus), vocabulary_for(corpus, config), None, encoder)
    for conclusion in task.describe(records):
        inform(conclusion)
    widths = training_widths(
        task.training_sizes(_training_records(corpus, config)[0]), config.train, folds.members if folds else 1
    )
    parts = (corpus.vectors, corpus.encoder, widths, parsers_of(records))
    return Model(config, task.vocabulary, *parts, parser=corpus.parser.model if corpus.parser else None)


def _training_records(corpus: Corpus, config: Config) -> tuple[list[Record], list[int]]:
    """Returns the annotated records, any copies in capitals and the model-labelled ones, and each copy's original."""
    annotated = corpus.splits["train"]
    copies = copies_in_capitals(annotated) if config.model.recase else {}
    return [*annotated, *copies.values(), *corpus.pseudo_labelled], list(copies)


def members_can_finish(folders: Iterable[RunFolder], folds: Folds) -> bool:
    """Returns whether every member of these stopped runs has a best epoch."""
    return all(has_best(folder.of_member(member)) for folder in folders for member in range(folds.members))


def has_best(folder: RunFolder) -> bool:
    folder.set_damage_aside()
    with contextlib.closing(Checkpoint(folder.path / "checkpoints" / "best")) as best:
        return best.step is not None


class _Job(NamedTuple):
    """One set of weights to train: a run's only one, or one of its members."""

    run: Config
    member: int
    folder: RunFolder


def fit_models(
    predictor: Predictor,
    corpus: Corpus,
    splits: Mapping[str, HeldOut],
    runs: Mapping[Config, RunFolder],
    folds: Folds | None = None,
) -> dict[Config, tuple[Model, int]]:
    """Trains the predictor's model for each of the runs, which differ only in their seeds.

    Each resumes from its folder if that has a checkpoint. Returns each model with its best weights, and their epoch.
    With `folds` a model has several members, and the epoch is the first one's.
    """
    config = predictor.model.config
    # Without a loss of its own the X head cannot stand alone, and a CRF's bypasses the transitions.
    rule, dev = Rule("x_only" if config.train.branch_weight and not config.model.crf else "plain"), splits["dev"]
    evaluator = functools.cache(lambda: predictor.evaluator(dev.sentences, RULES[rule.name].reads, dev.scorer))

    def dev_score(weights: Weights) -> Callable[[], float]:
        return functools.partial(evaluator().find(weights, [rule]).metric, rule, config.rules.metric)

    def compile_inference() -> None:
        corpora = [split.sentences for split in splits.values()]
        if predictor.hardware.few_programs or sum(corpus.lengths.sum() for corpus in corpora) < SMALL_CORPUS:
            predictor.precompile(corpora, dev.scorer, [*every_candidate(config), rule])

    return train_models(predictor, corpus, runs, folds, dev_score, compile_inference)


def train_models(
    predictor: Predictor,
    corpus: Corpus,
    runs: Mapping[Config, RunFolder],
    folds: Folds | None,
    dev_score: DevScore,
    compile_inference: Callable[[], None],
) -> dict[Config, tuple[Model, int]]:
    """As `fit_models`, for any way of scoring dev."""
    model, config, records, mesh = predictor.model, predictor.model.config, corpus.splits["train"], predictor.mesh
    labels = "" if model.vocabulary.parses else f" with {len(model.vocabulary.every_count)} labels"
    inform(
        f"Training on {len(records) + len(corpus.pseudo_labelled)} records{labels}, "
        f"on {mesh.size} {platform_of(mesh)} device(s) with products in {predictor.precision}, "
        f"in {', '.join(map(str, runs.values()))}"
    )
    if config.model.encoder == "word_list":
        weights = counted_weights(*predictor.training_set(records), len(model.vocabulary.words), model.tags.size)
        return {run: (dataclasses.replace(model, config=run, weights=weights), 0) for run in runs}

    def train(together: Sequence[_Job]) -> dict[_Job, tuple[Weights, int]]:
        if folds:
            inform(f"Member {', '.join(str(job.member + 1) for job in together)} of {len(members)}")
        with contextlib.closing(trainer_for(together)) as trainer:
            results = fit(trainer, config.train, dev_score, [job.folder.path for job in together], compile_inference)
        if config.model.tunes_bert and corpus.start and not corpus.start.config.model.tunes_bert:
            average = functools.partial(trainer.averaged_with_start, share=config.train.frozen_share)
            results = [(average(index, weights), epoch) for index, (weights, epoch) in enumerate(results)]
        return dict(zip(together, results, strict=True))

    trainer_for = _trainers(predictor, corpus, folds)
    members = range(folds.members if folds else 1)
    jobs = {run: [_Job(run, each, folder.of_member(each)) for each in members] for run, folder in runs.items()}
    every_job = list(itertools.chain(*jobs.values()))
    for job in every_job:
        if not config.train.finish:
            job.folder.set_damage_aside()
        elif not has_best(job.folder):
            raise SharedError(f"{job.folder} has not finished an epoch. Run the command without --finish.")
    trained: dict[_Job, tuple[Weights, int]] = {}
    for group in _at_the_same_step(every_job, max(len(runs), predictor.hardware.seeds_together)):
        try:
            trained |= train(group)
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # A program that has run before raises the latter.
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            kind = "members" if folds else "seeds"
            inform(f"{len(group)} {kind} do not fit in the device's memory together, so they are trained in turn.")
    models = {}
    for run in runs:
        by_member, epochs = zip(*(trained.get(job) or train([job])[job] for job in jobs[run]), strict=True)
        models[run] = dataclasses.replace(model, config=run, weights=join_members(by_member)), epochs[0]
    return models


def _trainers(predictor: Predictor, corpus: Corpus, folds: Folds | None) -> Callable[[Sequence[_Job]], Trainer]:
    """Returns what makes the trainer of some jobs. All trainers share the encoded corpus and their programs."""
    model, config, mesh, start = predictor.model, predictor.model.config, predictor.mesh, corpus.start
    names = label_features(model.vocabulary, config.model, model.vectors, corpus.descriptions)
    named = dict(zip((NAMES, LINK_NAMES), names, strict=False))
    pretrained = dict(named)
    if model.encoder and config.model.tunes_bert and not (start and start.config.model.tunes_bert):
        depth = max(model.encoder.spec.layer_numbers(config.model.bert_layers))
        pretrained |= {BERT + name: weight for name, weight in read_bert(model.encoder, depth).items()}
    records, copied = _training_records(corpus, config)
    sentences, tags = predictor.training_set(records)
    lacking = [unannotated(record) for record in records]
    if unsure := set().union(*lacking):
        tags = marked(tags, sentences, np.array([bool(each) for each in lacking])[model.task.training_owners(records)])
    sentences, few_programs = sentences.without_unused_pieces(), predictor.hardware.few_programs
    left_out: list[Any] = [None]
    if folds:
        by_record = np.pad(
            np.hstack([folds.left_out, folds.left_out[:, copied]]), ((0, 0), (0, len(corpus.pseudo_labelled)))
        )
        left_out = list(by_record[:, model.task.training_owners(records)])
    schedule = functools.partial(Schedule, sentences, tags, model.widths, config.train)
    last: Trainer | None = None

    def trainer_for(jobs: Sequence[_Job]) -> Trainer:
        nonlocal last
        starts = []
        if start:  # A member that the start model lacks goes on from its first.
            members = dict(enumerate(split_members(start.weights)))
            chosen = (members.get(job.member, members[0]) for job in jobs)
            starts = [carried(each, start.vocabulary, model.vocabulary, config.model, named) for each in chosen]
        seeds = [(member_seed(job.run.seed, job.member), left_out[job.member]) for job in jobs]
        schedules = [schedule(seed, mesh.size, few_programs, own) for seed, own in seeds]
        last = Trainer(predictor.architecture, schedules, config.train, mesh, pretrained, starts, unsure, like=last)
        return last

    return trainer_for


def _at_the_same_step(jobs: Sequence[_Job], most: int) -> list[list[_Job]]:
    """Returns groups of two to `most` jobs whose checkpoints are at one step, so that they can go on together."""
    by_step = defaultdict(list)
    for job in jobs if min(most, len(jobs)) > 1 else ():
        with contextlib.closing(Checkpoint(job.folder.path / "checkpoints" / "latest")) as latest:
            by_step[latest.step].append(job)
    groups = []
    for same in by_step.values():
        size = math.ceil(len(same) / math.ceil(len(same) / most))  # Groups of one size share their programs.
        groups += [same[start : start + size] for start in range(0, len(same), size)]
    return [group for group in groups if len(group) > 1]
