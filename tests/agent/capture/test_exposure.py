import numpy as np
import pytest

from agent.capture.exposure import round_to_pwm_periods


def test_rounded_exposure_is_whole_periods_within_the_limit():
    rng = np.random.default_rng(0)
    for exposure_ms, pwm_hz, max_exposure_ms in rng.uniform((0.05, 400, 3), (100, 8000, 100), (500, 3)):
        rounded_ms = round_to_pwm_periods(exposure_ms, pwm_hz, max_exposure_ms)
        period_count = rounded_ms * pwm_hz / 1000
        assert period_count == pytest.approx(max(round(period_count), 1))
        assert rounded_ms <= max_exposure_ms
        assert abs(rounded_ms - min(exposure_ms, max_exposure_ms)) <= 1000 / pwm_hz


@pytest.mark.parametrize(
    ("pwm_hz", "max_exposure_ms", "expected_ms"), [(None, 33, 7.3), (None, 5, 5), (100, 5, 5)]
)
def test_exposure_is_only_limited_where_no_period_fits(pwm_hz, max_exposure_ms, expected_ms):
    assert round_to_pwm_periods(7.3, pwm_hz, max_exposure_ms) == expected_ms
