import numpy as np
import pytest

from harness.evaluation.error_rates import DetCurve, compute_intervals, find_threshold

# Returned by `get_eer_stats` of pyeer 0.5.6 for the scores of `test_rates_equal_stored_pyeer_results`.
PYEER_EER, PYEER_FMR100, PYEER_FMR1000 = 0.036, 0.1175, 0.3535


def test_rates_equal_stored_pyeer_results():
    # `RandomState`'s stream is the same in every numpy version.
    rng = np.random.RandomState(0)
    scores = np.r_[rng.normal(3.5, 1, 2000), rng.normal(0, 1, 20_000)]
    curve = DetCurve.from_scores(scores, np.arange(len(scores)) < 2000)
    assert curve.eer == pytest.approx(PYEER_EER, abs=2e-4)
    assert (curve.get_fnmr(1e-2), curve.get_fnmr(1e-3)) == pytest.approx(
        (PYEER_FMR100, PYEER_FMR1000), abs=2e-3
    )


def test_rates_equal_a_direct_count():
    rng = np.random.default_rng(0)
    for _ in range(30):
        mated = rng.random(400) < 0.3
        scores = np.round(rng.normal(2 * mated, 1), 1)
        scores[rng.random(400) < 0.05] = np.nan
        rates = [
            ((scores[~mated] >= threshold).mean(), 1 - (scores[mated] >= threshold).mean())
            for threshold in np.arange(-9.05, 9, 0.1)
        ]
        curve = DetCurve.from_scores(scores, mated)
        assert curve.get_fnmr(0.05) == pytest.approx(min(fnmr for fmr, fnmr in rates if fmr <= 0.05))
        assert max(map(min, rates)) - 1e-9 <= curve.eer <= min(map(max, rates)) + 1e-9


def test_constant_scores_have_an_eer_of_one_half():
    assert DetCurve.from_scores(np.ones(10), np.arange(10) < 3).eer == 0.5


def test_intervals_equal_a_bootstrap_that_repeats_rows():
    rng = np.random.default_rng(1)
    reference, probe = rng.integers(0, 8, (2, 3000))
    mated = (reference == probe) & (rng.random(3000) < 0.7)
    scores = np.where(rng.random(3000) < 0.02, np.nan, rng.normal(2.5 * mated, 1))
    rates = []
    for draw_counts in np.random.default_rng(0).multinomial(8, np.full(8, 1 / 8), 200):
        repeat_counts = draw_counts[reference] * np.where(reference == probe, 1, draw_counts[probe])
        curve = DetCurve.from_scores(scores.repeat(repeat_counts), mated.repeat(repeat_counts))
        rates.append((curve.eer, curve.get_fnmr(1e-3)))
    expected_eer, expected_fmr1000 = np.quantile(rates, [0.025, 0.975], axis=0).T
    intervals = compute_intervals(scores, mated, (3 * reference, 3 * probe))
    assert intervals == {"eer": pytest.approx(expected_eer), "fmr1000": pytest.approx(expected_fmr1000)}


def test_two_subjects_give_no_intervals():
    assert (
        compute_intervals(np.arange(2.0), np.array([False, True]), (np.array([0, 1]), np.array([1, 1])))
        is None
    )


@pytest.mark.parametrize("max_fmr", [0, 0.01, 0.3])
def test_threshold_is_the_lowest_for_its_fmr(max_fmr):
    scores = np.r_[np.random.default_rng(0).normal(size=500).round(1), [np.nan] * 50]
    threshold = find_threshold(scores, max_fmr)
    assert (scores >= threshold).mean() <= max_fmr < (scores >= threshold - 1e-9).mean()
