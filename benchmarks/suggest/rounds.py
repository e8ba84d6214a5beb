"""Rounds of annotation, simulated on MAVEN's subset: a strategy chooses sentences, and their gold labels are revealed.

Each round trains the recipe `best` afresh, as a single model. The encoder's states are computed once.
"""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from scipy.special import entr

from benchmarks.common.measuring import say
from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.label_names import label_features
from cfie_jax.batching.schedule import Schedule
from cfie_jax.config.schema import Config
from cfie_jax.corpus.records import Record
from cfie_jax.corpus.splits.loading import load_splits, sample
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.experiment.fitting import untrained_model
from cfie_jax.experiment.held_out import HeldOut
from cfie_jax.experiment.preparation import prepare
from cfie_jax.experiment.tuning import calibrate, tune_rules
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.weights import NAMES
from cfie_jax.suggesting.copies import Texts
from cfie_jax.suggesting.labels import Labels
from cfie_jax.suggesting.pool import THRESHOLD, Shortlist
from cfie_jax.syntax.tokens import record_starts
from cfie_jax.training.trainer import Trainer

START, STEP, ROUNDS = 200, 100, 3
POOL, DEV, LONGEST = 3000, 300, 40
"""The pool has only sentences of up to LONGEST tokens, so that each is a like effort, and one bucket holds them."""
RARE = 2
"""A label is rare if the starting sentences have up to this many mentions of it, or none."""
SETTINGS = {
    "train.cross_fit": 0,
    "train.epochs": 6,
    "train.batch_size": 16,
    "train.learning_rate": 0.003,
    "train.warmup_steps": 10,
    "rules.tried": "x_and_s",
    "rules.s_shares": 0.5,
    "rules.taus": 0.0,
}


class Simulation:
    """The corpus with its encoder states, from which any of its records can be trained on or predicted."""

    def __init__(self, config: Config, split: str) -> None:
        self.config, self.corpus = config, prepare(load_splits(config), config)
        whole = Predictor(untrained_model(self.corpus, config))
        self._states: dict[int, np.ndarray] = {}
        for records in self.corpus.splits.values():
            states, starts = whole.encode(records).states, record_starts(records)
            self._states |= {id(each): states[starts[at] : starts[at + 1]] for at, each in enumerate(records)}
        self.pool = sample([each for each in self.corpus.splits["train"] if len(each.tokens) <= LONGEST], POOL)
        self.dev, self.scored = sample(self.corpus.splits["dev"], DEV), self.corpus.splits[split]

    def trained(self, records: Sequence[Record], seed: int) -> Predictor:
        """Returns a model that is trained on the records, and tuned and calibrated on the dev sample."""
        model = untrained_model(dataclasses.replace(self.corpus, splits={"train": list(records)}), self.config)
        predictor, train = Predictor(dataclasses.replace(model, widths=[LONGEST])), self.config.train
        mesh, tags = predictor.mesh, model.task.training_set(records)[1]
        schedule = Schedule(self._encoded(predictor, records), tags, [LONGEST], train, seed, mesh.size)
        names = label_features(model.vocabulary, self.config.model, model.vectors, self.corpus.descriptions)
        trainer = Trainer(predictor.architecture, [schedule], train, mesh, {NAMES: names[0]})
        for _ in range(trainer.total):
            trainer.train_step()
        weights = jax.device_get(trainer.state.weights)
        predictor = predictor.with_model(dataclasses.replace(predictor.model, weights=weights))
        dev = HeldOut(self.dev, self._encoded(predictor, self.dev), model.task.scorer(self.dev))
        predictor = predictor.with_model(tune_rules(predictor, dev, None)[0])
        return predictor.with_model(calibrate(predictor, {"dev": dev})[0])

    def candidates(self, predictor: Predictor, records: Sequence[Record]) -> list[Record]:
        """Returns the records with the model's candidates in place of their spans, as `cfie suggest` gets them."""
        model, sentences = predictor.model, self._encoded(predictor, records)
        found = predictor.candidates(sentences, [model.rules[model.rule]], [model.rule])[model.rule]
        return model.with_predictions(records, found.predictions(THRESHOLD))

    def figures(self, predictor: Predictor, train: Sequence[Record], at_start: Counter[str]) -> dict[str, float]:
        """The means are over all labels of the scored split, with 0 for one that training has not met."""
        model, rule = predictor.model, predictor.model.rules[predictor.model.rule]
        spans = predictor.find(self._encoded(predictor, self.scored), [rule]).spans(rule)
        report = Scorer(self.scored, model.vocabulary, self.config.score, counts_unseen=True).report(spans)
        rare = [row["f1"] for label, row in report["classes"].items() if row["support"] and at_start[label] <= RARE]
        return {
            "sentences": len(train),
            "tokens": sum(len(record.tokens) for record in train),
            "labels": len(model.vocabulary.labels),
            "rare_mentions": sum(at_start[span.label] <= RARE for record in train for span in record.spans),
            "rare_labels": len(rare),
            "rare_macro_f1": round(statistics.mean(rare), 2),
            **{name: round(report[name], 2) for name in ("macro_f1", "micro_f1")},
        }

    def _encoded(self, predictor: Predictor, records: Sequence[Record]) -> Sentences:
        states = np.concatenate([self._states[id(record)] for record in records])
        return dataclasses.replace(predictor.model.task.encode(records), states=states).without_unused_pieces()


Strategy = Callable[[Simulation, Predictor, Sequence[Record], Sequence[Record]], Sequence[Record]]
"""Chooses STEP records of a shuffled pool, which is its last argument, to join the training records."""


def _at_random(_: Simulation, model: Predictor, train: Sequence[Record], pool: Sequence[Record]) -> Sequence[Record]:
    return pool[:STEP]


def _uncertain(world: Simulation, model: Predictor, train: Sequence[Record], pool: Sequence[Record]) -> list[Record]:
    """Takes the sentences whose candidates have the greatest entropy in all."""
    chances = (np.array([span.score for span in each.spans], float) for each in world.candidates(model, pool))
    entropies = np.array([(entr(p) + entr(1 - p)).sum() for p in chances])
    return [pool[index] for index in np.argsort(-entropies, kind="stable")[:STEP]]


def _suggested(world: Simulation, model: Predictor, train: Sequence[Record], pool: Sequence[Record]) -> list[Record]:
    shortlist = Shortlist(Labels(model.model.task), STEP, Texts(record.text for record in train))
    shortlist.offer(pool, world.candidates(model, pool))
    return [choice.record for choice in shortlist.chosen()]


STRATEGIES: dict[str, Strategy] = {"suggest": _suggested, "uncertainty": _uncertain, "random": _at_random}


def curves(world: Simulation, seed: int) -> dict[str, list[dict[str, Any]]]:
    """Returns each strategy's figures at the start, which all share, and after each round."""
    shuffled = [world.pool[index] for index in np.random.default_rng(seed).permutation(len(world.pool))]
    start = shuffled[:START]
    first, counts = world.trained(start, seed), Counter(span.label for record in start for span in record.spans)
    at_start = world.figures(first, start, counts)
    say(f"seed {seed}, start: {at_start}")
    found = {name: [at_start] for name in STRATEGIES}
    for name, choose in STRATEGIES.items():
        model, train = first, start
        for _ in range(ROUNDS):
            taken = set(map(id, train))
            train = [*train, *choose(world, model, train, [each for each in shuffled if id(each) not in taken])]
            model = world.trained(train, seed)
            found[name].append(world.figures(model, train, counts))
            say(f"seed {seed}, {name}: {found[name][-1]}")
    return found
