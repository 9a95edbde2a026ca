"""Per-frame measurements for the capture loop: finger presence, motion and brightness."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.segmentation import MASK_SIDE, segment_finger
from device_drivers.interfaces import Frame

SECTION_COUNT = 16
_MIN_FINGER_AREA_FRACTION = 0.01
_MAX_STILL_DEVIATION = 0.02
_REFERENCE_AREA_PX = 20_000
_PROFILE_GRID_SIDE = 2 * MASK_SIDE
_MIN_PLATEAU_FRACTION = 0.015
_MAX_PEAK_TO_MEDIAN = 4
_RECHECK_INTERVAL_S = 1.0


@dataclass(frozen=True)
class BrightnessProfile:
    """The finger's brightness in `SECTION_COUNT` cross-sections of the frame; NaN outside the finger."""

    peak: Array
    median: Array
    clipped_fraction: Array
    """Relative to the area of the largest cross-section."""
    clip_level: float | None
    """The value at which this frame clips, if it does. Some cameras saturate below full scale."""


@dataclass(frozen=True)
class FrameAnalysis:
    image: Array
    """From 0 to 1."""
    thumbnail: Array
    """`image` on the grid of `logits`."""
    logits: Array
    """Positive where the frame shows a finger."""
    has_finger: bool

    @classmethod
    def from_frame(cls, frame: Frame) -> Self:
        """Run finger segmentation on `frame`."""
        image = frame.normalize_image()
        segmentation = segment_finger(image)
        thumbnail = cv2.resize(image, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
        logits = segmentation.project_mask(image.shape)
        has_finger = segmentation.present and bool((logits > 0).mean() > _MIN_FINGER_AREA_FRACTION)
        return cls(image, thumbnail, logits, has_finger)

    @cached_property
    def mask(self) -> Array:
        return self.logits > 0

    def is_still_since(self, previous: FrameAnalysis) -> bool:
        """Return whether the finger has not moved. Noise and uniform flicker do not count as motion."""
        log_ratio = np.log((self.thumbnail + 0.05) / (previous.thumbnail + 0.05))
        region = self.mask | previous.mask
        smoothed = cv2.blur(log_ratio, (2, 2))[region]
        return self.has_finger and bool(
            smoothed.std() < _MAX_STILL_DEVIATION + np.median(np.abs(log_ratio[region] - smoothed))
        )

    def measure_noise(self, previous: FrameAnalysis) -> float:
        """Return the relative temporal noise of a still finger, as if it covered `_REFERENCE_AREA_PX`."""
        height, width = self.image.shape
        mask = cv2.resize(self.logits, (width, height)) > 0
        if previous.image.shape != self.image.shape or not mask.any():
            return 0.0
        # The median absolute deviation ignores flicker and moving edges. A difference has twice the variance.
        difference = (self.image - previous.image)[mask][::7]
        sigma = 1.48 * np.median(np.abs(difference - np.median(difference))) / np.sqrt(2)
        return float(sigma / (self.image[mask].mean() + 1e-6) * np.sqrt(_REFERENCE_AREA_PX / mask.sum()))

    def compute_overlap(self, other: FrameAnalysis) -> float:
        """Return the intersection over union of the two finger masks."""
        return int((self.mask & other.mask).sum()) / max(int((self.mask | other.mask).sum()), 1)

    def compute_edge_correlation(self, other: FrameAnalysis) -> float:
        """Correlate the high-pass images around this finger. `other` may be too dark to segment."""
        region = _dilate_mask(self.mask, 2)
        edges, other_edges = (
            (thumbnail - cv2.blur(thumbnail, (7, 7)))[region]
            for thumbnail in (self.thumbnail, other.thumbnail)
        )
        return float(edges @ other_edges / (np.linalg.norm(edges) * np.linalg.norm(other_edges) + 1e-9))

    @cached_property
    def brightness(self) -> BrightnessProfile:
        pixels = cv2.resize(self.image, (_PROFILE_GRID_SIDE,) * 2, interpolation=cv2.INTER_NEAREST)
        mask = cv2.resize(self.logits, pixels.shape) > 0
        # Lights in the field of view bloom into the finger's edge at any setting, so that margin is excluded.
        interior = mask & ~_dilate_mask((pixels > 0.7) & ~_dilate_mask(mask, 1), 7)
        clip_level = _find_clip_level(pixels[interior])
        sections = np.where(interior, pixels, np.nan)
        sections = np.sort((sections.T if self._is_horizontal else sections).reshape(SECTION_COUNT, -1))
        areas = np.isfinite(sections).sum(axis=1)
        # Ranks are relative to the largest section, so that a thin fingertip does not determine the exposure.
        max_area = max(int(areas.max()), 1)
        peak, median = (
            np.where(areas > 0.08 * max_area, sections[range(SECTION_COUNT), rank], np.nan)
            for rank in (areas - 1 - max_area // 50, areas // 2)
        )
        # An edge far brighter than the median may clip; protecting it would underexpose the veins.
        max_peak = _MAX_PEAK_TO_MEDIAN * median
        clipped_fraction = (sections >= 0.99 * (clip_level or 1)).sum(axis=1) / max_area * (peak < max_peak)
        return BrightnessProfile(np.minimum(peak, max_peak), median, clipped_fraction, clip_level)

    @property
    def _is_horizontal(self) -> bool:
        height, width = self.image.shape
        return bool(self.mask.any(axis=0).sum() * width >= self.mask.any(axis=1).sum() * height)


def _find_clip_level(pixels: Array) -> float | None:
    max_value = float(pixels.max(initial=0))
    is_clipped = max_value > 0.99 or (
        max_value > 0.5 and (pixels == max_value).mean() > _MIN_PLATEAU_FRACTION
    )
    return max_value if is_clipped else None


def _dilate_mask(mask: Array, radius: int) -> Array:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


class ChangeDetector:
    """Skips segmentation while the scene is static, as it is most of the time."""

    def __init__(self) -> None:
        self._reference: Array = np.zeros((12, 12), np.float32)
        self._reference_time = 0.0

    def needs_analysis(self, frame: Frame) -> bool:
        """Return True if `frame` differs from the last one analysed, and at least once a second."""
        height, width = frame.image.shape[:2]
        subsampled = replace(
            frame, image=frame.image[:: 1 + height // 60, :: 1 + width // 60]
        ).normalize_image()
        thumbnail = cv2.resize(subsampled, self._reference.shape, interpolation=cv2.INTER_AREA)
        is_unchanged = (np.abs(thumbnail - self._reference) < 0.01 + 0.08 * thumbnail).all()
        if is_unchanged and time.monotonic() < self._reference_time + _RECHECK_INTERVAL_S:
            return False
        self._reference, self._reference_time = thumbnail, time.monotonic()
        return True
