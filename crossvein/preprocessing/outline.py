"""Fits a smooth centre line and radius to a segmentation mask. No parameter depends on the scanner."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from crossvein.arrays import Array, compute_median
from crossvein.errors import Reason, UnusableImage
from crossvein.preprocessing.segmentation import BACKGROUND_LOGIT, MASK_SIDE, Segmentation

_SECTION_COUNT = 48
_OFFSET_COUNT = 128
# A boundary with a larger slope against the axis is the tip or an occlusion, and not a lateral edge.
_MAX_EDGE_SLOPE = 0.55
_MIN_RADIUS_PX = 12


@dataclass(frozen=True)
class Outline:
    """Evenly spaced cross-sections along the finger, in image coordinates (x, y)."""

    centre: Array
    radius: Array
    mask: Array
    """Finger logits on a `MASK_SIDE` square grid that spans the image."""

    @cached_property
    def median_radius(self) -> float:
        return compute_median(self.radius)

    @cached_property
    def normal(self) -> Array:
        """The unit normal of the centre line at each cross-section."""
        tangent = np.gradient(self.centre, axis=0)
        return np.asarray(tangent[:, ::-1] * (-1, 1) / np.hypot(*tangent.T)[:, None])

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """The points (x, y) of the two lateral edges."""
        offset = self.normal * self.radius[:, None]
        return self.centre - offset, self.centre + offset

    def contains_points(self, x: Array, y: Array, shape: tuple[int, ...]) -> Array:
        """Return whether each point (`x`, `y`) of an image of `shape` lies on the finger."""
        return np.asarray(_is_in_frame(x, y, shape, 0) & (_sample_mask(self.mask, x, y, shape) > 0))


def find_outline(segmentation: Segmentation) -> Outline:
    """Fit an outline to the mask's largest component. Raise `UnusableImage` if it is absent or too small."""
    image, mask = segmentation.image, segmentation.mask
    component_count, labels, stats, _ = cv2.connectedComponentsWithStats(
        (mask > 0).astype(np.uint8), connectivity=4
    )
    if not segmentation.present or component_count < 2:
        raise UnusableImage(Reason.NO_FINGER)
    finger = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    mask = np.where(finger, mask, -np.abs(mask))
    cell_size = np.divide(image.shape[::-1], mask.shape[::-1])
    along = _estimate_axis(mask, cell_size)
    across = np.array([-along[1], along[0]])

    points = (cv2.findNonZero(finger.view(np.uint8)).reshape(-1, 2) + 0.5) * cell_size - 0.5
    axial, lateral, margin = points @ along, points @ across, cell_size.max()
    positions = np.linspace(axial.min() - margin / 2, axial.max() + margin / 2, _SECTION_COUNT)
    offsets = np.linspace(lateral.min() - 2 * margin, lateral.max() + 2 * margin, _OFFSET_COUNT)
    x, y = (
        np.add.outer(positions * a, offsets * b, dtype=np.float32) for a, b in zip(along, across, strict=True)
    )
    logits = np.where(
        _is_in_frame(x, y, image.shape, 0), _sample_mask(mask, x, y, image.shape), BACKGROUND_LOGIT
    )
    coverage = np.clip(0.5 + logits / 2, 0, 1)
    width = coverage.sum(axis=1) * (offsets[1] - offsets[0])
    centre = coverage @ offsets / np.maximum(coverage.sum(axis=1), 1e-6)
    edges = np.stack([centre - width / 2, centre + width / 2])

    x, y = (positions * a + edges * b for a, b in zip(along, across, strict=True))
    slope = np.gradient(edges, spacing := positions[1] - positions[0], axis=1)
    is_lateral_edge = (np.abs(slope) < _MAX_EDGE_SLOPE) & (width > 0.6 * compute_median(width))
    is_visible = is_lateral_edge & _is_in_frame(x, y, image.shape, 0.5 * margin)
    if is_visible.sum() < _SECTION_COUNT / 2:
        raise UnusableImage(Reason.NO_FINGER)
    centre, radius = _fit_centre_and_radius(edges, np.where(is_visible, 1, 1e-3 * is_lateral_edge + 1e-6))
    radius /= np.hypot(1, np.gradient(centre, spacing))
    if (median_radius := compute_median(radius)) < _MIN_RADIUS_PX:
        raise UnusableImage(Reason.TOO_LITTLE_DETAIL)
    radius = np.maximum(radius, 0.6 * median_radius)
    return Outline(np.outer(positions, along) + np.outer(centre, across), radius, mask)


def rasterize_edges(first: Array, second: Array, shape: tuple[int, ...]) -> Array:
    """Fill the polygon between two edges in an image of `shape`, on the grid of `Outline.mask`."""
    supersampled = np.zeros((4 * MASK_SIDE, 4 * MASK_SIDE), np.uint8)
    vertices = (np.concatenate([first, second[::-1]]) + 0.5) * np.divide(supersampled.shape, shape)[::-1]
    return np.asarray(cv2.fillPoly(supersampled, [vertices.astype(np.int32)], (1,))[2::4, 2::4] > 0)


def _estimate_axis(mask: Array, cell_size: Array) -> Array:
    """Return the dominant direction of the mask's boundary, as a unit vector. Ignore the frame's edge."""
    smoothed = cv2.GaussianBlur(np.tanh(mask / 2), (5, 5), 1)
    gradient_y, gradient_x = np.gradient(smoothed, cell_size[1], cell_size[0])
    double_angle = (gradient_y - 1j * gradient_x) ** 2 / (np.hypot(gradient_y, gradient_x) + 1e-9)
    angle = np.angle(double_angle.sum()) / 2
    return np.array([np.cos(angle), np.sin(angle)])


def _fit_centre_and_radius(edges: Array, weights: Array) -> tuple[Array, Array]:
    """Fit the centre line and radius to `edges` by weighted least squares with a curvature penalty.

    Where one edge has a low weight, it is extrapolated from the other.
    """
    system = _build_smoothness_penalty().copy()
    indices = np.arange(2 * _SECTION_COUNT).reshape(2, -1)
    system[indices, indices] += weights[1] + weights[0]
    system[indices, indices[::-1]] = weights[1] - weights[0]
    first, second = weights * edges
    centre, radius = np.linalg.solve(system, np.concatenate([second + first, second - first])).reshape(2, -1)
    return centre, radius


@cache
def _build_smoothness_penalty() -> Array:
    """Return the quadratic form of the penalty on the centre line, followed by the radius."""
    slope, curvature = (np.diff(np.eye(_SECTION_COUNT), order, axis=0) for order in (1, 2))
    return np.kron(np.diag([2000, 200]), curvature.T @ curvature) + np.kron(np.diag([0, 2]), slope.T @ slope)


def _sample_mask(mask: Array, x: Array, y: Array, shape: tuple[int, ...]) -> Array:
    x, y = (x + 0.5) * (mask.shape[1] / shape[1]) - 0.5, (y + 0.5) * (mask.shape[0] / shape[0]) - 0.5
    return cv2.remap(mask, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _is_in_frame(x: Array, y: Array, shape: tuple[int, ...], margin: float) -> Array:
    return np.asarray(
        (x >= margin) & (x <= shape[1] - 1 - margin) & (y >= margin) & (y <= shape[0] - 1 - margin)
    )
