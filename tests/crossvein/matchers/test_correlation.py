import numpy as np
import pytest

from crossvein.matchers.correlation import find_correlation_peaks


@pytest.mark.parametrize("seed", range(20))
def test_the_peak_is_at_the_true_offset_for_any_two_lengths(seed):
    rng = np.random.default_rng(seed)
    surface = rng.normal(size=(100, 300)).astype(np.float32)
    fixed_length, moving_length = rng.integers(60, 130, 2)
    top, left = rng.integers(-20, 21, 2)
    moving = surface[25:75, 50 : 50 + moving_length]
    fixed = surface[25 + top : 75 + top, 50 + left : 50 + left + fixed_length]
    (peak,) = find_correlation_peaks(fixed, [moving], 20, 20)
    overlap = (50 - abs(top)) * (min(left + fixed_length, moving_length) - max(left, 0))
    assert (peak.top, peak.left) == (top, left)
    assert peak.correlation == pytest.approx(np.sqrt(overlap / min(fixed.size, moving.size)), abs=0.04)


def test_an_empty_map_correlates_with_nothing():
    empty, noise = np.zeros((9, 9), np.float32), np.random.default_rng(0).random((9, 9), np.float32)
    assert [peak.correlation for peak in find_correlation_peaks(empty, [empty, noise], 4, 4)] == [0, 0]
