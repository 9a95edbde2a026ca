"""Sample quality assessment: whether a finger is usable for comparison, and the reason if not.

Every criterion is a ratio, so the result does not depend on bit depth. Only `classify_exposure_failure`,
which refines the reason for a failure, uses absolute brightness.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from crossvein.arrays import Array, compute_median, compute_row_medians
from crossvein.errors import Reason
from crossvein.preprocessing.outline import Outline, rasterize_edges
from crossvein.preprocessing.segmentation import Segmentation
from crossvein.preprocessing.unwrap import ROWS, STEP_RAD, UnwrappedSurface

# Uncertainty is the area of the mask's uncertain cells over the finger's area.
_LOW_UNCERTAINTY, _MAX_UNCERTAINTY = 0.25, 1.3
# Intersection over union of the mask and the fitted outline.
_GOOD_IOU, _MIN_IOU = 0.88, 0.75
# An outline that is uncertain, fits badly, or may be an empty lit slot needs this much ridge continuity.
_CONTINUITY_PER_UNCERTAINTY, _CONTINUITY_IF_POOR_FIT, _CONTINUITY_IF_PARALLEL = 0.35, 0.23, 0.12
_CONFIDENT_LOGIT, _PARALLEL_RADIUS_VARIATION, _CONTINUITY_LAG = 6.5, 0.012, 6
# Many objects have the shape of a short finger, so an uncertain one needs strong continuity.
_SHORT_LENGTH_RADII, _CONTINUITY_IF_SHORT = 3.5, 0.27
# Above this presence logit, mask uncertainty is attributed to edges of low contrast or in glare.
_LIKELY_LOGIT = 3.5
_EXCELLENT_CONTINUITY = 0.5
_MIN_LENGTH_RADII, _MAX_LENGTH_RADII = 2.2, 18
_MAX_CLIPPED_FRACTION = 0.5
_MIN_GREY_LEVELS = 8
_MAX_EDGE_WIDTH_RADII, _SHARP_EDGE_PX = 0.15, 3
_MIN_RIDGE_CONTRAST = 5e-4
# The fraction of pixel-scale sensor noise that remains at the scale of veins.
_NOISE_LEAKAGE = 0.03


@dataclass(frozen=True)
class _SurfaceTexture:
    """Filter responses of a surface, each computed at most once."""

    surface: UnwrappedSurface

    @cached_property
    def interior(self) -> Array:
        """The valid samples whose filter support is valid too."""
        return (
            cv2.erode(self.surface.valid.astype(np.uint8), np.ones((13, 13), np.uint8), borderValue=(0,)) > 0
        )

    @cached_property
    def log_brightness(self) -> Array:
        return cv2.log(self.surface.brightness + 0.05 * float(self.surface.brightness.mean()))

    @cached_property
    def ridges(self) -> Array:
        """The Laplacian at the scale of veins, less the shading that is constant along the finger."""
        laplacian = cv2.Laplacian(cv2.GaussianBlur(self.log_brightness, (0, 0), 2), -1)
        return np.asarray(laplacian - compute_row_medians(laplacian)[:, None])

    @property
    def length_radii(self) -> float:
        """The valid area, expressed as a length of finger."""
        return float(self.surface.valid.sum() / ROWS * STEP_RAD)

    def measure_continuity(self) -> float:
        """Return the sign correlation of `ridges` along the finger: 0 for noise, and at most 1."""
        agreement = np.sign(self.ridges[:, _CONTINUITY_LAG:] * self.ridges[:, :-_CONTINUITY_LAG])
        valid = self.interior[:, _CONTINUITY_LAG:] & self.interior[:, :-_CONTINUITY_LAG]
        return float(agreement[valid].sum() / max(valid.sum(), 1))

    def measure_contrast(self) -> float:
        """Return the mean magnitude of `ridges`, corrected for sensor noise."""
        noise = _NOISE_LEAKAGE * np.abs(cv2.Laplacian(self.log_brightness, -1)[self.interior]).mean()
        return float(np.sqrt(max(np.abs(self.ridges[self.interior]).mean() ** 2 - noise**2, 0)))


def assess_quality(segmentation: Segmentation, outline: Outline, surface: UnwrappedSurface) -> Reason | None:
    """Return the reason why the segmented finger is unusable, or None if it is usable."""
    texture = _SurfaceTexture(surface)
    if not _is_finger(segmentation, outline, texture):
        return Reason.NO_FINGER
    if reason := _assess_texture(segmentation.image, texture):
        return reason
    max_edge_width_px = _SHARP_EDGE_PX + _MAX_EDGE_WIDTH_RADII * outline.median_radius
    return Reason.MOVED if _measure_edge_width_px(segmentation.image, outline) > max_edge_width_px else None


def assess_surface_quality(image: Array, surface: UnwrappedSurface) -> Reason | None:
    """Apply the criteria that need no outline (length, clipping and contrast) to `surface` of `image`."""
    return _assess_texture(image, _SurfaceTexture(surface))


def measure_quality(surface: UnwrappedSurface) -> float:
    """Return a quality score from 0 (noise) to 1 (long, distinct veins), for display to an operator."""
    return float(np.clip(_SurfaceTexture(surface).measure_continuity() / _EXCELLENT_CONTINUITY, 0, 1))


def classify_exposure_failure(image: Array, reason: Reason) -> Reason:
    """Return `TOO_DARK` or `OVER_EXPOSED` if the exposure of `image` explains a failure; else `reason`."""
    pixels = image[::4, ::4]
    if np.quantile(pixels, 0.98) < 0.1:
        return Reason.TOO_DARK
    return Reason.OVER_EXPOSED if (pixels > 0.98).mean() > 0.45 and reason != Reason.MOVED else reason


def _assess_texture(image: Array, texture: _SurfaceTexture) -> Reason | None:
    surface, interior = texture.surface, texture.interior
    if texture.length_radii < _MIN_LENGTH_RADII or not interior.any():
        return Reason.TOO_LITTLE_DETAIL
    brightness = surface.brightness[interior]
    if (brightness >= 0.985 * brightness.max()).mean() > _MAX_CLIPPED_FRACTION:
        # A plateau far below full scale may be a uniform grey object and not clipping.
        return Reason.OVER_EXPOSED if brightness.max() > 0.6 else Reason.TOO_LITTLE_DETAIL
    pixels = image[surface.y[interior].astype(int), surface.x[interior].astype(int)]
    if len(np.unique(pixels)) < _MIN_GREY_LEVELS or texture.measure_contrast() < _MIN_RIDGE_CONTRAST:
        return Reason.TOO_LITTLE_DETAIL
    return None


def _is_finger(segmentation: Segmentation, outline: Outline, texture: _SurfaceTexture) -> bool:
    """Return whether the mask is confident and agrees with `outline`, or vein-like ridges confirm it."""
    mask, fitted_mask = outline.mask > 0, rasterize_edges(*outline.edges, segmentation.image.shape)
    uncertainty = (np.abs(segmentation.mask) < 2).sum() / mask.sum()
    iou = (fitted_mask & mask).sum() / (fitted_mask | mask).sum()
    length_radii = np.hypot(*np.ptp(outline.centre, axis=0)) / outline.median_radius
    if uncertainty > _MAX_UNCERTAINTY or iou < _MIN_IOU or length_radii > _MAX_LENGTH_RADII:
        return False
    radius = outline.radius[4:-4]
    is_parallel = radius.std() < _PARALLEL_RADIUS_VARIATION * radius.mean()
    is_uncertain = segmentation.presence_logit < _LIKELY_LOGIT
    is_short = texture.length_radii < _SHORT_LENGTH_RADII
    min_continuity = max(
        _CONTINUITY_PER_UNCERTAINTY * (uncertainty - _LOW_UNCERTAINTY) * is_uncertain,
        _CONTINUITY_IF_SHORT * (is_uncertain and is_short and uncertainty > _LOW_UNCERTAINTY),
        _CONTINUITY_IF_POOR_FIT * (iou < _GOOD_IOU),
        _CONTINUITY_IF_PARALLEL * (is_parallel and segmentation.presence_logit < _CONFIDENT_LOGIT),
    )
    return bool(min_continuity <= 0 or texture.measure_continuity() > min_continuity)


def _measure_edge_width_px(image: Array, outline: Outline) -> float:
    """Return the median transition width (step height over maximum slope) of the sharper edge."""
    step_px = 0.02 * outline.median_radius
    offsets = np.arange(-20, 21)[:, None, None] * step_px * outline.normal
    widths = []
    for edge in outline.edges:
        points = (edge + offsets).astype(np.float32)
        profiles = cv2.blur(
            cv2.remap(image, points[..., 0], points[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE),
            (3, 1),
        )
        max_slope = np.abs(profiles[2:] - profiles[:-2]).max(axis=0) / 2
        widths.append(compute_median((np.ptp(profiles, axis=0) + 1e-6) / (max_slope + 1e-9)) * step_px)
    return float(min(widths))
