"""Estimates and removes a scanner's fixed pattern: dirt on its window, or its sensor's pattern noise.

A fixed pattern multiplies every frame at the same pixels, so it is additive in the log domain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.outline import Outline

MIN_FINGER_COUNT = 3
_MAX_SIDE = 320
# Gaussian sigmas, in finger radii: the limits of the frequency bands, and the window of local statistics.
_BAND_SIGMAS = (0.025, 0.07)
_HIGH_PASS_SIGMA = 0.25
_WINDOW_SIGMA, _TAPER_SIGMA = 0.35, 0.05
# The rim, beyond this fraction of the radius, is dominated by illumination.
_MAX_OFFSET = 0.92
_OFFSET_BIN_COUNT = 24
_MAX_RESIDUAL = 0.3
# (measured, applied). The measurement is noisy, so a gain near 0 or 1 is taken as exactly that.
_GAIN_CURVE = ((0.25, 0.65, 1.4, 2), (0, 1, 1, 2))


@dataclass(frozen=True, eq=False)
class Residual:
    """The high-pass filtered log intensity of one finger, at reduced resolution and NaN outside it."""

    values: Array
    radius_px: float


@dataclass(frozen=True, eq=False)
class FixedPattern:
    log_gain: Array
    """The natural log of the pattern's factor at each pixel, at reduced resolution."""
    radius_px: float
    """The median finger radius, in pixels of `log_gain`."""
    contrast: float
    """The upper quartile of the magnitude of `log_gain` at the scale of veins, where fingers lie."""

    def measure_presence(self, frame: Array) -> float:
        """Return how strongly `frame` (float32, 0 to 1) contains the pattern: about 1 if it does, else 0."""
        covariance, energy = self._regress_frame(frame)
        return float(covariance.sum() / (energy.sum() + 1e-6))

    def remove_from(self, frame: Array) -> Array:
        """Divide `frame` by the pattern, to the extent that each region contains it.

        A frame from another scanner, or a region that has been cleaned, is therefore left unchanged.
        """
        covariance, energy = (
            _blur(plane, 2 * _WINDOW_SIGMA * self.radius_px) for plane in self._regress_frame(frame)
        )
        gain = np.interp(covariance / (energy + 1e-3), *_GAIN_CURVE).astype(np.float32)
        correction = cv2.resize(
            np.exp(-gain * self.log_gain), frame.shape[::-1], interpolation=cv2.INTER_CUBIC
        )
        return np.asarray(np.where(frame < 1, np.minimum(frame * correction, 1), frame))

    def _regress_frame(self, frame: Array) -> tuple[Array, Array]:
        """Return per-pixel terms of the numerator and denominator of the pattern's least-squares gain."""
        level = _compute_log_level(frame)
        if level.shape != self.log_gain.shape:
            level = np.zeros_like(self.log_gain)
        detail, expected = (_filter_vein_band(plane, self.radius_px) for plane in (level, self.log_gain))
        # Inverse-variance weights exclude the finger's edges and the housing.
        weighted = expected / (_blur(detail * detail, _HIGH_PASS_SIGMA * self.radius_px) + 1e-6)
        return weighted * detail, weighted * expected


def measure_residual(frame: Array, outline: Outline, origin: tuple[int, int]) -> Residual:
    """Return the residual of the finger whose `outline` is relative to `origin` (row, column) of `frame`."""
    level = _compute_log_level(frame)
    scale = level.shape[1] / frame.shape[1]
    centre, radius = (outline.centre + origin[::-1]) @ np.array([1, 1j]) * scale, outline.radius * scale
    rotation = np.exp(-1j * np.angle(centre[-1] - centre[0]))
    rows, columns = np.indices(level.shape)
    pixels, centre = (columns + 1j * rows) * rotation, centre * rotation
    offset = pixels.imag - np.interp(pixels.real, centre.real, centre.imag, left=np.inf, right=np.inf)
    offset /= _MAX_OFFSET * np.interp(pixels.real, centre.real, radius)
    inside, radius_px = np.abs(offset) < 1, float(np.median(radius))

    mask, sigma = inside.astype(np.float32), _HIGH_PASS_SIGMA * radius_px
    coverage = _blur(mask, sigma) + 1e-6
    # One pass leaves a bias where a brightness gradient meets the border of the mask.
    for _ in range(2):
        level = level - _blur(level * mask, sigma) / coverage
    values = level[inside]
    # Shading across the finger is the same for all fingers, but it moves with them.
    position = (offset[inside] + 1) * _OFFSET_BIN_COUNT / 2
    bins = position.astype(int)
    shading = np.bincount(bins, values, _OFFSET_BIN_COUNT) / (np.bincount(bins, None, _OFFSET_BIN_COUNT) + 1)
    values = values - np.interp(position - 0.5, np.arange(len(shading)), shading)
    residual = np.full(level.shape, np.nan, np.float16)
    residual[inside] = np.clip(values, -_MAX_RESIDUAL, _MAX_RESIDUAL)
    return Residual(residual, radius_px)


