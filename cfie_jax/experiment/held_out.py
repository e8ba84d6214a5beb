"""The splits that a run predicts: dev, test, and with cross-fitting the training records out of fold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

from cfie_jax.batching.encoding import Sentences
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import sample
from cfie_jax.corpus.splits.overlap import Overlap
from cfie_jax.corpus.splits.seen_texts import DEV, TEST, SeenTexts, sentences_lost
from cfie_jax.evaluation.metrics import warn_of_unseen_labels
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.warm_start.label_notes import labels_in_use
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.members import split_members
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import CfieError, inform

OUT_OF_FOLD = "out_of_fold"
SMALL_DEV = 500
"""Mentions."""


@dataclass(frozen=True)
class HeldOut:
    """A split that is encoded once, and scored any number of times."""

    records: Sequence[Record]
    sentences: Sentences
    scorer: Scorer
    whole: tuple[Sequence[Record], Sentences] | None = None
    """The split as it was given, if `records` lack some sentences because the model has seen them."""
    predicted_by: Predictor | None = None
    """An earlier stage's model, if its predictions stand in for those of the run's own."""

    def predictor(self, own: Predictor) -> Predictor:
        """Returns what predicts this split, under the rules and the calibration of the run's own model."""
        if (other := self.predicted_by) is None:
            return own
        learnt = {name: getattr(own.model, name) for name in ("rules", "rule", "calibrations")}
        return other.with_model(replace(other.model, **learnt))


def scored_parts(records: Sequence[Record], roles: Iterable[int], seen: SeenTexts, config: Config) -> Sequence[Record]:
    """Returns what is scored of held-out records. A benchmark is scored as published."""
    return records if config.data.is_benchmark else seen.unseen(records, roles)


def held_out(
    predictor: Predictor, corpus: Corpus, folds: Folds | None, seen: SeenTexts, only: str | None = None
) -> dict[str, HeldOut]:
    """Returns `dev` first, and any of: `sample`, the part of dev that is tuned on; `test`; OUT_OF_FOLD."""
    config, task, splits = predictor.model.config, predictor.model.task, corpus.splits
    given: dict[str, Sequence[Record]] = {"dev": splits["dev"]}
    if config.score.sample:
        given["sample"] = sample(splits["dev"], config.score.sample)
    if config.score.test and "test" in splits:
        given["test"] = sample(splits["test"], config.score.sample)
    if config.score.test and "unlabelled" in splits:
        task.check_limits(splits["unlabelled"])  # Now, and not after the training.
    if folds and not config.score.sample:
        given[OUT_OF_FOLD] = folds.records

    def encode(name: str, records: Sequence[Record]) -> Sentences:
        sentences = predictor.encode(records)
        return (
            replace(sentences, folds=folds.numbers[task.owners(records)])
            if folds and name == OUT_OF_FOLD
            else sentences
        )

    encoded = {}
    for name, whole in ((name, whole) for name, whole in given.items() if only in (None, name)):
        roles = folds.numbers.tolist() if folds and name == OUT_OF_FOLD else repeat(TEST if name == "test" else DEV)
        records = scored_parts(whole, roles, seen, config)
        lost, has_labels = (
            sentences_lost(whole, records),
            labels_in_use(records, config, task.vocabulary.negative, True),
        )
        if name == OUT_OF_FOLD and not has_labels:
            continue
        if lost and not has_labels:
            raise CfieError(
                f"The {name} split has nothing to score, once the sentences that another split has too are left out. "
                "Give it texts of its own."
            )
        if lost:
            inform(f"{lost:,} sentence(s) of {name} recur in texts that were trained or tested on, and are not scored.")
        complete = (whole, encode(name, whole)) if lost else None
        encoded[name] = HeldOut(records, encode(name, records), task.scorer(records), complete)
        if name != OUT_OF_FOLD:
            warn_of_unseen_labels(encoded[name].scorer, config, name.replace("sample", "dev's sample"))
    return encoded


def dev_from_first_stage(
    first: Model, predictor: Predictor, corpus: Corpus, dev: HeldOut, seen_with: Callable[[Folds], SeenTexts]
) -> dict[str, HeldOut]:
    """Returns the out-of-fold split of the model that came first, if dev alone is too small for tuning."""
    ours, theirs = ((each.labels, each.links, each.shapes) for each in (predictor.model.vocabulary, first.vocabulary))
    folds = Folds.of(corpus.splits["train"], first.config, corpus.seen)
    if (
        len(dev.scorer.gold) >= SMALL_DEV
        or ours != theirs
        or not folds
        or folds.members != len(split_members(first.weights))
    ):
        return {}
    other = Predictor(first)
    splits = held_out(other, corpus, folds, seen_with(folds), only=OUT_OF_FOLD)
    return {name: replace(split, predicted_by=other) for name, split in splits.items()}


def with_lost_sentences(overlap: Overlap, splits: Mapping[str, HeldOut]) -> Overlap:
    """Returns the entry `overlap` of metrics.json."""
    lost = {name: sentences_lost(split.whole[0], split.records) for name, split in splits.items() if split.whole}
    return overlap | ({"sentences": lost} if lost else {})
