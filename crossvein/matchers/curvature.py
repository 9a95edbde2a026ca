"""Vein extraction by maximum curvature (Miura, Nagasaka and Miyatake 2007), and its Gabor pre-filter."""

from functools import cache

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.jit import compile_kernel

# (row step, column step) of the four profile directions.
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_GABOR_OCTAVES = 1.12


def extract_vein_map(image: Array, mask: Array, sigma: float) -> Array:
    """Return a uint8 map that is 1 on the centre lines of dark veins. `sigma` is in pixels."""
    gaussian, first, second = _build_derivative_kernels(sigma)
    kernels = ((first, gaussian), (gaussian, first), (second, gaussian), (first, first), (gaussian, second))
    fx, fy, fxx, fxy, fyy = (
        cv2.sepFilter2D(image, -1, *pair, borderType=cv2.BORDER_REPLICATE) for pair in kernels
    )
    scores = np.zeros_like(image)
    for dy, dx in _DIRECTIONS:
        sin, cos = (step / float(np.hypot(dy, dx)) for step in (dy, dx))
        second_derivative = fxx * cos**2 + fxy * (2 * sin * cos) + fyy * sin**2
        slope_term = 1 + np.square(fx * cos + fy * sin)
        _add_peak_scores(second_derivative / (slope_term * np.sqrt(slope_term)) * mask, dy, dx, scores)
    padded, (row_count, column_count) = np.pad(scores, 2), scores.shape

    def get_neighbour_max(dy: int, dx: int) -> Array:
        near, far = (padded[2 + k * dy :, 2 + k * dx :][:row_count, :column_count] for k in (1, 2))
        return np.asarray(np.maximum(near, far))

    connected = np.max(
        [np.minimum(get_neighbour_max(dy, dx), get_neighbour_max(-dy, -dx)) for dy, dx in _DIRECTIONS], axis=0
    )
    positive = connected[connected > 0]
    return np.asarray(connected > (np.median(positive) if len(positive) else 0), np.uint8)


def apply_circular_gabor(image: Array, sigma: float) -> Array:
    """Return the magnitude of the circular Gabor response (Zhang and Yang 2009), rescaled to 0..1."""
    frequency = np.sqrt(np.log(2) / 2) * (2**_GABOR_OCTAVES + 1) / ((2**_GABOR_OCTAVES - 1) * np.pi * sigma)
    offsets = np.arange(-round(4 * sigma), round(4 * sigma) + 1)
    radius = np.hypot(offsets[:, None], offsets)
    kernel = np.exp(-0.5 * (radius / sigma) ** 2) * np.cos(2 * np.pi * frequency * radius)
    # The kernel's sum is negative, so the magnitude is the negated response and veins stay dark.
    response = np.abs(cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE))
    return np.asarray((response - response.min()) / (np.ptp(response) + 1e-9), np.float32)


@cache
def _build_derivative_kernels(sigma: float) -> tuple[Array, Array, Array]:
    """Return the Gaussian and its first two derivatives; the second is corrected to sum to zero."""
    x = np.arange(-np.ceil(4 * sigma), np.ceil(4 * sigma) + 1)
    gaussian = np.exp(-0.5 * (x / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    second = (x**2 - sigma**2) / sigma**4 * gaussian
    return gaussian, x / sigma**2 * gaussian, second - second.sum() * gaussian


@compile_kernel()
def _add_peak_scores(curvature: Array, dy: int, dx: int, scores: Array) -> None:
    """For each run of positive `curvature` along (dy, dx), add length x peak to `scores` at the peak."""
    row_count, column_count = curvature.shape
    for row in range(row_count):
        for column in range(column_count):
            y, x = row - dy, column - dx
            if curvature[row, column] <= 0 or (y >= 0 and 0 <= x < column_count and curvature[y, x] > 0):
                continue
            y, x, peak_y, peak_x, length = row, column, row, column, 0
            while y < row_count and 0 <= x < column_count and curvature[y, x] > 0:
                if curvature[y, x] > curvature[peak_y, peak_x]:
                    peak_y, peak_x = y, x
                y, x, length = y + dy, x + dx, length + 1
            scores[peak_y, peak_x] += length * curvature[peak_y, peak_x]
