"""Selects the light levels and exposure that make a finger evenly bright without clipping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agent.capture.frame_analysis import BrightnessProfile
from agent.capture.illumination_model import IlluminationModel
from crossvein.arrays import Array
from device_drivers.interfaces import Lights

_TARGET_PEAK, _MAX_PEAK = 0.78, 0.87
_MAX_CLIPPED_FRACTION = 0.004
_LOG_BRIGHTNESS_TOLERANCE = 0.16
_UNIFORMITY_WEIGHT, _DAMPING_WEIGHT = 0.1, 0.6
_MIN_LEVEL, _MIN_EXPOSURE_MS = 0.01, 0.05


@dataclass(frozen=True)
class ExposureSetting:
    levels: tuple[float, ...]
    exposure_ms: float | None
    """None if the camera's exposure is not adjustable."""


def round_to_pwm_periods(
    exposure_ms: float, pwm_hz: float | None, max_exposure_ms: float = math.inf
) -> float:
    """Round to a whole number of PWM periods, so that every row of a rolling shutter gets equal light.

    The result never exceeds `max_exposure_ms`, even if that is less than one period.
    """
    exposure_ms = min(exposure_ms, max_exposure_ms)
    if pwm_hz:
        period_ms = 1000 / pwm_hz
        exposure_ms = round(exposure_ms / period_ms) * period_ms
        exposure_ms = max(exposure_ms - period_ms * (exposure_ms > max_exposure_ms), period_ms)
    return min(exposure_ms, max_exposure_ms)


class ExposureController:
    """Controls each channel's dose, the product of its level and the exposure.

    If there are lasers, only they are used for imaging; the LEDs then only detect the finger.
    """

    def __init__(self, lights: Lights, max_exposure_ms: float, rng: np.random.Generator) -> None:
        self._lights, self._max_exposure_ms = lights, max_exposure_ms
        self._imaging_channels: Sequence[int] = lights.laser_channels or range(lights.channel_count)
        self._model = IlluminationModel(max(len(self._imaging_channels), 1))
        self._white_level, self._has_probed = 1.0, False
        self._rng = rng

    def compute_next_setting(
        self, setting: ExposureSetting, profile: BrightnessProfile, adjustment_count: int
    ) -> ExposureSetting | None:
        """Return a setting that improves `profile`, or None if `setting` is adequate or the best possible.

        The tolerance grows with `adjustment_count`, the number of adjustments so far in this presentation.
        """
        has_finger = np.isfinite(profile.peak)
        if not has_finger.any():
            return None
        peak, clipped_fraction = profile.peak[has_finger], profile.clipped_fraction[has_finger]
        self._white_level = profile.clip_level or max(self._white_level, float(peak.max()))
        weights, gamma = self._model.channel_weights[has_finger], 1 / self._model.response_exponent
        doses = self._compute_doses(setting)
        section_doses = weights @ doses
        # Overexposure of a clipped section cannot be measured, so it is estimated from the clipped fraction.
        overexposure = np.where(clipped_fraction > 0.02, 1.2 + 2 * clipped_fraction, 1)
        # Linear peak brightness per unit dose.
        gains = (np.maximum(peak, 0.01) / self._white_level) ** gamma * overexposure / section_doses
        target_doses = _solve_doses(weights * (gains / _TARGET_PEAK**gamma)[:, None], doses, adjustment_count)
        is_clipped = clipped_fraction.mean() > _MAX_CLIPPED_FRACTION
        target_doses *= min(
            1, (_MAX_PEAK - 0.07 * is_clipped) ** gamma / (gains * (weights @ target_doses)).max()
        )
        if not (self._model.is_identified or self._has_probed):
            # One uneven pattern identifies the illumination model.
            self._has_probed = True
            return self._split_doses(target_doses * self._sample_ramp(0.45, 1), setting.exposure_ms)
        proposal = self._split_doses(target_doses, setting.exposure_ms)
        log_change = np.abs(np.log(weights @ self._compute_doses(proposal) / section_doses)).max() / gamma
        tolerance = 0.02 if is_clipped else _LOG_BRIGHTNESS_TOLERANCE * (1 + adjustment_count**2 / 3)
        return proposal if log_change > tolerance else None

    def sample_dimmed_setting(self, setting: ExposureSetting) -> ExposureSetting:
        """Return a randomly dimmed `setting`, which a recording cannot predict."""
        if not self._imaging_channels:
            return ExposureSetting(
                (), setting.exposure_ms and setting.exposure_ms * self._rng.uniform(0.3, 0.5)
            )
        levels = np.array(setting.levels)
        jitter = self._rng.uniform(0.7, 1, len(self._imaging_channels))
        levels[list(self._imaging_channels)] *= self._sample_ramp(0.15, 0.6) * jitter
        return ExposureSetting(tuple(levels.tolist()), setting.exposure_ms)

    def add_observation(
        self,
        old_setting: ExposureSetting,
        old_profile: BrightnessProfile,
        new_setting: ExposureSetting,
        new_profile: BrightnessProfile,
    ) -> None:
        """Update the illumination model from two exposures of a finger in one position."""
        self._model.add_observation(
            self._compute_doses(old_setting), old_profile, self._compute_doses(new_setting), new_profile
        )

    def _sample_ramp(self, min_factor: float, max_factor: float) -> Array:
        ramp: Array = np.geomspace(min_factor, max_factor, max(len(self._imaging_channels), 1))
        return ramp if self._rng.random() < 0.5 else ramp[::-1]

    def _compute_doses(self, setting: ExposureSetting) -> Array:
        levels: Array = np.array([setting.levels[channel] for channel in self._imaging_channels] or [1.0])
        return levels * (setting.exposure_ms or 1)

    def _split_doses(self, doses: Array, exposure_ms: float | None) -> ExposureSetting:
        """Keep `exposure_ms` if the levels alone can deliver `doses`: a camera responds more slowly."""
        channels = list(self._imaging_channels)
        if exposure_ms and not (channels and 0.25 <= doses.max() / exposure_ms <= 1):
            exposure_ms = max(float(doses.max()) / (0.8 if channels else 1), _MIN_EXPOSURE_MS)
            exposure_ms = round_to_pwm_periods(exposure_ms, self._lights.pwm_hz, self._max_exposure_ms)
        levels = np.zeros(self._lights.channel_count)
        levels[channels] = np.clip(doses / (exposure_ms or 1), _MIN_LEVEL, 1)[: len(channels)]
        return ExposureSetting(tuple(levels.tolist()), exposure_ms)


def _solve_doses(system: Array, doses: Array, adjustment_count: int) -> Array:
    """Solve `system @ x = 1` by least squares, regularised towards uniformity and towards `doses`."""
    uniform_dose = 1 / np.median(system.sum(axis=1))
    pattern = doses / np.median(system @ doses) / uniform_dose
    # The illumination model is approximate, so each further adjustment is damped more.
    damping = _DAMPING_WEIGHT * adjustment_count
    relative_doses = np.linalg.solve(
        uniform_dose**2 * system.T @ system + (_UNIFORMITY_WEIGHT + damping) * np.eye(len(doses)),
        uniform_dose * system.sum(axis=0) + _UNIFORMITY_WEIGHT + damping * pattern,
    )
    return np.asarray(uniform_dose * np.maximum(relative_doses, 0.08))
