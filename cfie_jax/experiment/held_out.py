"""The splits that a run predicts: dev, test, and with cross-fitting the training records out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cfie_jax.batching.encoding import Sentences
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits import sample
from cfie_jax.evaluation.metrics import warn_of_unseen_labels
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.experiment.cross_fitting import Folds
from cfie_jax.experiment.label_notes import labels_in_use
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.inference.predictor import Predictor

OUT_OF_FOLD = "out_of_fold"


@dataclass(frozen=True)
class HeldOut:
    """A split that is encoded once, and scored any number of times."""

    records: Sequence[Record]
    sentences: Sentences
    scorer: Scorer


def held_out(predictor: Predictor, corpus: Corpus, folds: Folds | None) -> dict[str, HeldOut]:
    """Returns `dev` first, and any of: `sample`, the part of dev that is tuned on; `test`; OUT_OF_FOLD."""
    config, task, splits = predictor.model.config, predictor.model.task, corpus.splits
    records = {"dev": splits["dev"]}
    if config.score.sample:
        records["sample"] = sample(splits["dev"], config.score.sample)
    if config.score.test and "test" in splits:
        records["test"] = sample(splits["test"], config.score.sample)
    if config.score.test and "unlabelled" in splits:
        task.check_limits(splits["unlabelled"])  # Now, and not after the training.
    encoded = {name: HeldOut(split, predictor.encode(split), task.scorer(split)) for name, split in records.items()}
    for name, split in encoded.items():
        warn_of_unseen_labels(split.scorer, config, name.replace("sample", "dev's sample"))
    if folds and not config.score.sample and labels_in_use(folds.records, config, task.vocabulary.negative):
        sentences = replace(predictor.encode(folds.records), folds=folds.numbers[task.owners(folds.records)])
        encoded[OUT_OF_FOLD] = HeldOut(folds.records, sentences, task.scorer(folds.records))
    return encoded
