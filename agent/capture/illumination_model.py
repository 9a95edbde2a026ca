"""Estimates which light channel illuminates which cross-section, from the response to each level change."""

import itertools

import numpy as np

from agent.capture.frame_analysis import SECTION_COUNT, BrightnessProfile
from crossvein.arrays import Array

# Candidate geometries, in frame lengths: strip length (negative if reversed), strip centre, beam width.
_STRIP_LENGTHS = (-2, -1.4, -1, -0.7, 0.7, 1, 1.4, 2)
_STRIP_CENTRES = (-0.12, 0, 0.12)
_BEAM_SIGMAS = (0.1, 0.17, 0.3)
_FORGETTING_FACTOR = 0.97
_PRIOR_RESPONSE_EXPONENT = 0.7
_MIN_MEDIAN_BRIGHTNESS = 0.05
_MAX_CLIPPED_FRACTION = 0.4


class IlluminationModel:
    def __init__(self, channel_count: int) -> None:
        sections, lights = (
            (np.arange(count) + 0.5) / count - 0.5 for count in (SECTION_COUNT, channel_count)
        )
        # Candidate 0 is uniform illumination, as from a ring or a single lamp.
        candidates = [np.ones((SECTION_COUNT, channel_count))] + [
            np.exp(-0.5 * ((sections[:, None] - centre - length * lights) / sigma) ** 2) + 1e-3
            for length, centre, sigma in itertools.product(_STRIP_LENGTHS, _STRIP_CENTRES, _BEAM_SIGMAS)
        ]
        self._candidates = np.array(candidates) / np.sum(candidates, axis=2, keepdims=True)
        # Least-squares sums per candidate: predicted x predicted and predicted x observed log change.
        self._sums = np.zeros((2, len(candidates)))
        self._is_identified = channel_count == 1

    @property
    def is_identified(self) -> bool:
        """Whether a change uneven enough to distinguish the candidates has been observed."""
        return self._is_identified

    @property
    def channel_weights(self) -> Array:
        """Each channel's contribution to each cross-section, with shape (section, channel)."""
        return np.asarray(self._candidates[self._select_candidate()])

    @property
    def response_exponent(self) -> float:
        """The exponent of brightness against dose: 1 for a linear camera, about 0.45 for a webcam."""
        squares, products = self._sums[:, self._select_candidate()]
        return float(np.clip((products + 0.5 * _PRIOR_RESPONSE_EXPONENT) / (squares + 0.5), 0.35, 1.2))

    def add_observation(
        self,
        old_doses: Array,
        old_profile: BrightnessProfile,
        new_doses: Array,
        new_profile: BrightnessProfile,
    ) -> None:
        """Update the fit from two exposures of a finger in one position."""
        is_valid = np.all(
            [
                (profile.median > _MIN_MEDIAN_BRIGHTNESS) & (profile.clipped_fraction < _MAX_CLIPPED_FRACTION)
                for profile in (old_profile, new_profile)
            ],
            axis=0,
        )
        if is_valid.sum() < SECTION_COUNT / 3:
            return
        observed = np.log(new_profile.median[is_valid] / old_profile.median[is_valid])
        ratios = (self._candidates @ new_doses + 1e-9) / (self._candidates @ old_doses + 1e-9)
        predicted = np.log(ratios)[:, is_valid]
        self._sums = _FORGETTING_FACTOR * self._sums + [(predicted**2).sum(axis=1), predicted @ observed]
        self._is_identified |= bool(np.ptp(np.log((new_doses + 1e-9) / (old_doses + 1e-9))) > 0.5)

    def _select_candidate(self) -> int:
        squares, products = self._sums
        return int((np.maximum(products, 0) ** 2 / (squares + 1e-9)).argmax()) if self._is_identified else 0
