"""A reconstruction of DFVR (Chen 2017): dense SIFT on the veins, PCA, and bidirectional pyramid matching."""

import cv2
import numpy as np
from pydantic import Field

from crossvein import drawing
from crossvein.arrays import Array
from crossvein.matchers.feature_map import FeatureMapMatcher
from crossvein.matchers.pyramid import compute_point_shifts
from crossvein.matchers.spec import MatcherSpec
from crossvein.onnx_model import OnnxModel
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.region import FINGER_WIDTH, Region
from crossvein.settings import Settings, check_settings

_STRIDE = 3
_BIN_SIZE = 3
_ORIENTATION_COUNT = 8
_QUANTIZATION_SCALE = 127


class DfvrParameters(Settings):
    radius: float = Field(default=12, ge=4, le=60)
    """The radius of the neighbourhood that a vein pixel is darker than, for a finger 224 pixels wide."""
    shift_across: int = Field(default=15, ge=0, le=30)
    shift_along: int = Field(default=27, ge=0, le=100)
    cap: float = Field(default=2, gt=0)
    """The truncation of a point's L1 descriptor distance."""
    stiffness: float = Field(default=0.03, ge=0)
    """The smoothness cost per unit of difference between the shifts of linked cells."""
    slack: float = Field(default=12, ge=0)
    """The shift difference at which the smoothness cost is truncated."""


def compute_dense_sift(image: Array) -> Array:
    """Return the SIFT descriptor of every third pixel, as (row, column, 128)."""
    blurred = cv2.GaussianBlur(image, (0, 0), 0.8)
    magnitude, angle = cv2.cartToPolar(cv2.Sobel(blurred, -1, 1, 0), cv2.Sobel(blurred, -1, 0, 1))
    orientations = np.arange(_ORIENTATION_COUNT, dtype=np.float32)
    distance = angle[..., None] * (_ORIENTATION_COUNT / (2 * np.pi)) - orientations
    distance = np.abs((distance + _ORIENTATION_COUNT / 2) % _ORIENTATION_COUNT - _ORIENTATION_COUNT / 2)
    pooled = cv2.GaussianBlur(magnitude[..., None] * np.maximum(1 - distance, 0), (0, 0), 0.5 * _BIN_SIZE)
    pooled = np.pad(pooled, ((2 * _BIN_SIZE,) * 2, (2 * _BIN_SIZE,) * 2, (0, 0)))
    row_count, column_count = (side // _STRIDE for side in image.shape)
    starts = _STRIDE // 2 + _BIN_SIZE // 2 + _BIN_SIZE * np.arange(4)
    bins = np.concatenate(
        [pooled[y::_STRIDE, x::_STRIDE][:row_count, :column_count] for y in starts for x in starts], axis=2
    )
    bins = np.minimum(bins / (np.linalg.norm(bins, axis=2, keepdims=True) + 1e-6), 0.2)
    return np.asarray(bins / (np.linalg.norm(bins, axis=2, keepdims=True) + 1e-6), np.float32)


class DfvrMatcher(FeatureMapMatcher):
    algorithm_version = 1
    stride = _STRIDE

    def __init__(self, name: str, spec: MatcherSpec) -> None:
        super().__init__(name, spec)
        self.parameters = check_settings(DfvrParameters, spec.parameters, name)
        self._pca = OnnxModel(spec.model_path)

    def compute_maps(self, region: Region) -> Array:
        """Each entry holds a vein flag, followed by the int8 PCA coefficients of its descriptor."""
        return np.stack([self._compute_map(region), self._compute_map(region.rotate_180())])

    def compare_maps(self, shorter: Array, longer: Array) -> float:
        _, is_consistent = self._match_bidirectionally(shorter, longer)
        return float(is_consistent.mean()) if len(is_consistent) else 0.0

    def draw_panels(self, reference: Finger, probe: Finger) -> list[tuple[str, Array]]:
        shorter, longer = self.select_best_maps(reference, probe)
        points, is_consistent = self._match_bidirectionally(shorter, longer)
        image = np.zeros((*shorter.shape[:2], 3), np.uint8)
        image[tuple(points.T)] = np.where(is_consistent[:, None], drawing.ALIKE, drawing.UNLIKE)
        panel = ("Vein points: green if both directions agree", image.repeat(8, axis=0).repeat(8, axis=1))
        return [*super().draw_panels(reference, probe), panel]

    def _compute_map(self, region: Region) -> Array:
        descriptors = compute_dense_sift(region.image)
        row_count, column_count, _ = descriptors.shape
        kernel_size = 2 * round(self.parameters.radius * FINGER_WIDTH / 224) + 1
        veins = (region.image < cv2.blur(region.image, (kernel_size, kernel_size))) & region.mask
        is_valid, is_vein = (
            plane[_STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE][:row_count, :column_count, None]
            for plane in (region.mask, veins)
        )
        coefficients = self._pca(descriptors.reshape(row_count * column_count, -1))[0]
        quantized = np.rint(coefficients.reshape(row_count, column_count, -1) * _QUANTIZATION_SCALE)
        return np.concatenate([is_vein, np.clip(quantized, -127, 127) * is_valid], axis=2).astype(np.int8)

    def _match_bidirectionally(self, shorter: Array, longer: Array) -> tuple[Array, Array]:
        """Return the vein points of `shorter`, and whether each one's forward and backward shifts cancel."""
        parameters = self.parameters
        source, target = (
            np.ascontiguousarray(plane[..., 1:].transpose(0, 2, 1), np.float32) / _QUANTIZATION_SCALE
            for plane in (shorter, longer)
        )
        search_radius = (
            parameters.shift_across // _STRIDE,
            parameters.shift_along // _STRIDE + (target.shape[2] - source.shape[2]) // 2,
        )
        options = search_radius, float(parameters.cap), float(parameters.stiffness), float(parameters.slack)
        points = np.ascontiguousarray(np.argwhere(shorter[..., 0]))
        forward = compute_point_shifts(source, points, target, *options)
        target_points = np.clip(points + forward, 0, np.subtract(longer.shape[:2], 1))
        backward = compute_point_shifts(target, target_points, source, *options)
        is_on_vein = longer[..., 0][tuple(target_points.T)] > 0
        return points, is_on_vein & ~(forward + backward).any(axis=1)
