"""Feature extraction: runs the descriptor network, and packs its output into a template."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.matchers.elastic import layout
from crossvein.matchers.elastic.surface import ROW_COUNT, unwrap_in_perspective
from crossvein.onnx_model import OnnxModel
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.unwrap import UnwrappedSurface

PLANE_COUNT = 4
QUANTIZATION_THRESHOLD = 0.5
"""A network output of smaller magnitude becomes 0, and is excluded from comparisons."""
# A value with a higher mean over its row is excluded: it is a rim, a reflection, or a vein common to all.
_MAX_ROW_MEAN = 0.45
# Cells within this kernel of the finger's border are excluded, because they contain background.
_EROSION_KERNEL = np.ones((3, 5), np.uint8)
# The coarse signs of a reference have no mask, so cells outside the finger get bits that match nothing.
_NOISE = np.random.default_rng(0).integers(256, size=(layout.COARSE_ROWS, 100), dtype=np.uint8)
_BIT_VALUES = np.uint8(128) >> np.arange(8, dtype=np.uint8)[:, None, None]


def compute_log_level(brightness: Array) -> Array:
    """Return the log of `brightness` relative to its mean, which is independent of exposure."""
    return cv2.log(brightness / (float(brightness.mean()) + 1e-9) + 0.05)


def blur_plane(plane: Array, row_sigma: float, column_sigma: float) -> Array:
    size = [2 * int(2.5 * sigma) + 1 for sigma in (column_sigma, row_sigma)]
    return cv2.GaussianBlur(plane, size, sigmaX=column_sigma, sigmaY=row_sigma)


def build_network_input(
    level: Any, valid: Any, blur: Callable[[Any, float, float], Any] = blur_plane, backend: ModuleType = np
) -> Any:
    """Stack the detail of `level`, that detail less its row mean, contrast-normalized detail, and `valid`.

    Training passes torch as `backend`, with batches of tensors and an equivalent of `blur_plane`.
    """
    detail, fine_detail = level - blur(level, 5, 5), level - blur(level, 1.8, 1.8)
    planes = (
        2 * backend.tanh(10 * detail),
        2 * backend.tanh(30 * (detail - blur(detail, 0.1, 12))),
        fine_detail / backend.sqrt(blur(fine_detail * fine_detail, 3, 3) + 1e-6),
        valid,
    )
    return backend.stack([plane * valid for plane in planes], -3)


def compute_features(finger: Finger, network: OnnxModel) -> Array:
    """Return the template of `finger`, as `layout` describes it."""
    surface = unwrap_in_perspective(finger.surface.source, finger.outline)
    planes = build_network_input(compute_log_level(surface.brightness), surface.valid)
    fine, coarse, pattern_logit = (output[0] for output in network(planes[None]))
    valid = cv2.erode(_downsample_mask(surface.valid.view(np.uint8)), _EROSION_KERNEL)

    cell_count = valid.shape[1]
    margin = -cell_count % layout.STRIP_COLUMNS // 2
    template = np.zeros((layout.TEMPLATE_ROWS, cell_count + 2 * margin), np.uint8)
    cells = template[:, margin : margin + cell_count]
    values = _quantize(fine) * valid.view(np.int8)
    cells[layout.SIGNS : layout.MASKS] = _pack_bits(fine > 0)
    row_means = values.mean(axis=2, keepdims=True, dtype=np.float32)
    cells[layout.MASKS : layout.COARSE] = _pack_bits((values != 0) & (values * row_means < _MAX_ROW_MEAN))
    coarse_valid = _downsample_mask(valid)
    template[layout.COARSE : layout.BLOCKS, ::2] = _NOISE[:, : template.shape[1] // 2]
    np.copyto(cells[layout.COARSE : layout.BLOCKS, ::2], _pack_bits(coarse > 0), where=coarse_valid > 0)
    cells[layout.COARSE : layout.BLOCKS, 1::2] = _pack_bits(_quantize(coarse) != 0) * coarse_valid
    template[layout.BLOCKS :] = _describe_blocks(finger, surface, pattern_logit[0], valid, margin)
    return template


def _describe_blocks(
    finger: Finger, surface: UnwrappedSurface, pattern_logit: Array, valid: Array, margin: int
) -> Array:
    """Return the `BLOCKS` section of a template with `margin` empty cells at each end."""
    size = ((valid.shape[1] + 2 * margin) // layout.STRIP_COLUMNS, layout.BAND_COUNT)
    block_rows, block_columns = ROW_COUNT // size[1], layout.STRIP_COLUMNS * layout.CELL_SIZE
    first_column = block_columns // 2 - margin * layout.CELL_SIZE
    centres = np.s_[block_rows // 2 :: block_rows, first_column::block_columns]
    before_centres = np.s_[block_rows // 2 - 1 :: block_rows, first_column - 1 :: block_columns]
    frame_side = max(finger.frame_shape or finger.picture.shape)
    # Samples lie up to half a frame outside it.
    x, y = (
        ((axis[centres] + axis[before_centres]) / 2 + start + 0.5) / (2 * frame_side) + 0.25
        for axis, start in zip((surface.x, surface.y), finger.origin[::-1], strict=True)
    )
    pattern, area = (
        cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
        for plane in (0.5 + 0.5 * np.tanh(pattern_logit / 2), valid.astype(np.float32))
    )
    fractions = np.clip(np.dstack([x, y, pattern, area]), 0, 1)
    return np.asarray(np.rint(fractions * layout.FRACTION_SCALE), "<u2").reshape(size[1], -1).view(np.uint8)


def _quantize(features: Array) -> Array:
    positive, negative = features > QUANTIZATION_THRESHOLD, features < -QUANTIZATION_THRESHOLD
    return np.asarray(positive.view(np.int8) - negative.view(np.int8))


def _pack_bits(bits: Array) -> Array:
    """Equivalent to `np.packbits` over the first axis, and several times faster."""
    return np.asarray((bits * _BIT_VALUES).sum(axis=0, dtype=np.uint8))


def _downsample_mask(mask: Array) -> Array:
    return np.asarray(mask[::2, ::2] & mask[::2, 1::2] & mask[1::2, ::2] & mask[1::2, 1::2])
