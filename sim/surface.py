"""The grid of a finger's surface maps: rows run around the circumference, columns start at the tip."""

import numpy as np

LENGTH_MM = 96.0
PITCH_MM = 0.2
ROWS, COLUMNS = 288, round(LENGTH_MM / PITCH_MM)
ROWS_PER_RADIAN = ROWS / (2 * np.pi)
RADIUS_MM = ROWS_PER_RADIAN * PITCH_MM

ALONG_MM = np.arange(COLUMNS, dtype=np.float32) * PITCH_MM
# Radians from the palmar midline.
ANGLE = ((np.arange(ROWS, dtype=np.float32) - ROWS / 2) / ROWS_PER_RADIAN)[:, None]
