"""The memory layout of a template: a byte array with `TEMPLATE_ROWS` rows and one column per cell.

A byte holds one bit of each of a cell's eight ternary features, so a 64-bit word holds one row of a strip.
"""

import numpy as np

from crossvein.arrays import Array
from crossvein.errors import InputError
from crossvein.preprocessing.unwrap import MAX_COLUMNS

CELL_SIZE = 2
"""The side of a cell, in samples of the unwrapped surface."""
CELL_ROWS = 40
STRIP_COLUMNS = 8
BLOCK_ROWS = 4
BAND_COUNT = CELL_ROWS // BLOCK_ROWS
COARSE_ROWS = CELL_ROWS // 2

# The first row of each section.
SIGNS = 0
MASKS = SIGNS + CELL_ROWS
"""A set bit marks a non-zero feature."""
COARSE = MASKS + CELL_ROWS
"""Features of 2 x 2 cells, as alternating bytes of signs and masks."""
BLOCKS = COARSE + COARSE_ROWS
"""Four 16-bit fractions per block: x and y in the frame, the fixed-pattern fraction, the valid area."""
TEMPLATE_ROWS = BLOCKS + BAND_COUNT

BLOCK_X, BLOCK_Y, BLOCK_PATTERN, BLOCK_AREA = range(4)
FRACTION_SCALE = 65535
_COLUMN_COUNTS = range(2 * STRIP_COLUMNS, MAX_COLUMNS // CELL_SIZE + 1, STRIP_COLUMNS)

ROTATED_FEATURES = [3, 2, 1, 0, 7, 6, 5, 4]
"""The network is trained so that rotating its input by 180 degrees permutes the features in this way."""
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
ROTATED_BYTES = np.packbits(_BITS[:, ROTATED_FEATURES], axis=1).ravel()
"""Maps a cell's byte to that of the same cell in an image rotated by 180 degrees."""


def check_template_shape(features: Array) -> int:
    """Return the column count, or raise `InputError`. The kernels have no bounds checks of their own."""
    row_count, column_count = features.shape if features.ndim == 2 else (0, 0)
    if features.dtype != np.uint8 or row_count != TEMPLATE_ROWS or column_count not in _COLUMN_COUNTS:
        raise InputError(f"not an elastic template: an array of {features.dtype} with shape {features.shape}")
    return int(column_count)
