import cv2
import numpy as np
import pytest

from harness.calibration.distortion import estimate_distortion


@pytest.mark.parametrize("coefficient", [0, 0.1, 0.25])
def test_distortion_is_estimated_from_a_grid(coefficient):
    y, x = np.indices((480, 640)) - np.array([239.5, 319.5])[:, None, None]
    stretch = 1 + coefficient * (x * x + y * y) / 400**2
    grid = np.where((x * stretch % 90 < 6) | (y * stretch % 90 < 6), 40, 200).astype(np.uint8)
    assert estimate_distortion([cv2.GaussianBlur(grid, (0, 0), 1)]) == pytest.approx(coefficient, abs=0.02)
