"""Finger segmentation with the bundled outline network."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.onnx_model import load_bundled_model

SIDE = 128
MASK_SIDE = SIDE // 2
BACKGROUND_LOGIT = -8
_MIN_CROP_SIDE = 48
_MAX_CROP_FRACTION = 0.42
# Above 0, because an empty slot between two bright rails can be marginal. Usable fingers are far above it.
_MIN_PRESENCE_LOGIT = 1
_UNCERTAIN_LOGITS = (-2, 5)
_FLIPS = [np.s_[..., ::row_step, ::column_step] for row_step in (1, -1) for column_step in (1, -1)]


def build_network_input(image: Array) -> Array:
    """Return log brightness and its high-pass, (2, `SIDE`, `SIDE`). Both are invariant to gain."""
    square: Array = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    log_image = cv2.log(square / (float(square.mean()) + 1e-9) + 0.08)
    return np.stack([log_image, np.tanh(10 * (log_image - cv2.GaussianBlur(log_image, (9, 9), 2)))])


@dataclass(frozen=True)
class Segmentation:
    image: Array
    """The frame, or the crop of it, that `mask` spans."""
    mask: Array
    """Finger logits, `MASK_SIDE` square. Of several fingers, only the central one is foreground."""
    presence_logit: float
    """The logit that `image` contains a finger."""
    corner: tuple[int, int] = (0, 0)
    """The frame's row and column at which `image` starts."""

    @property
    def present(self) -> bool:
        return self.presence_logit > _MIN_PRESENCE_LOGIT

    def project_mask(self, frame_shape: tuple[int, ...]) -> Array:
        """Resample `mask` so that it spans the whole frame of `frame_shape`."""
        row_scale, column_scale = np.divide(self.image.shape, frame_shape)
        top, left = np.divide(self.corner, frame_shape) * MASK_SIDE
        transform = np.array([[column_scale, 0, left], [0, row_scale, top]])
        return cv2.warpAffine(self.mask, transform, (MASK_SIDE, MASK_SIDE), borderValue=(BACKGROUND_LOGIT,))


def segment_finger(frame: Array) -> Segmentation:
    """Segment a greyscale `frame`. A finger that is small in it is segmented again in a crop."""
    segmentation = segment_image(frame)
    region = segmentation.mask > 0
    if not (segmentation.presence_logit > 0 and region.any()):
        thumbnail = cv2.resize(frame, region.shape, interpolation=cv2.INTER_AREA)
        region = thumbnail > thumbnail.min() + 0.15 * np.ptp(thumbnail)
    left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
    corners = np.array([[top, left], [top + height, left + width]]) / region.shape * frame.shape
    margin = 0.3 * (corners[1] - corners[0]).min()
    (top, left), (bottom, right) = np.clip(corners + np.array([[-margin], [margin]]), 0, frame.shape).astype(
        int
    )
    crop = frame[top:bottom, left:right]
    if min(crop.shape) >= _MIN_CROP_SIDE and crop.size < _MAX_CROP_FRACTION * frame.size:
        return replace(segment_image(crop), corner=(top, left))
    return segmentation


def segment_image(image: Array) -> Segmentation:
    """Segment `image` without cropping. If the presence logit is uncertain, average over its four flips."""
    model, planes = load_bundled_model("outline"), build_network_input(image)
    masks, logits = model(planes[None])
    if _UNCERTAIN_LOGITS[0] < logits[0, 0] < _UNCERTAIN_LOGITS[1]:
        flipped_masks, flipped_logits = model(np.stack([planes[flip] for flip in _FLIPS[1:]]))
        masks, logits = np.concatenate([masks, flipped_masks]), np.concatenate([logits, flipped_logits])
    mean_mask = np.mean([mask[0][flip] for mask, flip in zip(masks, _FLIPS, strict=False)], axis=0)
    return Segmentation(image, mean_mask, float(logits.mean()))
