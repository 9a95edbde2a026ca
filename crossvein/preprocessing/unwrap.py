"""Cylindrical unwrapping, which normalizes the scale and converts a roll into a row offset."""

from dataclasses import dataclass

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.outline import Outline

ROWS = 72
STEP_RAD = 0.0328
# About six finger widths, which exceeds the length of any finger.
MAX_COLUMNS = 384


@dataclass(frozen=True)
class UnwrappedSurface:
    """Rows are angles around the finger. `x` and `y` are the image coordinates of each sample."""

    brightness: Array
    valid: Array
    x: Array
    y: Array
    source: Array
    """The image that was sampled, after the filter against aliasing."""


def unwrap_surface(image: Array, outline: Outline) -> UnwrappedSurface:
    """Resample `image` inside `outline` to `ROWS` rows of `STEP_RAD`, assuming a distant camera."""
    arc_length = measure_arc_length(outline, STEP_RAD)
    column_count = int(np.clip(arc_length[-1], 2, MAX_COLUMNS)) // 2 * 2
    positions = np.arange(column_count) + 0.5 + (arc_length[-1] - column_count) / 2
    lateral_offset = np.sin((np.arange(ROWS) - (ROWS - 1) / 2) * STEP_RAD)[:, None]
    return sample_surface(filter_image(image, outline), outline, arc_length, positions, lateral_offset)


def filter_image(image: Array, outline: Outline) -> Array:
    """Remove the detail that is finer than the samples of a surface."""
    sigma = 0.4 * STEP_RAD * outline.median_radius
    return cv2.GaussianBlur(image, (2 * int(3 * sigma) + 1,) * 2, sigma)


def measure_arc_length(outline: Outline, step_rad: float) -> Array:
    """Return the position of each cross-section along the finger, in units of `step_rad` local radii.

    Using the local radius also corrects the perspective of a pitched finger.
    """
    lengths = np.hypot(*np.diff(outline.centre, axis=0).T) / (step_rad * outline.radius[1:])
    return np.concatenate([[0], np.cumsum(lengths)])


def sample_surface(
    source: Array, outline: Outline, arc_length: Array, positions: Array, lateral_offset: Array
) -> UnwrappedSurface:
    """Sample `source` at `positions` on the scale of `arc_length`, and `lateral_offset` radii to the side.

    `source` is a result of `filter_image`.
    """
    # As complex numbers, both coordinates are interpolated with one search.
    centre, radial = (
        np.interp(positions, arc_length, points[:, 0] + 1j * points[:, 1])
        for points in (outline.centre, outline.normal * outline.radius[:, None])
    )
    offset = lateral_offset.astype(np.float32)
    x, y = (
        part(centre).astype(np.float32) + offset * part(radial).astype(np.float32)
        for part in (np.real, np.imag)
    )
    brightness = cv2.remap(source, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    valid = outline.contains_points(x, y, source.shape) & (positions >= 0) & (positions <= arc_length[-1])
    return UnwrappedSurface(brightness, valid, x, y, source)
