"""`train.teacher`: opening a teacher that was trained elsewhere, and comparing it with its student."""

import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record, finds_spans
from cfie_jax.corpus.splits.seen_texts import TEST, read_seen, sentences_lost
from cfie_jax.evaluation.scores import figure_in
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.inference.extractor import Extractor
from cfie_jax.model.trained import Model
from cfie_jax.storage.model_folder import load_model
from cfie_jax.support.messages import CfieError

FIGURES = ("few.macro_f1", "macro_f1", "micro_f1")
TIMED_WORDS = 10_000


def open_teacher(path: str, corpus: Corpus, config: Config) -> Model:
    """Refuses one that has seen held-out sentences which training has not: its student's scores would be too high."""
    teacher = load_model(path)
    if teacher.config.task != config.task:
        raise CfieError(f"train.teacher is a model for the task {teacher.config.task}, and this is {config.task}.")
    if teacher.seen_file:
        own = {tuple(each.tokens) for each in corpus.splits["train"]}
        held = [
            each for name in ("dev", "test") for each in corpus.splits.get(name, ()) if tuple(each.tokens) not in own
        ]
        lost = sentences_lost(held, read_seen(teacher.seen_file).unseen(held, itertools.repeat(TEST)))
        if lost > 0.02 * sum(len(each.sentences()) for each in held):
            raise CfieError(
                f"{path} was trained on {lost:,} sentences of this run's dev or test split. Give both runs the same "
                "splits, or set train.teacher=best."
            )
    return teacher


def side_by_side(
    teacher: Model, student: Model, records: Sequence[Record], report: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns both models' scores on the records, of which `report` has the student's, and their speeds."""
    extractors = {"teacher": Extractor(replace(teacher, seen_file=None)), "student": Extractor(student)}
    scored = [replace(each, labelled=True) for each in records if each.tokens]
    predicted = extractors["teacher"](scored)
    task = student.task
    reports = {"teacher": task.scorer(scored).summary(task.scorer(scored).rows(task.predictions_in(predicted, scored)))}
    return {
        name: {figure: figure_in(own, figure) for figure in FIGURES}
        | {"words_per_second": _speed(extractors[name], scored)}
        for name, own in (reports | {"student": report}).items()
    }


def _speed(extractor: Extractor, records: Sequence[Record]) -> int:
    """Returns the words a second from raw text, in a second pass, when all is compiled. Relations need their spans."""
    counts = list(
        itertools.takewhile(
            lambda total: total < TIMED_WORDS, itertools.accumulate(len(each.tokens) for each in records)
        )
    )
    timed = records[: len(counts) + 1]
    inputs = [each.text if finds_spans(extractor.task) else each for each in timed]
    extractor(inputs)
    started = time.perf_counter()
    extractor(inputs)
    return round(sum(len(each.tokens) for each in timed) / (time.perf_counter() - started))
