"""What is fitted after training: a re-balanced last layer, the rule and its values, and the calibration."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from cfie_jax.batching.encoding import Sentences
from cfie_jax.batching.rows import Spans, shifted
from cfie_jax.corpus.records import Record
from cfie_jax.devices.mesh import REPLICATED, SHARDED, place
from cfie_jax.devices.programs import Program
from cfie_jax.effects import Logits, Rule
from cfie_jax.evaluation.calibration import Calibration
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import Evidence, at_implied_offset, candidates, choose, every_candidate, link_candidates
from cfie_jax.experiment.held_out import OUT_OF_FOLD, HeldOut
from cfie_jax.inference.decoding.findings import Findings
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.trained import Model
from cfie_jax.support.messages import inform
from cfie_jax.training.second_stage import LEARNING_RATES, TAUS, Head, retrained, tau_normalised

_HEAD = ("heads/x/kernel", "heads/x/bias")


def tune_rules(predictor: Predictor, dev: HeldOut, out_of_fold: HeldOut | None) -> tuple[Model, Findings]:
    """Returns the model with its tuned rules, and the spans that every candidate predicted on dev.

    Where there are links, their values are tuned after the spans', and they decide among the rules.
    """
    inform(f"Tuning the rules on dev{' and the out-of-fold predictions' if out_of_fold else ''}")
    model, config, splits = predictor.model, predictor.model.config.rules, [each for each in (dev, out_of_fold) if each]
    rules, best, on_dev = _best_of(every_candidate(model.config), predictor, splits, of_links=False)
    if model.vocabulary.links:
        tried = [each for rule in rules.values() for each in link_candidates(rule, config)]
        rules, best, _ = _best_of(tried, predictor, splits, of_links=True)
    return dataclasses.replace(model, rules=rules, rule=best if config.rule == "auto" else config.rule), on_dev


def _best_of(
    tried: Sequence[Rule], predictor: Predictor, splits: Sequence[HeldOut], of_links: bool
) -> tuple[dict[str, Rule], str, Findings]:
    """Returns each rule's best candidate, the best rule's name, and the findings on the first split, which is dev."""
    task, config, cross_fitted = predictor.model.task, predictor.model.config.rules, len(splits) > 1
    whole = [task.scorer([record for split in splits for record in split.records]), *(each.scorer for each in splits)]
    pooled, *scorers = (each if of_links else each.of_spans for each in whole)
    findings = [
        split.predictor(predictor).find(split.sentences, tried, scorer)
        for split, scorer in zip(splits, scorers, strict=True)
    ]

    def pooled_spans(rule: Rule) -> Spans:
        after_dev = splits[0].sentences.units
        return np.concatenate([shifted(found.spans(rule), number * after_dev) for number, found in enumerate(findings)])

    counts = {rule: np.sum([found.counts(rule) for found in findings], axis=0) for rule in tried}
    parameter = "link_offset" if of_links else "offset"

    def default_of(grid: Sequence[Rule]) -> Rule:
        if config.metric == "accuracy":
            return grid[0]
        return at_implied_offset(grid, parameter, lambda rule: counts[rule][:2].sum(1), len(pooled.gold))

    def with_offset_of_dev(rule: Rule) -> Rule:
        """Lets dev alone move the offset, if it clearly needs another: it may be more like new text than train is."""
        offset = {parameter: getattr(rule, parameter)}
        family = [each for each in tried if dataclasses.replace(each, **offset) == rule]
        values = {each: findings[0].metric(each, config.metric) for each in family}
        strict = dataclasses.replace(config, confidence=(1 + config.confidence) / 2)  # It may move up or down.
        return Evidence(values, findings[0].spans, scorers[0], strict).surest(family, rule)

    scores = {rule: pooled.metric_of_counts(own[0], own[1], own[2], config.metric) for rule, own in counts.items()}
    rules, best = choose(scores, pooled_spans, pooled, config, task.default_rule, cross_fitted, default_of)
    if cross_fitted and config.confidence:
        rules = {name: with_offset_of_dev(rule) for name, rule in rules.items()}
    return rules, best, findings[0]


def calibrate(predictor: Predictor, splits: Mapping[str, HeldOut]) -> tuple[Model, dict[str, dict[str, Candidates]]]:
    """Returns the model with a calibration for each rule, and each split's candidates by rule, with their scores.

    The splits are `dev`, and OUT_OF_FOLD if the run has that.
    """
    model = predictor.model
    found = {
        name: split.predictor(predictor).uncalibrated(split.sentences, model.rules.values(), model.rules)
        for name, split in splits.items()
    }
    calibrations = {}
    for rule in model.rules:
        samples = {name: (found[name][rule], split.scorer.answers) for name, split in splits.items()}
        calibrations[rule] = Calibration.fit(samples["dev"], samples.get(OUT_OF_FOLD), model.vocabulary.every_count)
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
