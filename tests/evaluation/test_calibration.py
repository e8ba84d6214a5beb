"""Calibration, and the candidates that a threshold chooses from."""

import numpy as np
import pytest
from scipy.special import expit, logit

from cfie_jax.evaluation.calibration import Calibration, calibration_error
from cfie_jax.evaluation.candidates import Candidates

COUNTS = [1000, 100, 10]


def simulated(size, seed, shift=0.0):
    """Returns overconfident predictions, worse for rare labels and long spans, and their true chances."""
    rng = np.random.default_rng(seed)
    starts, lengths, labels = 5 * np.arange(size), rng.integers(1, 4, size), rng.integers(0, 3, size)
    confidences = expit(rng.normal(2, 2, size))
    chances = expit(0.5 * logit(confidences) - 0.6 * labels - 0.5 * np.log(lengths) + shift)
    spans = np.stack([starts, starts + lengths, labels], axis=1)
    return (Candidates(spans, confidences, np.ones(size, bool)), spans[rng.random(size) < chances]), chances


def test_the_calibration_error_is_the_weighted_gap_of_ten_bins():
    scores, right = np.array([0.95, 0.95, 1.0, 0.25]), np.array([True, False, True, False])
    assert calibration_error(scores, right) == pytest.approx((abs(2.9 - 2) + 0.25) / 4)
    assert calibration_error(np.zeros(0), np.zeros(0, bool)) is None


def test_scores_become_the_true_chances():
    (candidates, _), chances = simulated(3000, 1)
    assert np.abs(candidates.scores - chances).mean() > 0.2
    scores = Calibration.fit(simulated(5000, 0)[0], None, COUNTS)(candidates, COUNTS).scores
    assert np.abs(scores - chances).mean() < 0.02


@pytest.mark.parametrize(("dev_size", "shift"), [(8, 0.0), (3000, -1.0)])
def test_out_of_fold_predictions_steady_a_small_dev_and_yield_to_a_large_one(dev_size, shift):
    calibration = Calibration.fit(simulated(dev_size, 2, shift)[0], simulated(5000, 0)[0], COUNTS)
    (candidates, _), chances = simulated(3000, 1, shift)
    assert np.abs(calibration(candidates, COUNTS).scores - chances).mean() < 0.05


def test_a_few_right_predictions_do_not_give_certainty():
    spans = np.array([[0, 1, 0], [2, 3, 0], [4, 5, 1]])
    candidates = Candidates(spans, np.full(3, 0.6), np.ones(3, bool))
    scores = Calibration.fit((candidates, spans), None, COUNTS)(candidates, COUNTS).scores
    assert ((scores > 0.6) & (scores < 0.97)).all()


def test_a_score_never_falls_as_the_confidence_rises():
    spans = np.array([[at, at + 1, 0] for at in range(400)])
    candidates = Candidates(spans, np.linspace(0.1, 0.99, 400), np.ones(400, bool))
    scores = Calibration.fit((candidates, spans[:200]), None, COUNTS)(candidates, COUNTS).scores
    assert (np.diff(scores) >= 0).all() and scores.mean() == pytest.approx(0.5, abs=0.02)


def decoded(*rows):
    return np.array([row[:3] for row in rows], np.int64).reshape(-1, 3), np.array([row[3] for row in rows])


def test_runners_up_fill_only_the_gaps_between_earlier_spans():
    candidates = Candidates.gather(
        [
            decoded((2, 4, 0, 0.9), (8, 9, 1, 0.4)),
            decoded((1, 4, 0, 0.5), (4, 5, 1, 0.45), (8, 9, 1, 0.4)),
            decoded(),
            decoded((0, 2, 0, 0.1), (4, 6, 1, 0.2), (7, 10, 1, 0.3)),
        ]
    )
    starts = {at: sorted(candidates.predictions(at).spans[:, 0].tolist()) for at in (None, 0, 0.42, 0.9, 0.95)}
    assert starts == {None: [2, 8], 0: [0, 2, 4, 8], 0.42: [2, 4], 0.9: [2], 0.95: []}


def test_every_pair_has_one_answer_at_any_threshold():
    candidates = Candidates.gather(
        [
            decoded((0, 1, 1, 0.7), (1, 2, -1, 0.6)),
            decoded((0, 1, 1, 0.7), (1, 2, 0, 0.3)),
            decoded((0, 1, -1, 0.2), (1, 2, -1, 0.6)),
        ]
    )

    def answers(threshold):
        found = candidates.predictions(threshold)
        return sorted(zip(found.spans[:, 0].tolist(), found.spans[:, 2].tolist(), found.scores.tolist(), strict=True))

    assert answers(None) == answers(0.5) == [(0, 1, 0.7), (1, -1, 0.6)]
    assert answers(0.1) == [(0, 1, 0.7), (1, 0, 0.3)]
    assert answers(0.8) == [(0, -1, 0.2), (1, -1, 0.6)]
    assert candidates.right(np.array([[0, 1, 0]])).tolist() == [False, True, False, False]
