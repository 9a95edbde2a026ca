"""Unwraps a finger as a cylinder that is seen in perspective."""

import numpy as np

from crossvein.arrays import Array
from crossvein.matchers.elastic.layout import CELL_ROWS, CELL_SIZE
from crossvein.preprocessing.outline import Outline
from crossvein.preprocessing.unwrap import MAX_COLUMNS, UnwrappedSurface, measure_arc_length, sample_surface

ROW_COUNT = CELL_ROWS * CELL_SIZE
STEP_RAD = 0.031
# Finger radius over camera distance. Real scanners range from 0.04 to 0.35; alignment absorbs the rest.
_NEARNESS = 0.15
# The network halves the resolution three times.
_COLUMN_MULTIPLE = 8

_ANGLES = (np.arange(ROW_COUNT)[:, None] - (ROW_COUNT - 1) / 2) * STEP_RAD
MAGNIFICATION = np.sqrt(1 - _NEARNESS**2) / (1 - _NEARNESS * np.cos(_ANGLES))
"""The scale of each row, relative to that of the silhouette."""
LATERAL_OFFSET = np.sin(_ANGLES) * MAGNIFICATION
"""The distance of each row from the centre line, in apparent radii."""


def unwrap_in_perspective(source: Array, outline: Outline) -> UnwrappedSurface:
    """Resample `source`, from `filter_image`, for a camera that faces the middle of `outline`."""
    arc_length = measure_arc_length(outline, STEP_RAD)
    column_count = _COLUMN_MULTIPLE * np.ceil(arc_length[-1] / MAGNIFICATION.mean() / _COLUMN_MULTIPLE)
    column_count = int(np.clip(column_count, 4 * _COLUMN_MULTIPLE, MAX_COLUMNS))
    positions = arc_length[-1] / 2 + MAGNIFICATION * (np.arange(column_count) - (column_count - 1) / 2)
    return sample_surface(source, outline, arc_length, positions, LATERAL_OFFSET)
