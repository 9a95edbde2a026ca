"""Random crops of the training images, with geometric augmentation, on the training device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from crossvein.arrays import Array
from harness.training.loop import get_training_device
from harness.training.regions import QUANTIZATION_SCALE, TrainingImage
from sim.noise import Rng

_CONTROL_GRID_SHAPE = (4, 7)
# (rows, columns) as fractions of the crop: the misalignment that remains after the matcher's shift search.
_MAX_JITTER = np.array([0.08, 0.06])


class CropSampler:
    def __init__(self, fingers: list[list[TrainingImage]]) -> None:
        images = [image for finger in fingers for image in finger]
        self.finger_count = len(fingers)
        self._device = get_training_device()
        self._pixels = torch.from_numpy(np.stack([image.pixels for image in images])).to(self._device)
        self._anchors = np.stack([image.anchor for image in images])
        self._half_lengths = np.array([image.pixels.any(axis=0).sum() / 2 for image in images])
        self._image_counts = np.array([len(finger) for finger in fingers])
        self._first_indices = np.cumsum(self._image_counts) - self._image_counts

    def sample_patches(self, rng: Rng, patch_count: int, size: int) -> Tensor:
        """Return (patch, 1, size, size) from uniformly random images and positions."""
        indices = rng.integers(len(self._pixels), size=patch_count)
        half_extent = np.stack([np.full(patch_count, self._pixels.shape[1] / 2), self._half_lengths[indices]])
        # Up to a fifth of a patch may lie outside the finger, as in the matcher.
        centres = rng.uniform(-1, 1, (patch_count, 2)) * np.maximum(half_extent.T - 0.3 * size, 0)
        flips = rng.choice([-1, 1], (patch_count, 1, 1, 2))
        points = np.rint(centres)[:, None, None] + 0.5 + flips * _build_control_grid((size, size))
        return self._resample(indices, points, (size, size))

    def sample_mated_crops(
        self, rng: Rng, finger_count: int, crop_count: int, shape: Sequence[int]
    ) -> Tensor:
        """Return (finger_count * crop_count, 1, *shape); consecutive crops show one area of one finger.

        The crops of a finger share a random flip and warp, which makes each draw a new identity.
        """
        fingers = rng.choice(self.finger_count, finger_count, replace=False)
        counts = self._image_counts[fingers, None]
        stride = rng.integers(1, np.maximum(counts // crop_count, 1) + 1)
        indices = self._first_indices[fingers, None] + (
            (rng.integers(counts) + stride * np.arange(crop_count)) % counts
        )
        anchors = self._anchors[indices]
        free_length = np.maximum(np.median(self._half_lengths[indices], axis=1) - 0.42 * shape[1], 0)
        shared_shift = np.stack(
            [rng.normal(0, 0.06 * shape[0], finger_count), rng.uniform(-1, 1, finger_count) * free_length],
            axis=1,
        )
        jitter = rng.uniform(-1, 1, anchors.shape) * _MAX_JITTER * shape
        centres = anchors - anchors.mean(axis=1, keepdims=True) + shared_shift[:, None] + jitter
        grid = _build_control_grid(shape) * rng.choice([-1, 1], (finger_count, 1, 1, 1, 2))
        grid = _distort_grid(rng, grid, 0.06, 0.03 * shape[0])
        grid = _distort_grid(rng, grid.repeat(crop_count, axis=1), 0.012, 0.005 * shape[0])
        points = (grid + centres[:, :, None, None]).reshape(-1, *_CONTROL_GRID_SHAPE, 2)
        return self._resample(indices.ravel(), points, shape)

    def _resample(self, indices: Array, points: Array, shape: Sequence[int]) -> Tensor:
        """`points` holds the (row, column) of each crop's control points, from its image's centre."""
        normalized = (points / np.array(self._pixels.shape[1:]) * 2)[..., ::-1].transpose(0, 3, 1, 2)
        control_points = torch.from_numpy(normalized.astype(np.float32, order="C")).to(
            self._device, non_blocking=True
        )
        grid = functional.interpolate(control_points, tuple(shape), mode="bilinear", align_corners=True)
        images = self._pixels[torch.from_numpy(indices).to(self._device, non_blocking=True)]
        return functional.grid_sample(
            images[:, None] / QUANTIZATION_SCALE, grid.permute(0, 2, 3, 1), align_corners=False
        )


def _build_control_grid(shape: Sequence[int]) -> Array:
    """Return (row, column, 2): evenly spaced points that span a crop of `shape`, from its centre."""
    axes = (
        np.linspace(1 - side, side - 1, count) / 2
        for side, count in zip(shape, _CONTROL_GRID_SHAPE, strict=True)
    )
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=2)


def _distort_grid(rng: Rng, grid: Array, affine_sigma: float, point_sigma: float) -> Array:
    """Apply a random affine map and random point offsets to each (finger, crop) of `grid`."""
    matrices = np.eye(2) + rng.normal(0, affine_sigma, (*grid.shape[:2], 1, 2, 2))
    return np.asarray(grid @ matrices + rng.normal(0, point_sigma, grid.shape))
