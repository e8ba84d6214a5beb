"""A run after its training: tuning and calibration, scoring the test split, and writing the model and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from cfie_jax.corpus.records import Record
from cfie_jax.devices import hosts, timings
from cfie_jax.evaluation.candidates import Candidates
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import candidates
from cfie_jax.experiment.distilling import side_by_side
from cfie_jax.experiment.held_out import OUT_OF_FOLD, HeldOut
from cfie_jax.experiment.preparation import Corpus
from cfie_jax.experiment.run_folder import REPORT, RunFolder
from cfie_jax.experiment.tuning import calibrate, rebalance, tune_rules
from cfie_jax.inference.decoding.findings import Findings
from cfie_jax.inference.predictor import Predictor
from cfie_jax.model.trained import Model
from cfie_jax.reporting.run_report import report_page
from cfie_jax.reporting.scored import Scored
from cfie_jax.support.messages import inform
from cfie_jax.training.log import read_log


def tune_and_score(
    predictor: Predictor,
    corpus: Corpus,
    splits: Mapping[str, HeldOut],
    notes: Mapping[str, Any],
    folder: RunFolder,
    trained_in: RunFolder,
) -> dict[str, Any]:
    """Finishes the run of a trained model. Returns the content of metrics.json, which ends with `notes`."""
    model, config, dev, notes = predictor.model, predictor.model.config, splits["dev"], dict(notes)
    with timings.stage("tune"):
        if config.train.second_stage != "none":
            model, notes["second_stage"] = rebalance(predictor, corpus.splits["train"], dev.sentences, dev.scorer)
        if "sample" in splits:
            dev, notes["sample"] = splits["sample"], config.score.sample
        model, tried = tune_rules(predictor.with_model(model), dev, splits.get(OUT_OF_FOLD))
        by_alpha = _by_alpha(model, tried, dev.scorer.of_spans)
        tuned_on = {"dev": dev} | {name: split for name, split in splits.items() if name == OUT_OF_FOLD}
        model, found = calibrate(predictor.with_model(model), tuned_on)
        own = {name: split for name, split in tuned_on.items() if not split.predicted_by}
        reports = {name: model.reports(split.records, split.scorer, found[name]) for name, split in own.items()}
        scored = _scored("dev", dev, found["dev"])
    predictor, rule = predictor.with_model(model), model.rules[model.rule]
    with timings.stage("write"):
        timings.count_transfer(model.weights)
        folder.write_model(model)
        if (out_of_fold := splits.get(OUT_OF_FOLD)) and not out_of_fold.predicted_by:
            folder.write_predictions(OUT_OF_FOLD, _predicted(predictor, out_of_fold, found[OUT_OF_FOLD]))

    if test := splits.get("test"):
        with timings.stage("test"):
            by_rule = predictor.candidates(test.sentences, model.rules.values(), [rule.name])
            folder.write_predictions("test", _predicted(predictor, test, by_rule))
            scored, reports["test"] = _scored("test", test, by_rule), model.reports(test.records, test.scorer, by_rule)
    elif "test" in (earlier := folder.read_metrics()):  # Test scores that the run already has are kept.
        reports["test"] = earlier["test"]
    if teacher := corpus.teacher:
        with timings.stage("test"):
            report = reports[scored.split][model.rule]
            notes["distilled"] = hosts.from_leader(lambda: side_by_side(teacher, model, scored.records, report))
    metrics = model.metrics_header(model.rule) | reports | notes
    with timings.stage("write"):
        if test or "test" not in reports:
            log = trained_in.path
            folder.write_files(lambda: {REPORT: report_page(metrics, model.task, scored, by_alpha, read_log(log))})
        folder.write_metrics(metrics)
    if config.score.test and "unlabelled" in corpus.splits:
        with timings.stage("test"):
            _submit(model, predictor.predict(corpus.splits["unlabelled"], rule), corpus, folder)
    return metrics


def _predicted(predictor: Predictor, split: HeldOut, by_rule: Mapping[str, Candidates]) -> list[Record]:
    """Returns a split with the predictions of the model's rule, also in the sentences that were not scored."""
    model, records = predictor.model, split.records
    if split.whole:
        records, by_rule = split.whole[0], predictor.candidates(split.whole[1], [model.rules[model.rule]], ())
    return model.with_predictions(records, by_rule[model.rule].predictions())


def _scored(name: str, split: HeldOut, by_rule: Mapping[str, Candidates]) -> Scored:
    predicted = {rule: found.predictions().labelled().spans for rule, found in by_rule.items()}
    return Scored(name, split.records, split.scorer, predicted)


def _by_alpha(model: Model, tried: Findings, scorer: Scorer) -> dict[float, dict[str, Any]]:
    """Returns the dev scores of the rule cfie at each alpha, with the offset that was chosen."""
    grid = candidates("cfie", model.config.rules) if "cfie" in model.rules else []
    return {rule.alpha: scorer.summary(tried.spans(rule)) for rule in grid if rule.offset == model.rules["cfie"].offset}


def _submit(model: Model, predicted: Sequence[Record], corpus: Corpus, folder: RunFolder) -> None:
    """Writes the predictions for a test file without labels, and the official submission if the corpus has one."""

    def submission() -> dict[str, bytes]:
        files = model.task.submission(predicted, corpus.splits["train"])
        return {f"submission/{name}": content for name, content in files.items()}

    folder.write_predictions("unlabelled", predicted)
    if folder.write_files(submission):
        inform(f"The submission for the unlabelled test file is {folder}/submission/submission.zip")
