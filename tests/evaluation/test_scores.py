import dataclasses
import io
import json
import zipfile

import numpy as np
import pytest
from seqeval import metrics as seqeval
from sklearn.metrics import precision_recall_fscore_support

import cfie_jax
from cfie_jax.batching.rows import NO_SPANS
from cfie_jax.batching.vocabulary import TagSet, Vocabulary
from cfie_jax.config.schema import ModelConfig, RulesConfig, ScoreConfig
from cfie_jax.corpus.records import from_tokens
from cfie_jax.effects import Rule
from cfie_jax.evaluation import maven
from cfie_jax.evaluation.scores import Scorer
from cfie_jax.evaluation.tuning import at_implied_offset, candidates, choose
from cfie_jax.syntax.tokens import record_starts
from tests.builders import random_records


def sentence(*spans):
    return from_tokens("s", ["w"] * 6, spans)


def as_spans(predicted, vocabulary):
    rows = [
        (offset + span.token_start, offset + span.token_end, vocabulary.labels.index(span.label))
        for offset, record in zip(record_starts(predicted), predicted, strict=False)
        for span in record.spans
    ]
    return np.array(rows, int).reshape(-1, 3)


def report(gold, predicted, train=None, **settings):
    vocabulary = Vocabulary.build(train or gold, ModelConfig())
    return Scorer(gold, vocabulary, ScoreConfig(**settings)).report(as_spans(predicted, vocabulary))


def bio(record):
    tags = ["O"] * len(record.tokens)
    for span in record.spans:
        for at in range(*span.token_range):
            tags[at] = f"{'B' if at == span.token_start else 'I'}-{span.label}"
    return tags


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_seqeval(seed):
    gold, noise = random_records([9] * 90, seed), random_records([9] * 90, seed + 10)
    predicted = gold[:40] + noise[40:]
    ours, tags = report(gold, predicted), ([bio(each) for each in gold], [bio(each) for each in predicted])
    theirs = seqeval.classification_report(*tags, output_dict=True)
    for name, key in (("precision", "precision"), ("recall", "recall"), ("f1", "f1-score")):
        assert ours[f"micro_{name}"] == pytest.approx(100 * theirs["micro avg"][key])
        assert ours["macro_f1" if name == "f1" else f"mean_{name}"] == pytest.approx(100 * theirs["macro avg"][key])
        for label, own in ours["classes"].items():
            assert (own[name], own["support"]) == pytest.approx((100 * theirs[label][key], theirs[label]["support"]))


def test_spans_do_not_match_across_sentences_except_in_the_pooled_scorer():
    gold, predicted = [sentence((0, 1, "X")), sentence()], [sentence(), sentence((0, 1, "X"))]
    assert "pooled" not in report(gold, predicted)
    both = report(gold, predicted, pooled=True)
    assert (both["micro_f1"], both["macro_f1"], both["pooled"]["micro_f1"]) == (0, 0, 100)


def test_a_label_unseen_in_training_is_missed_and_counts_in_the_means():
    train = [sentence((0, 1, "A"))]
    scores = report([sentence((0, 1, "A"), (2, 3, "B"))], train, train)
    assert (scores["micro_recall"], scores["macro_f1"], scores["types"]) == (50, 50, 2)
    assert (scores["classes"]["B"]["group"], scores["classes"]["B"]["recall"]) == ("unseen", 0)
    assert np.isfinite(Vocabulary.build(train, ModelConfig()).log_prior(TagSet(["A"], "bio"))).all()


def test_a_label_absent_from_the_gold_costs_micro_precision_only():
    train = [sentence((0, 1, "A"), (2, 3, "B"))]
    scores = report([sentence((0, 1, "A"))], train, train)
    assert (scores["micro_precision"], scores["macro_f1"]) == (50, 100)


@pytest.mark.parametrize(
    ("count", "groups"), [("mentions", ["few", "medium", "many"]), ("tokens", ["many", "medium", "many"])]
)
def test_groups_go_by_training_counts(count, groups):
    train = [sentence((0, 3, "A"), (3, 4, "B"), (4, 5, "C")), sentence((0, 1, "B"), (1, 2, "C"), (2, 3, "C"))]
    scores = report(train, train, few=1, many=3, count=count)
    assert [each["group"] for each in scores["classes"].values()] == groups
    assert scores["few"]["macro_f1"] == (100 if "few" in groups else None)


def test_no_predictions_score_zero():
    assert report([sentence((0, 1, "A"))], [sentence()], pooled=True)["micro_f1"] == 0


@pytest.mark.parametrize(
    ("mended", "confidence", "moves"), [(1, 0.9, False), (1, 0.0, True), (7, 0.9, False), (10, 0.9, True)]
)
def test_tuning_leaves_its_defaults_only_for_a_gain_that_is_not_noise(mended, confidence, moves):
    gold = [sentence((0, 1, "A"))] * 20
    scorer = Scorer(gold, Vocabulary.build(gold, ModelConfig()), ScoreConfig())
    better = np.array([[6 * i, 6 * i + 1, 0] for i in range(10 + mended)])
    found = {Rule("plain"): NO_SPANS, Rule("x_only"): better[:10], Rule("cfie"): better[:10], Rule("cfie", 2): better}
    values = {rule: scorer.metric(spans, "macro_f1") for rule, spans in found.items()}
    rules, best = choose(values, found.get, scorer, RulesConfig(confidence=confidence))
    assert (best, rules["cfie"].alpha) == (("cfie", 2) if moves else ("x_only", 1))
    assert candidates("cfie", RulesConfig(alpha=1.7))[0] == Rule("cfie", alpha=1.7)


