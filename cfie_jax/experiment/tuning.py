"""What is fitted after training: a re-balanced last layer, the rule and its values, and the calibration."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from cfie_jax.batching.encoding import Sentences
from cfie_jax.config.rules import rule_names
from cfie_jax.config.schema import RulesConfig
from cfie_jax.corpus.records import Record
from cfie_jax.decoding.findings import Findings
from cfie_jax.devices.mesh import REPLICATED, SHARDED, place
from cfie_jax.devices.programs import Program
from cfie_jax.effects import Logits, Rule
from cfie_jax.evaluation.calibration import Calibration
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.decoding import Spans
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import Evidence, candidates, choose, every_candidate
from cfie_jax.experiment.held_out import OUT_OF_FOLD, HeldOut
from cfie_jax.inference.model import Model
from cfie_jax.inference.predictor import Predictor
from cfie_jax.support.messages import inform
from cfie_jax.training.second_stage import LEARNING_RATES, TAUS, Head, retrained, tau_normalised

_HEAD = ("heads/x/kernel", "heads/x/bias")


def with_default_rules(model: Model) -> Model:
    rules = {name: candidates(name, model.config.rules)[0] for name in rule_names(model.config)}
    return dataclasses.replace(model, rules=rules, rule=model.task.default_rule)


def tune_rules(predictor: Predictor, dev: HeldOut, out_of_fold: HeldOut | None) -> tuple[Model, Findings]:
    """Returns the model with its tuned rules, and what every candidate predicted on dev."""
    inform(f"Tuning the rules on dev{' and the out-of-fold predictions' if out_of_fold else ''}")
    model, config, tried = predictor.model, predictor.model.config.rules, every_candidate(predictor.model.config)
    parts = [split for split in (dev, out_of_fold) if split]
    findings = [predictor.find(split.sentences, tried, split.scorer) for split in parts]
    scorer = model.task.scorer([record for split in parts for record in split.records])

    def pooled_spans(rule: Rule) -> Spans:
        after_dev = np.array([dev.sentences.units, dev.sentences.units, 0])
        return np.concatenate([found.spans(rule) + number * after_dev for number, found in enumerate(findings)])

    def pooled_score(rule: Rule) -> float:
        right, predicted, placed = np.sum([found.counts(rule) for found in findings], axis=0)
        return scorer.metric_of_counts(right, predicted, placed, config.metric)

    scores = {rule: pooled_score(rule) for rule in tried}
    rules, best = choose(scores, pooled_spans, scorer, config, model.task.default_rule, bool(out_of_fold))
    if out_of_fold and config.confidence:
        rules = {name: _with_offset_of_dev(rule, findings[0], dev.scorer, config) for name, rule in rules.items()}
    return dataclasses.replace(model, rules=rules, rule=best if config.rule == "auto" else config.rule), findings[0]


def _with_offset_of_dev(rule: Rule, on_dev: Findings, scorer: Scorer, config: RulesConfig) -> Rule:
    """Lets dev alone move the offset, if it clearly needs another: it may be more like new text than train is."""
    family = [each for each in candidates(rule.name, config) if dataclasses.replace(each, offset=rule.offset) == rule]
    values = {each: on_dev.metric(each, config.metric) for each in family}
    strict = dataclasses.replace(config, confidence=(1 + config.confidence) / 2)  # It may move up or down.
    return Evidence(values, on_dev.spans, scorer, strict).surest(family, rule)


def calibrate(predictor: Predictor, splits: Mapping[str, HeldOut]) -> tuple[Model, dict[str, dict[str, Candidates]]]:
    """Returns the model with a calibration for each rule, and each split's candidates by rule, with their scores.

    The splits are `dev`, and OUT_OF_FOLD if the run has that.
    """
    model = predictor.model
    found = {
        name: predictor.uncalibrated(split.sentences, model.rules.values(), model.rules)
        for name, split in splits.items()
    }
    calibrations = {}
    for rule in model.rules:
        samples = {name: (found[name][rule], split.scorer.gold) for name, split in splits.items()}
        calibrations[rule] = Calibration.fit(samples["dev"], samples.get(OUT_OF_FOLD), model.vocabulary.mentions)
    model = dataclasses.replace(model, calibrations=calibrations)
    return model, {name: {rule: model.calibrated(rule, found[name][rule]) for rule in model.rules} for name in splits}


def rebalance(
    predictor: Predictor, train: Sequence[Record], dev: Sentences, scorer: Scorer
) -> tuple[Model, dict[str, float]]:
    """Runs `train.second_stage`. Returns the model with its new last layer, and the value that dev chose for it."""
    model, config, mesh = predictor.model, predictor.model.config, predictor.mesh
    stage, head = config.train.second_stage, Head(*(np.asarray(model.weights[name]) for name in _HEAD))
    inform(f"Second stage: {stage}")
    if stage == "tau_norm":
        parameter, heads = "tau", {tau: tau_normalised(head, tau) for tau in TAUS}
    else:
        sentences, gold = predictor.training_set(train)
        features = np.empty((len(gold), len(head.kernel)), np.float16)
        for block in predictor.blocks(sentences, ["features"]):
            features[block.positions] = block.logits.features
        parameter = "learning_rate"
        heads = {rate: retrained(stage, head, features, gold, model.tags, rate, config.seed) for rate in LEARNING_RATES}

    evaluator, rules = predictor.evaluator(dev, ["features"], scorer), candidates("offset_only", config.rules)
    batches = list(evaluator.runner.logits(model.weights, evaluator.loaded, ["features"]))
    apply = Program("head", lambda head, x: Logits(y=x @ head.kernel + head.bias), mesh, (REPLICATED, SHARDED), SHARDED)

    def dev_score(value: float) -> float:
        placed = place(heads[value], mesh, REPLICATED)
        logits = (batch._replace(logits=apply(placed, batch.logits.features)) for batch in batches)
        findings = evaluator.decoder(logits, rules)
        return max(findings.metric(rule, config.rules.metric) for rule in rules)

    best = max(heads, key=dev_score)
    weights = model.weights | dict(zip(_HEAD, heads[best], strict=True))
    return dataclasses.replace(model, weights=weights), {parameter: best}