def estimate_fixed_pattern(residuals_by_finger: Sequence[Sequence[Residual]]) -> FixedPattern | None:
    """Return the pattern that different fingers share, or None for fewer than `MIN_FINGER_COUNT` fingers.

    The mean residual is Wiener filtered, with the covariance between different fingers as its signal power.
    The veins of one finger add nothing to that covariance, however often it was presented.
    """
    if len(residuals_by_finger) < MIN_FINGER_COUNT:
        return None
    radius_px = float(np.median([group[0].radius_px for group in residuals_by_finger]))
    band_shape = (len(_BAND_SIGMAS) + 1, *residuals_by_finger[0][0].values.shape)
    total, squared_total = np.zeros(band_shape, np.float32), np.zeros(band_shape, np.float32)
    weight_total, squared_weight_total = np.zeros((2, *band_shape[1:]), np.float32)
    for group in residuals_by_finger:
        values = np.array([residual.values for residual in group], np.float32)
        count = np.isfinite(values).sum(axis=0, dtype=np.float32)
        mean, weight = np.nansum(values, axis=0) / np.maximum(count, 1), np.sqrt(count)
        levels = [mean, *(_blur(mean, sigma * radius_px) for sigma in _BAND_SIGMAS), np.zeros_like(mean)]
        bands = weight * np.array([fine - coarse for fine, coarse in pairwise(levels)])
        total += bands
        squared_total += bands**2
        weight_total += weight
        squared_weight_total += count
    pair_weight = np.maximum(weight_total**2 - squared_weight_total, 0)
    sigma = _WINDOW_SIGMA * radius_px
    log_gain = np.zeros_like(weight_total)
    for band_total, band_squared_total in zip(total, squared_total, strict=True):
        signal = _blur(band_total**2 - band_squared_total, sigma) / (_blur(pair_weight, sigma) + 1)
        power = _blur(band_total**2, sigma) / (_blur(weight_total**2, sigma) + 1)
        log_gain += np.clip(signal / (power + 1e-12), 0, 1) * band_total / np.maximum(weight_total, 1)
    # A step at the border of the covered area would become a fixed pattern itself.
    log_gain *= np.clip(2 * _blur((pair_weight > 1).astype(np.float32), _TAPER_SIGMA * radius_px) - 1, 0, 1)
    # The quantile ignores the housing's edges, and still responds to dirt on a third of the window.
    magnitudes = np.abs(_filter_vein_band(log_gain, radius_px))[pair_weight >= pair_weight.max() / 2]
    return FixedPattern(log_gain, radius_px, float(np.quantile(magnitudes, 0.75)))


def _compute_log_level(frame: Array) -> Array:
    scale = min(_MAX_SIDE / max(frame.shape), 1)
    size = [max(round(side * scale), 1) for side in frame.shape[::-1]]
    return cv2.log(cv2.resize(frame, size, interpolation=cv2.INTER_AREA) + 0.005)


def _filter_vein_band(plane: Array, radius_px: float) -> Array:
    fine, coarse = (_blur(plane, sigma * radius_px) for sigma in _BAND_SIGMAS)
    return np.asarray(fine - coarse)


def _blur(plane: Array, sigma: float) -> Array:
    """Gaussian blur. Large sigmas are applied at reduced resolution, which is much faster."""
    if sigma < 6:
        return cv2.GaussianBlur(plane, (0, 0), sigma)
    size = [max(round(3 * side / sigma), 1) for side in plane.shape[::-1]]
    reduced = cv2.GaussianBlur(cv2.resize(plane, size, interpolation=cv2.INTER_AREA), (0, 0), 3)
    return cv2.resize(reduced, plane.shape[::-1], interpolation=cv2.INTER_LINEAR)
