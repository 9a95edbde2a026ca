"""The similarity of two aligned templates."""

import math

import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel
from crossvein.matchers.elastic.alignment import COLUMN_PADDING, ROW_PADDING
from crossvein.matchers.elastic.intrinsics import load_word, popcount
from crossvein.matchers.elastic.layout import BAND_COUNT, BLOCK_ROWS, CELL_ROWS, MASKS, STRIP_COLUMNS

# The agreement that non-mated fingers reach through alignment, as a fraction of the compared features.
_CHANCE_AGREEMENT = 0.25
# This many features are added to the overlap, so that a small overlap cannot score high by chance.
OVERLAP_PRIOR = 600.0
# (rows, columns) in cells: about 2 mm in each direction.
_DISPLACEMENTS = np.array([(0, -4), (0, 4), (-4, 0), (4, 0)])
_ALONG_WEIGHT, _ACROSS_WEIGHT, _ACROSS_TOLERANCE = 0.27, 0.8, 6.0


@compile_kernel(no_cpython_wrapper=True, forceinline=True)
def compare_block(
    reference: Array, strip: int, band: int, probe_cells: Array, rotated: int, row: int, column: int
) -> tuple[int, int]:
    """Return the number of features that are non-zero in both blocks, and of those that differ."""
    compared_count = differing_count = 0
    row_count, row_bytes = probe_cells.shape[2], STRIP_COLUMNS * probe_cells.shape[3]
    if -BLOCK_ROWS < row < CELL_ROWS and 0 <= column + COLUMN_PADDING < row_bytes - STRIP_COLUMNS:
        for offset in range(BLOCK_ROWS):
            address = (
                (2 * rotated * row_count + ROW_PADDING + row + offset) * row_bytes + COLUMN_PADDING + column
            )
            reference_row = band * BLOCK_ROWS + offset
            compared = reference[np.uint64(MASKS + reference_row), strip] & load_word(
                probe_cells, address + row_count * row_bytes
            )
            compared_count += popcount(compared)
            differing_count += popcount(
                compared & (reference[np.uint64(reference_row), strip] ^ load_word(probe_cells, address))
            )
    return compared_count, differing_count


@compile_kernel(no_cpython_wrapper=True, forceinline=True, error_model="numpy")
def compute_similarity(compared_count: float, differing_count: float) -> float:
    """Return the agreement above chance, in units of its standard deviation for independent features."""
    return ((1 - _CHANCE_AGREEMENT) * compared_count - 2 * differing_count) / math.sqrt(
        compared_count + OVERLAP_PRIOR
    )


@compile_kernel(no_cpython_wrapper=True)
def compare_aligned(
    reference: Array, probe_cells: Array, rotated: int, offsets: Array, down: int, right: int
) -> tuple[int, int]:
    """Return the sums of `compare_block` over all blocks, at `offsets` plus (`down`, `right`)."""
    compared_total = differing_total = 0
    for strip in range(reference.shape[1]):
        for band in range(BAND_COUNT):
            row, column = offsets[strip, band, 0] + down, offsets[strip, band, 1] + right
            compared, differing = compare_block(reference, strip, band, probe_cells, rotated, row, column)
            compared_total += compared
            differing_total += differing
    return compared_total, differing_total


@compile_kernel(no_cpython_wrapper=True, forceinline=True, error_model="numpy")
def compute_displacement_discount(
    reference: Array, probe_cells: Array, rotated: int, offsets: Array, overlap: float
) -> float:
    """Return the part of a similarity that remains if the probe is displaced, and so is weak evidence.

    Along the finger, that comes from long straight veins. Across it, from the bright bands of the joints.
    """
    along = across = 0.0
    for index in range(len(_DISPLACEMENTS)):
        down, right = _DISPLACEMENTS[index, 0], _DISPLACEMENTS[index, 1]
        compared, differing = compare_aligned(reference, probe_cells, rotated, offsets, down, right)
        agreement = (compared - 2 * differing) / (2 * math.sqrt(overlap + OVERLAP_PRIOR))
        if down:
            across += agreement
        else:
            along += agreement
    return _ALONG_WEIGHT * along + _ACROSS_WEIGHT * max(across - _ACROSS_TOLERANCE, 0.0)