def test_a_bootstrap_draw_scores_as_the_redrawn_sentences_do():
    gold, noise = random_records([9] * 12), random_records([9] * 12, 1)
    vocabulary, predicted = Vocabulary.build(gold, ModelConfig()), gold[:6] + noise[6:]
    drawn = Scorer(gold, vocabulary, ScoreConfig()).resampled(as_spans(predicted, vocabulary), 3)
    for draw, times in enumerate(np.random.default_rng(0).multinomial(12, np.full(12, 1 / 12), 3)):
        expected = report(*([each[i] for i in np.repeat(range(12), times)] for each in (gold, predicted)), gold)
        assert all(drawn[name][draw] == pytest.approx(expected[name]) for name in ("macro_f1", "micro_f1"))


def test_official_maven_scores_equal_scikit_learn_over_168_types():
    extra = {"candidates": [{"id": str(i), "token_start": i, "token_end": i + 1} for i in range(5)]}
    gold = dataclasses.replace(sentence((0, 1, "A"), (1, 2, "B"), (2, 3, "B")), extra=extra)
    predicted = dataclasses.replace(sentence((0, 1, "A"), (1, 2, "A"), (3, 4, "B"), (5, 6, "B")), extra=extra)
    ours = maven.official_scores([gold], [predicted])
    for average in ("micro", "macro"):
        theirs = precision_recall_fscore_support(
            [1, 2, 2, 0, 0], [1, 1, 0, 2, 0], labels=range(1, 169), average=average, zero_division=0
        )
        assert [ours[f"{average}_{name}"] / 100 for name in ("precision", "recall", "f1")] == pytest.approx(theirs[:3])


def test_a_perfect_submission_equals_mavens_key(shared):
    folder = shared / "data/maven/official_schema_rebuilt"
    key = [json.loads(line) for line in (folder / "test_key.jsonl").read_text().splitlines()]
    types = {each["id"]: each["type_id"] for document in key for each in document["predictions"]}
    predicted = []
    for record in cfie_jax.read(folder / "test.jsonl", "ed"):
        spans = [(c["token_start"], c["token_end"], str(types[c["id"]])) for c in record.extra["candidates"]]
        found = from_tokens("s", record.tokens, [span for span in spans if span[2] != "0"]).spans
        predicted.append(dataclasses.replace(record, spans=found))
    files = maven.submission(predicted, {str(number): number for number in range(1, 169)})
    lines = zipfile.ZipFile(io.BytesIO(files["submission.zip"])).read("results.jsonl").splitlines()
    written = [json.loads(line) for line in lines]
    assert [document["id"] for document in written] == [document["id"] for document in key]
    assert {each["id"]: each["type_id"] for document in written for each in document["predictions"]} == types


@pytest.mark.parametrize(("covers_every_label", "offset"), [(False, 0), (True, -1)])
def test_out_of_fold_a_steady_gain_beats_a_larger_lucky_one(covers_every_label, offset):
    gold = [sentence((0, 1, "A"), (2, 3, "A")) for _ in range(200)]
    scorer = Scorer(gold, Vocabulary.build(gold, ModelConfig()), ScoreConfig())
    firsts, seconds = (np.array([[6 * i + at, 6 * i + at + 1, 0] for i in range(200)]) for at in (0, 2))
    found = {
        Rule("x_only"): firsts,
        Rule("x_only", offset=-1): np.vstack([firsts, seconds[:9]]),
        Rule("x_only", offset=-2): np.vstack([firsts[90:], seconds[100:]]),  # It mends 100 spans and loses 90.
    }
    values = {rule: scorer.metric(spans, "macro_f1") for rule, spans in found.items()}
    rules, _ = choose(values, found.get, scorer, RulesConfig(), covers_every_label=covers_every_label)
    assert max(values, key=values.get).offset == -2 and rules["x_only"].offset == offset


@pytest.mark.parametrize(("shift", "expected"), [(0, (-1, -0.5)), (3, (-4, -3)), (-3, (2, 3))])
@pytest.mark.parametrize("seed", range(3))
def test_tuning_starts_where_the_chances_imply_even_on_a_few_mentions(shift, expected, seed):
    """A model whose logits are too low by `shift`. At an F1 near 70, the best threshold is a chance of 0.35."""
    rng, grid = np.random.default_rng(seed), candidates("x_only", RulesConfig())
    logits = rng.normal(-3, 3, 400)
    is_right = rng.random(400) < 1 / (1 + np.exp(-logits))

    def counts(rule):
        return np.array([is_right[logits - shift > rule.offset].sum(), (logits - shift > rule.offset).sum()])

    assert expected[0] - 0.5 <= at_implied_offset(grid, "offset", counts, is_right.sum()).offset <= expected[1] + 0.5
    assert at_implied_offset(grid, "offset", lambda _: np.array([5, 5]), 9).offset == 0


def test_evidence_is_counted_in_mentions_however_few_the_sentences():
    gold = [sentence(*((at, at + 1, "A") for at in range(5)))] * 3
    scorer = Scorer(gold, Vocabulary.build(gold, ModelConfig()), ScoreConfig())
    assert scorer.mended(scorer.gold, scorer.gold[:1]) == 14 and scorer.mended(scorer.gold[:1], scorer.gold) == 0
