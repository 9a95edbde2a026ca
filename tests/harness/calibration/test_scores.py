import numpy as np
import pytest

from harness.calibration.scores import fit_calibration


def test_calibration_is_exact_where_measured_and_conservative_beyond():
    rng = np.random.default_rng(0)
    calibration = fit_calibration([rng.normal(0, 1, 100_000), rng.normal(1, 1, 100_000)])
    assert calibration(np.array([1 + 2.326, 1 + 3.090])) == pytest.approx([2, 3], abs=0.12)
    assert 4.5 < calibration(np.array([1 + 4.753]))[0] < 6
