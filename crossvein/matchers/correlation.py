"""Normalised cross-correlation of two partly overlapping maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crossvein.arrays import Array


@dataclass(frozen=True)
class Peak:
    correlation: float
    """The correlation coefficient in the overlap, times the square root of the overlapping fraction."""
    top: int
    left: int
    """The position in the moving map of the fixed map's first pixel."""


def subtract_mean(values: Array, mask: Array) -> Array:
    """Return float32 `values` with zero mean inside `mask`, and zero outside it."""
    return np.asarray((values - (values[mask].mean() if mask.any() else 0)) * mask, np.float32)


def find_correlation_peaks(
    fixed: Array, moving_maps: Sequence[Array], max_dy: int, max_dx: int
) -> Iterator[Peak]:
    """Yield the best shift of `fixed` over each of `moving_maps`, which share one shape.

    All maps have zero mean. The shifts reach `max_dy` rows, and `max_dx` columns past either end of the
    longer map. Weighting by the overlap gives unrelated maps the same variance at every shift.
    """
    row_count, column_count = moving_maps[0].shape
    tops, row_overlap, height = _list_offsets(fixed.shape[0], row_count, max_dy)
    lefts, column_overlap, width = _list_offsets(fixed.shape[1], column_count, max_dx)
    fixed_spectrum = _compute_spectrum(fixed, height, width)
    # With the norms, which cover the whole maps, this gives the product that `Peak.correlation` defines.
    weights = np.sqrt(max(fixed.size, row_count * column_count) / np.outer(row_overlap, column_overlap))
    for moving in moving_maps:
        product = cv2.mulSpectrums(_compute_spectrum(moving, height, width), fixed_spectrum, 0, conjB=True)
        scores = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)[tops][:, lefts] * weights
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        correlation = scores[row, column] / (cv2.norm(fixed) * cv2.norm(moving) + 1e-9)
        yield Peak(min(float(correlation), 1.0), int(tops[row]), int(lefts[column]))


def _list_offsets(fixed_size: int, moving_size: int, max_shift: int) -> tuple[Array, Array, int]:
    """Return the offsets along one axis, the overlap at each, and a DFT size that avoids wrap-around."""
    max_shift = min(max_shift, min(fixed_size, moving_size) // 2)
    excess = moving_size - fixed_size
    offsets = np.arange(min(excess, 0) - max_shift, max(excess, 0) + max_shift + 1)
    overlap = np.minimum(offsets + fixed_size, moving_size) - np.maximum(offsets, 0)
    return offsets, overlap, cv2.getOptimalDFTSize(max(fixed_size, moving_size) + max_shift)


def _compute_spectrum(plane: Array, height: int, width: int) -> Array:
    padded = np.zeros((height, width), np.float32)
    padded[: plane.shape[0], : plane.shape[1]] = plane
    return cv2.dft(padded, nonzeroRows=len(plane))
