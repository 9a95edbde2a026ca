"""Estimates radial lens distortion from straight edges, with the Hough transform (Cucchiara 2003)."""

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.image import normalize_intensity
from crossvein.preprocessing.segmentation import segment_finger

_LINE_ANGLES_RAD = np.radians(np.arange(0, 180, 0.25))
_MIN_POINT_COUNT, _MAX_POINT_COUNT = 100, 4000
_BORDER_PX = 6
# A correction that raises the Hough peaks by less than this factor is treated as noise.
_MIN_PEAK_GAIN = 1.15


def estimate_distortion(images: list[Array]) -> float:
    """Return the `Profile.distortion` coefficient that maximises the Hough peaks of `images`, or 0."""
    edge_sets = [_find_edge_points(normalize_intensity(image)) for image in images]

    def measure_straightness(coefficient: float) -> float:
        return sum(
            _measure_hough_peaks(points, coefficient, corner_radius)
            for points, corner_radius in edge_sets
            if len(points) > _MIN_POINT_COUNT
        )

    best = 0.2
    for search_radius in (0.3, 0.06, 0.012):
        candidates = np.linspace(best - search_radius, best + search_radius, 11).tolist()
        best = max(candidates, key=measure_straightness)
    return round(best, 3) if measure_straightness(best) > _MIN_PEAK_GAIN * measure_straightness(0) else 0.0


def _find_edge_points(image: Array) -> tuple[Array, float]:
    """Return the edge pixels outside the finger as x + iy from the image centre, and the corner's radius."""
    log_image = cv2.GaussianBlur(np.log(image + 0.3 * image.mean() + 1e-6), (0, 0), 1.2)
    gradient_x, gradient_y = (
        cv2.Sobel(log_image, -1, order, 1 - order, scale=500).astype(np.int16) for order in (1, 0)
    )
    edges = cv2.Canny(gradient_x, gradient_y, 80, 200, L2gradient=True)
    if (segmentation := segment_finger(image)).present:
        finger_mask = (segmentation.project_mask(image.shape) > 0).astype(np.uint8)
        dilated_mask = cv2.dilate(finger_mask, np.ones((3, 3), np.uint8))
        edges[cv2.resize(dilated_mask, image.shape[::-1]) > 0] = 0
    # A black border that the camera adds is straight regardless of the lens.
    y, x = np.nonzero(edges[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX])
    centre_y, centre_x = (np.array(image.shape) - 1) / 2 - _BORDER_PX
    points = x - centre_x + 1j * (y - centre_y)
    return points[:: 1 + len(points) // _MAX_POINT_COUNT], float(np.hypot(*image.shape)) / 2


def _measure_hough_peaks(points: Array, coefficient: float, corner_radius: float) -> float:
    corrected = points * (1 + coefficient * np.abs(points / corner_radius) ** 2)
    # Normalise the mean radius: shrinking the point set would otherwise always raise the peaks.
    corrected *= np.abs(points).mean() / np.abs(corrected).mean()
    bin_count, angles = int(2 * np.abs(corrected).max()) + 3, _LINE_ANGLES_RAD
    distances = np.outer(np.cos(angles), corrected.real) + np.outer(np.sin(angles), corrected.imag)
    bins = (distances + bin_count / 2).astype(int) + bin_count * np.arange(len(angles))[:, None]
    votes = np.bincount(bins.ravel(), minlength=bin_count * len(angles))
    accumulator = votes.reshape(-1, bin_count).astype(np.float32)
    peaks = np.maximum(cv2.GaussianBlur(accumulator, (3, 1), 0) - cv2.blur(accumulator, (9, 1)), 0)
    return float((peaks.astype(float) ** 4).sum() ** (1 / 2))
