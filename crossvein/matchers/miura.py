"""Maximum curvature with Miura's match, and optionally a circular Gabor filter and a rotation search."""

import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from crossvein.arrays import Array
from crossvein.matchers.correlation import find_correlation_peaks, subtract_mean
from crossvein.matchers.curvature import apply_circular_gabor, extract_vein_map
from crossvein.matchers.feature_map import FeatureMapMatcher, warp_map
from crossvein.matchers.spec import MatcherSpec
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.region import Region
from crossvein.settings import Settings, check_settings


class MiuraParameters(Settings):
    zoom: float = Field(default=1, ge=0.5, le=4)
    sigma: float = Field(default=1.5, ge=0.3, le=10)
    shift_across: int = Field(default=10, ge=0, le=30)
    shift_along: int = Field(default=20, ge=0, le=100)
    rotation_deg: int = Field(default=0, ge=0, le=20)
    gabor_sigma: float = Field(default=0, ge=0, le=20)
    rotation_step_deg: int = Field(default=1, ge=1, le=20)
    stretch_percent: int = Field(default=0, ge=0, le=20)
    """Also try one map this much longer and shorter, because the finger's width gives only a rough scale."""
    line_width: int = Field(default=1, ge=1, le=8)
    """The width in pixels to which the centre lines are dilated."""
    score: Literal["ratio", "correlation"] = "ratio"
    """Miura's ratio on a trimmed map, or half the correlation coefficient on the whole overlap."""


class _Alignment(NamedTuple):
    score: float
    fixed: Array
    moving: Array
    origin: tuple[int, int]
    """The (row, column) of `moving` under the first pixel of `fixed`."""


class MiuraMatcher(FeatureMapMatcher):
    algorithm_version = 1

    def __init__(self, name: str, spec: MatcherSpec) -> None:
        super().__init__(name, spec)
        self.parameters = check_settings(MiuraParameters, spec.parameters, name)
        self.zoom = self.parameters.zoom
        max_angle, step = self.parameters.rotation_deg, self.parameters.rotation_step_deg
        stretch = self.parameters.stretch_percent / 100
        angles = range(-(max_angle // step) * step, max_angle + 1, step)
        self._warps = list(itertools.product(angles, sorted({1 - stretch, 1, 1 + stretch})))

    def compute_maps(self, region: Region) -> Array:
        """Return 1 on veins. For the correlation, the rest of the finger is -1 and its surroundings 0."""
        image, gabor_sigma = region.image, self.parameters.gabor_sigma * self.zoom
        if gabor_sigma:
            image = apply_circular_gabor(image, gabor_sigma)
        veins = extract_vein_map(image, region.mask, self.parameters.sigma * self.zoom)
        if (line_width := self.parameters.line_width) > 1:
            veins = cv2.dilate(veins, np.ones((line_width, line_width), np.uint8)) * region.mask
        if self.parameters.score == "correlation":
            veins = (2 * veins.astype(np.int8) - 1) * region.mask
        return np.stack([veins, veins[::-1, ::-1]])

    def compare_maps(self, shorter: Array, longer: Array) -> float:
        return self._align_maps(shorter, longer).score

    def draw_panels(self, reference: Finger, probe: Finger) -> list[tuple[str, Array]]:
        _, fixed, moving, (top, left) = self._align_maps(*self.select_best_maps(reference, probe))
        translation = np.array([[1, 0, -left], [0, 1, -top]], float)
        fixed, moving = ((plane > 0).astype(np.uint8) for plane in (fixed, moving))
        window = cv2.warpAffine(moving, translation, fixed.shape[::-1])
        veins = [(self.describe(finger)["maps"][0] > 0) * np.uint8(255) for finger in (reference, probe)]
        return [
            ("Reference's veins", veins[0]),
            ("Probe's veins", veins[1]),
            (
                "Aligned: white where both have a vein",
                np.dstack([fixed * 255, (fixed + window) * 127, window * 255]),
            ),
        ]

    def _align_maps(self, shorter: Array, longer: Array) -> _Alignment:
        max_dy = round(self.parameters.shift_across * self.zoom)
        max_dx = round(self.parameters.shift_along * self.zoom)
        if self.parameters.score == "ratio":
            align = _align_by_ratio
        else:
            align = _align_by_correlation
            shorter, longer = (subtract_mean(plane, plane != 0) for plane in (shorter, longer))
        warped_maps = [np.ascontiguousarray(warp_map(longer, *warp)) for warp in self._warps]
        return max(align(shorter, warped_maps, max_dy, max_dx), key=lambda alignment: alignment.score)


def _align_by_ratio(fixed: Array, moving_maps: list[Array], max_dy: int, max_dx: int) -> Iterator[_Alignment]:
    """Miura's match: trim `fixed` by the shift range, and slide it to the most common vein pixels."""
    row_count, column_count = fixed.shape
    max_dy, max_dx = min(max_dy, row_count // 3), min(max_dx, column_count // 3)
    kernel = np.ascontiguousarray(fixed[max_dy : row_count - max_dy, max_dx : column_count - max_dx])
    for moving in moving_maps:
        left, top = cv2.minMaxLoc(np.rint(cv2.matchTemplate(moving, kernel, cv2.TM_CCORR)))[3]
        window = moving[top : top + kernel.shape[0], left : left + kernel.shape[1]]
        total_count = cv2.countNonZero(kernel) + cv2.countNonZero(window)
        common_count = cv2.countNonZero(cv2.bitwise_and(kernel, window))
        yield _Alignment(common_count / max(total_count, 1), kernel, moving, (top, left))


def _align_by_correlation(
    fixed: Array, moving_maps: list[Array], max_dy: int, max_dx: int
) -> Iterator[_Alignment]:
    """Count the common vein pixels above chance, without trimming, so that a wide search loses no veins."""
    peaks = find_correlation_peaks(fixed, moving_maps, max_dy, max_dx)
    for moving, peak in zip(moving_maps, peaks, strict=True):
        yield _Alignment(peak.correlation / 2, fixed, moving, (peak.top, peak.left))
