"""Registration of two regions before comparison (Arıcan 2024, section 5.2)."""

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.region import FINGER_WIDTH, Region

_MAX_ICP_ITERATIONS = 12
_MIN_JOINT_OVERLAP = 0.75


def extract_contour(region: Region) -> Array:
    """Return points on both edges as complex numbers, relative to the region's centre."""
    row_count, column_count = region.mask.shape
    x = np.flatnonzero(region.mask.any(axis=0))[:: max(column_count // 48, 1)]
    upper, lower = region.mask[:, x].argmax(axis=0), row_count - 1 - region.mask[::-1, x].argmax(axis=0)
    points = np.concatenate([x + 1j * upper, x + 1j * lower]) - complex(column_count - 1, row_count - 1) / 2
    return np.asarray(points, np.complex64)


def compute_joint_profile(region: Region, zoom: float) -> Array:
    """Return one value per column, with peaks at the joints, which transmit more light.

    It is the second difference of the mean intensity, which cancels illumination gradients.
    """
    gap = round(FINGER_WIDTH * zoom / 3)
    sums = np.stack([(region.image * region.mask).sum(axis=0), region.mask.sum(axis=0, dtype=np.float32)])
    total, area = cv2.blur(sums, (gap // 2, 1))
    intensity = np.pad(total / (area + 1e-3), gap, mode="edge")
    return np.asarray(2 * intensity[gap:-gap] - intensity[: -2 * gap] - intensity[2 * gap :], np.float32)


def register_contours(reference: Array, probe: Array) -> tuple[complex, complex]:
    """Return (rotation, shift) by ICP, such that `rotation * probe + shift` lies on `reference`."""
    rotation, shift = 1 + 0j, 0j
    if len(reference):
        probe = probe[(probe.real >= reference.real.min()) & (probe.real <= reference.real.max())]
    nearest = probe[:0]
    for _ in range(_MAX_ICP_ITERATIONS if len(reference) and len(probe) else 0):
        offsets = (rotation * probe + shift)[:, None] - reference
        previous, nearest = nearest, reference[(offsets.real**2 + offsets.imag**2).argmin(axis=1)]
        if np.array_equal(previous, nearest):
            break
        rotation = complex(np.exp(1j * np.angle(np.vdot(probe - probe.mean(), nearest - nearest.mean()))))
        shift = complex(nearest.mean() - rotation * probe.mean())
    return rotation, shift


def estimate_joint_shift(reference: Array, probe: Array) -> float:
    """Return the offset of the probe's centre, in columns, that best aligns two joint profiles."""
    correlation = np.correlate(reference, probe, "full")
    overlap = np.correlate(np.ones_like(reference), np.ones_like(probe), "full")
    is_valid = overlap >= _MIN_JOINT_OVERLAP * min(len(reference), len(probe))
    return float(np.where(is_valid, correlation, -np.inf).argmax() - (len(correlation) - 1) / 2)
