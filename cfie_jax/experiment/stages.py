"""What a run may train before its own model: one on the frozen encoder, one that labels raw text, or a teacher."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from cfie_jax.config.schema import CocoConfig, Config
from cfie_jax.corpus.records import Record, finds_spans, labels_of
from cfie_jax.devices import hosts, timings
from cfie_jax.experiment.distilling import open_teacher
from cfie_jax.experiment.held_out import OUT_OF_FOLD
from cfie_jax.experiment.identity import PSEUDO_LABELLED, TUNED, data_hashes
from cfie_jax.experiment.model_labels import OWN_SHARE, confident, unlabelled_sentences, variations
from cfie_jax.experiment.preparation import Corpus, teacher_config
from cfie_jax.experiment.run_folder import FIRST, TEACHER, RunFolder
from cfie_jax.experiment.unfreezing import tunes_encoder, unfrozen
from cfie_jax.experiment.warm_start.starting import as_decided, vocabulary_for
from cfie_jax.inference.extractor import Extractor
from cfie_jax.model.members import split_members
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.messages import inform
from cfie_jax.syntax.annotate import annotate
from cfie_jax.tasks import task_of

MODEL_LABELLED = "model_labelled"
Train = Callable[[Config, RunFolder, Corpus | None], object]
"""Does a run in a folder, on the given corpus or else on its config's."""


@dataclass(frozen=True)
class LastStage:
    """What a run's own model is trained from."""

    config: Config
    corpus: Corpus
    hashes: dict[str, str] = field(default_factory=dict)
    """What decides its training, beside the config and the corpus."""
    notes: dict[str, Any] = field(default_factory=dict)


def has_stages(config: Config) -> bool:
    return may_tune_encoder(config) or bool(config.data.unlabelled or config.train.teacher)


def may_tune_encoder(config: Config) -> bool:
    return config.train.tune_encoder != "never" and config.model.encoder == "bert" and config.model.bert_frozen


def in_one_stage(config: Config) -> Config:
    """Returns the config of a model that only serves another: it learns from no other model, and is not tested."""
    return replace(
        config,
        data=replace(config.data, unlabelled=None),
        train=replace(config.train, tune_encoder="never", teacher=None),
        score=replace(config.score, test=False),
        coco=CocoConfig(),
    )


def encoder_choice(corpus: Corpus, config: Config, folder: RunFolder) -> dict[str, str]:
    """Returns, for the run's hashes, whether its encoder is tuned. A run keeps its choice on any other machine."""

    def is_tuned() -> bool:
        if (begun := folder.begun_with()) is not None:
            return begun.get(TUNED) == "yes"
        if corpus.start and corpus.start.config.model.tunes_bert:
            return True
        task = task_of(as_decided(config, corpus), vocabulary_for(corpus, config), None, corpus.encoder)
        return tunes_encoder(
            task, corpus.splits["train"], corpus.splits["dev"], OWN_SHARE * bool(config.data.unlabelled)
        )

    return {TUNED: "yes"} if may_tune_encoder(config) and hosts.from_leader(is_tuned) else {}


def before_last_stage(corpus: Corpus, config: Config, folder: RunFolder, tunes: bool, train: Train) -> LastStage:
    """Trains the earlier models, unless the folder has them."""
    last, notes = replace(config, train=replace(config.train, tune_encoder="never")), dict[str, Any]()
    hashes = {}
    if config.train.teacher:
        corpus = replace(corpus, teacher=(labeller := _teacher(corpus, config, folder, train)))
    if tunes or (config.data.unlabelled and not config.train.teacher):
        first = _first_model(corpus, config, folder, train)
        labeller, last = corpus.teacher or first, replace(last, train=replace(last.train, cross_fit=0))
    if tunes:
        goes_on = corpus.start if corpus.start and corpus.start.config.model.tunes_bert else first
        start = replace(goes_on, weights=split_members(goes_on.weights)[0])
        corpus, last = replace(corpus, start=start, first=first if goes_on is first else None), unfrozen(config)
        hashes[FIRST] = start.weights_sha256()
        inform("Tuning the encoder")
    if config.data.unlabelled or config.train.teacher:
        with timings.stage("label"):
            corpus = replace(corpus, pseudo_labelled=_model_labelled(labeller, corpus, config, folder))
        notes[MODEL_LABELLED] = len(corpus.pseudo_labelled)
        hashes |= data_hashes({PSEUDO_LABELLED: list(corpus.pseudo_labelled)})
    notes |= {"encoder": "tuned" if tunes else "frozen"} if may_tune_encoder(config) else {}
    return LastStage(last, corpus, hashes, notes)


def _first_model(corpus: Corpus, config: Config, folder: RunFolder, train: Train) -> Model:
    """Its out-of-fold predictions become the run's, since the last stage trains a single model."""
    first, settings = folder / FIRST, in_one_stage(config)
    if corpus.start and corpus.start.config.model.tunes_bert and may_tune_encoder(config):
        corpus = replace(corpus, start=None, seen=None, start_notes={})  # Its other weights expect the tuned encoder.
    if not hosts.from_leader(first.read_metrics):
        train(settings, first, corpus)
    folder.copy_predictions(OUT_OF_FOLD, first)
    return load_model(first.path)


def _teacher(corpus: Corpus, config: Config, folder: RunFolder, train: Train) -> Model:
    if config.train.teacher != "best":
        return open_teacher(str(config.train.teacher), corpus, config)
    if not hosts.from_leader((own := folder / TEACHER).read_metrics):
        inform("Training the teacher")
        train(teacher_config(config), own, None)
    folder.copy_predictions(OUT_OF_FOLD, own)
    return load_model(own.path)


def _model_labelled(labeller: Model, corpus: Corpus, config: Config, folder: RunFolder) -> list[Record]:
    """The records are kept in the run folder, so that a resumed run trains on the same ones."""

    def label() -> list[Record]:
        model, gold = Extractor(labeller), corpus.splits["train"]
        sentences = unlabelled_sentences(config, corpus.splits)
        if not config.train.teacher:
            return confident(model, sentences, gold, config)
        sentences += variations(gold, config.seed) if finds_spans(config.task) else []
        inform(f"The teacher labels {len(sentences):,} sentences")
        known = {label for record in gold for label in labels_of(record, config.task)} | {labeller.vocabulary.negative}
        return [each for each in model(sentences) if known.issuperset(labels_of(each, config.task))]

    def kept() -> list[Record]:
        records = folder.kept_predictions(MODEL_LABELLED, config, label)
        labelled = [replace(each, labelled=True) for each in records]
        return annotate(labelled, config, MODEL_LABELLED, corpus.needs, parser=corpus.parser)

    return hosts.from_leader(kept)
