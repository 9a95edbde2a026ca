"""The defence against a fixed pattern that two samples share, such as dirt on the scanner's window.

A fixed pattern makes templates agree at equal frame coordinates, whereas veins agree after alignment.
"""

import math

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel
from crossvein.matchers.elastic.layout import (
    BAND_COUNT,
    BLOCK_PATTERN,
    BLOCK_ROWS,
    BLOCK_X,
    BLOCK_Y,
    BLOCKS,
    FRACTION_SCALE,
    STRIP_COLUMNS,
)
from crossvein.matchers.elastic.scoring import OVERLAP_PRIOR, compare_block, compute_similarity

# Each discount rises linearly from nothing to its full weight between these two values.
_PATTERN_FRACTIONS = (0.1, 0.35)
_OUTLINE_OFFSETS, _OUTLINE_WEIGHT = (1.5, 3.0), 0.3
_OBSCURED_FRACTIONS, _OBSCURED_DISCOUNT = (0.13, 0.35), 11.0
_FRAME_ADVANTAGES, _STATIONARY_WEIGHT = (-10.0, 0.0), 0.52


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _read_fraction(template: Array, band: int, strip: int, field: int) -> float:
    return float(template[BLOCKS + band, strip] >> np.uint64(16 * field) & np.uint64(0xFFFF)) / FRACTION_SCALE


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def _read_centre(template: Array, band: int, strip: int) -> complex:
    return complex(
        _read_fraction(template, band, strip, BLOCK_X), _read_fraction(template, band, strip, BLOCK_Y)
    )


@compile_kernel(no_cpython_wrapper=True, error_model="numpy")
def discount_fixed_pattern(
    similarity: float, overlap: float, reference: Array, probe: Array, probe_cells: Array
) -> float:
    """Return `similarity`, which rests on `overlap` features, less what a fixed pattern may have caused.

    `reference` and `probe` are templates viewed as words, and `probe_cells` is from `pack_probe_cells`.
    """
    last_strip, middle = probe.shape[1] - 1, BAND_COUNT // 2
    along = _read_centre(reference, middle, reference.shape[1] - 1) - _read_centre(reference, middle, 0)
    probe_along = _read_centre(probe, middle, last_strip) - _read_centre(probe, middle, 0)
    rotated = int((along * probe_along.conjugate()).real < 0)
    compared_total = differing_total = pattern_agreement = squared_row_offset = 0.0
    for band in range(BAND_COUNT):
        band_position, strip_position = float(middle), float(last_strip * rotated)
        for strip in range(reference.shape[1]):
            target, top, left = _read_centre(reference, band, strip), 0, 0
            # Newton's method inverts the map from the probe's block grid to the frame.
            for _ in range(3):
                top = min(max(math.floor(band_position), 0), BAND_COUNT - 2)
                left = min(max(math.floor(strip_position), 0), last_strip - 1)
                corner = _read_centre(probe, top, left)
                down, right = (
                    _read_centre(probe, top + 1, left) - corner,
                    _read_centre(probe, top, left + 1) - corner,
                )
                determinant = (right.conjugate() * down).imag + 1e-12
                band_position = top + (right.conjugate() * (target - corner)).imag / determinant
                strip_position = left + ((target - corner).conjugate() * down).imag / determinant
            row = BLOCK_ROWS * (BAND_COUNT - 1 - band_position if rotated else band_position)
            column = STRIP_COLUMNS * (last_strip - strip_position if rotated else strip_position)
            compared, differing = compare_block(
                reference, strip, band, probe_cells, rotated, math.floor(row + 0.5), math.floor(column + 0.5)
            )
            pattern_fraction = math.sqrt(
                _read_fraction(reference, band, strip, BLOCK_PATTERN)
                * _read_fraction(probe, top, left, BLOCK_PATTERN)
            )
            pattern_agreement += _ramp_between(pattern_fraction, *_PATTERN_FRACTIONS) * (
                compared - 2 * differing
            )
            squared_row_offset += compared * (row - BLOCK_ROWS * band) ** 2
            compared_total += compared
            differing_total += differing

    frame_similarity = compute_similarity(compared_total, differing_total)
    # 1. Agreement at equal frame coordinates is no evidence where both images look like a pattern.
    discount = max(pattern_agreement, 0.0) / math.sqrt(compared_total + OVERLAP_PRIOR)
    # 2. Veins move with the outline, so that agreement is suspect if the outlines differ.
    outline_offset = math.sqrt(squared_row_offset / (compared_total + 1))
    discount += (
        _OUTLINE_WEIGHT * _ramp_between(outline_offset, *_OUTLINE_OFFSETS) * max(frame_similarity, 0.0)
    )
    # 3. If noise or a pattern hides the veins in both images, features follow the shading, which all fingers
    # share at any position.
    obscured_fraction = min(_average_pattern_fraction(reference), _average_pattern_fraction(probe))
    discount += _OBSCURED_DISCOUNT * _ramp_between(obscured_fraction, *_OBSCURED_FRACTIONS)
    # 4. If aligning the fingers gains nothing, a mated pair has the same pose, and is almost identical.
    stationarity = _ramp_between(frame_similarity - similarity, *_FRAME_ADVANTAGES)
    return (
        similarity
        - discount
        - _STATIONARY_WEIGHT * stationarity * (compute_similarity(overlap, 0.0) - similarity)
    )


@compile_kernel(no_cpython_wrapper=True, error_model="numpy")
def _average_pattern_fraction(template: Array) -> float:
    total = 0.0
    for band in range(BAND_COUNT):
        for strip in range(template.shape[1]):
            total += _read_fraction(template, band, strip, BLOCK_PATTERN)
    return float(total / (BAND_COUNT * template.shape[1]))


@compile_kernel(no_cpython_wrapper=True, forceinline=True, error_model="numpy")
def _ramp_between(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)
