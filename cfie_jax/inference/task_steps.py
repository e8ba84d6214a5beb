"""Which programs run each task's model. A Task imports no JAX, so this table holds its side on the devices."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.rows import NO_SPANS, Spans
from cfie_jax.batching.vocabulary import Vocabulary
from cfie_jax.effects import Rule
from cfie_jax.inference.decoding.on_device import spans_in
from cfie_jax.inference.decoding.span_decoder import Found, found_in
from cfie_jax.inference.prediction_step import Predicted, predict_graph, predict_parses, predict_tags
from cfie_jax.inference.runner import Runner
from cfie_jax.inference.span_step import SpanRunner
from cfie_jax.tasks.parsing import ParserTask
from cfie_jax.tasks.protocol import Task
from cfie_jax.tasks.span_model import SpanModelTask

Decoded = Iterator[tuple[Spans, np.ndarray]]
"""What a rule predicts and then each of its runners-up, with the confidences."""


class TaskSteps(NamedTuple):
    runner: type[Runner]
    """Yields the logits of all rules, for tuning and scoring."""
    predict: Callable[..., Predicted]
    """The program that predicts under one rule."""
    read: Callable[[Vocabulary, Sentences, list[np.ndarray], list, Sequence[Rule]], Decoded]
    """Joins that program's results for a corpus's batches, each of which comes with its sentences' indices."""
    has_tags: bool = False
    """Whether the runners-up take a program of their own, which decodes the tags' scores again."""


def _read_tags(_: Vocabulary, corpus: Sentences, batches: list, results: list, family: Sequence[Rule]) -> Decoded:
    tags, confidences = ([np.concatenate([each[at] for each in own], axis=1) for own in results] for at in (0, 1))
    for number in range(len(family)):
        yield spans_in(corpus, batches, [each[:, number] for each in tags], [each[:, number] for each in confidences])


def _read_graph(known: Vocabulary, corpus: Sentences, batches: list, results: list, family: Sequence[Rule]) -> Decoded:
    ranked = [own for [own] in results]
    found = Found.join(list(map(partial(found_in, family, known, corpus.places), batches, ranked))).agreeing(known)
    return (found.predictions(each, family[0], known) for each in family)


_STEPS = {
    Task: TaskSteps(Runner, predict_tags, _read_tags, has_tags=True),
    SpanModelTask: TaskSteps(SpanRunner, predict_graph, _read_graph),
    ParserTask: TaskSteps(Runner, predict_parses, lambda *_: iter([(NO_SPANS, np.zeros(0))])),
}


def steps_of(task: Task) -> TaskSteps:
    return next(_STEPS[kind] for kind in type(task).__mro__ if kind in _STEPS)
