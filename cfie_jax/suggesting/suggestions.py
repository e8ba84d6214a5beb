"""From a model and its input to suggestions: texts to annotate, or annotations to check."""

from collections.abc import Iterable, Sequence
from typing import Literal

from cfie_jax.corpus.records import Record
from cfie_jax.inference.extractor import Extractor
from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.doubts import most_doubtful
from cfie_jax.suggesting.labels import Item, Labels
from cfie_jax.suggesting.pool import THRESHOLD, Shortlist
from cfie_jax.suggesting.terms import TermFinder
from cfie_jax.suggesting.training_texts import TrainingTexts
from cfie_jax.suggesting.writing import Suggestion
from cfie_jax.support.messages import CfieError, inform, warn
from cfie_jax.tasks.protocol import Task

Mode = Literal["auto", "pool", "errors"]

_CROSS_FIT = (
    "To check those, name the folder of a run that was trained with --config.train.cross_fit=3, and with "
    "train.cross_fit_up_to above its number of sentences."
)


class Suggester:
    """A model or a list of terms, with its task and what is known of its training texts."""

    def __init__(self, extractor: Extractor | TermFinder, task: Task, training: TrainingTexts) -> None:
        self._extractor, self._pairing, self._training = extractor, task.vocabulary.pairing, training
        self.labels = Labels(task)

    def __call__(self, parts: Iterable[Sequence[Record]], count: int, mode: Mode = "auto") -> list[Suggestion]:
        """Returns up to `count` suggestions, the best first. Unlabelled texts are not held in memory.

        With `auto` the unlabelled texts are the pool, unless they are fewer than `count` and others are labelled.
        """
        annotated = Texts(() if mode == "errors" else [*(self._training.texts or ()), *self._training.held_out])
        shortlist, labelled, others = Shortlist(self.labels, count, annotated), list[Record](), 0
        for part in parts:
            pool = [record for record in part if mode == "pool" or not record.labelled]
            labelled += [record for record in part if mode != "pool" and record.labelled]
            if pool and mode != "errors":
                shortlist.offer(pool, self._extractor(pool, threshold=THRESHOLD))
            others += len(pool)
        if mode == "errors" or (labelled and others < count):
            if not labelled:
                raise CfieError("The input has no labels for this model's task, so there are none to check.")
            inform(
                f"Checking the annotations of {len(labelled):,} labelled text(s)."
                + f" {others:,} unlabelled text(s) are left out." * bool(others)
                + " To choose texts to annotate instead, give --mode pool." * (mode == "auto")
            )
            return self._to_check(labelled, count)
        for record in labelled:
            annotated.add(record.text)
        if labelled:
            inform(f"{len(labelled):,} labelled text(s) are left out. To check those instead, give --mode errors.")
        return self._to_annotate(shortlist, count, others)

    def _to_annotate(self, shortlist: Shortlist, count: int, offered: int) -> list[Suggestion]:
        chosen = shortlist.chosen()
        if not chosen:
            raise CfieError("Every text of the pool is empty, or nearly repeats one that is annotated already.")
        if self._training.texts is None:
            warn(
                "The model's training texts are unknown, so some suggestions may repeat them. To avoid that, give "
                "--model the run's folder."
            )
        why_fewer = " The others are empty, or near-copies of these or of annotated texts."
        inform(f"Chose {len(chosen):,} of {offered:,} text(s)." + why_fewer * (len(chosen) < min(count, offered)))
        guessed = self._extractor([choice.record for choice in chosen])
        return [
            Suggestion(choice.record, guess, self._in_words(choice.reason))
            for choice, guess in zip(chosen, guessed, strict=True)
        ]

    def _in_words(self, reason: Item | None) -> str:
        if reason is None:
            return "the model finds nothing here"
        return f"may hold {reason} ({reason.score:.2f}), a label with {self.labels.counts[reason.key]:,} example(s)"

    def _to_check(self, gold: Sequence[Record], count: int) -> list[Suggestion]:
        if self._pairing and not self._pairing.all_pairs:  # Such a model judges only the pairs that are listed.
            gold = [record for record in gold if record.relations]
        stored = self._training.predictions_for(gold, self._pairing)
        others = [record for record, found in zip(gold, stored, strict=True) if found is None]
        inform(f"{len(gold) - len(others):,} have out-of-fold predictions, and {len(others):,} are predicted now.")
        self._warn_if_trained_on(others)
        fresh = iter(self._extractor(others) if others else ())
        predicted = [found or next(fresh) for found in stored]
        by_record = most_doubtful(gold, predicted, self.labels, count)
        inform(f"Found {sum(map(len, by_record.values())):,} doubt(s) in {len(by_record):,} text(s).")
        return [
            Suggestion(gold[index], predicted[index], "; ".join(map(str, doubts)), doubts)
            for index, doubts in by_record.items()
        ]

    def _warn_if_trained_on(self, records: Sequence[Record]) -> None:
        trained_on = set(self._training.texts or ())
        if self._training.texts is None:
            warn(
                "There are no out-of-fold predictions. If the model trained on any of these texts, it has learnt "
                f"their mistakes, and few will show. {_CROSS_FIT}"
            )
        elif seen := sum(record.text in trained_on for record in records):
            warn(
                f"The model trained on {seen:,} text(s) that have no out-of-fold predictions. It has learnt their "
                f"mistakes, so few will show. {_CROSS_FIT}"
            )
