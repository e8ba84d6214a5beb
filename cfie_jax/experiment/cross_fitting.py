"""Cross-fitting: which member of a model leaves out which training records.

Member 0 leaves out nothing. Member k leaves out fold k, counted from 1, and then predicts it, so that tuning and
calibration see every training mention. In a run that starts from a trained model, member k goes on from that model's
member k, so a text keeps its fold. One that all those members have seen is in no fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from cfie_jax.config.conditions import CROSS_FITS
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, is_generated
from cfie_jax.corpus.splits.overlap import without
from cfie_jax.corpus.splits.seen_texts import SeenTexts
from cfie_jax.corpus.splits.splitter import deal_folds
from cfie_jax.experiment.warm_start.label_notes import unannotated
from cfie_jax.support.messages import inform


@dataclass(frozen=True)
class Folds:
    records: Sequence[Record]
    """The training records to predict: those that are in a fold, annotated for every label and not generated."""
    numbers: np.ndarray
    """[records]: each one's fold."""
    left_out: np.ndarray
    """[members, training records]: what a member must not see. That is its fold, and all that was generated from it."""

    @property
    def members(self) -> int:
        return len(self.left_out)

    @classmethod
    def of(cls, train: Sequence[Record], config: Config, seen: SeenTexts | None = None) -> "Folds | None":
        """Returns the folds, or None if the run trains a single model. `seen` is the start model's."""
        count, limit = config.train.cross_fit, config.train.cross_fit_up_to
        if not count or not CROSS_FITS.holds(config):
            return None
        generated = np.array([is_generated(record) for record in train])
        annotated, added = list(compress(train, ~generated)), list(compress(train, generated))
        if (sentences := sum(len(record.sentences()) for record in annotated)) > limit:
            inform(f"Training one model: {sentences:,} sentences are more than train.cross_fit_up_to, {limit:,}.")
            return None
        if (dealt := deal_folds(annotated, count)) is None:
            inform(f"Training one model: the training records are too few or too uneven for {count} folds.")
            return None
        numbers, left_out = 1 + np.array(dealt), np.zeros((1 + count, len(train)), bool)
        if seen:
            pairs = zip(annotated, numbers.tolist(), strict=True)
            numbers = np.array([seen.fold(record.text, number, count) for record, number in pairs])
        for member in range(1, 1 + count):
            in_fold = numbers == member
            unrelated = {id(record) for record in without(added, list(compress(annotated, in_fold)))} if added else ()
            left_out[member, ~generated] = in_fold
            left_out[member, generated] = [id(record) not in unrelated for record in added]
        predicted = (numbers > 0) & ~np.array([bool(unannotated(record)) for record in annotated])
        return cls(list(compress(annotated, predicted)), numbers[predicted], left_out)


def member_seed(seed: int, member: int) -> int:
    """Returns a member's own seed, below 2**32. The first member has the run's."""
    return int(np.random.SeedSequence([seed, member]).generate_state(1)[0]) if member else seed
