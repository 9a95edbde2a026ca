"""Batched augmentation of outline scenes. It runs on the device that holds the scenes."""

import torch
from torch import Tensor
from torch.nn import functional

from crossvein.preprocessing.segmentation import MASK_SIDE, SIDE

_UNIFORM_CROP_LIMIT, _TIGHT_CROP_PROBABILITY = 0.13, 0.3
_REQUANTIZE_PROBABILITY, _PATTERN_PROBABILITY, _MAX_PATTERN_CONTRAST = 0.15, 0.07, 0.07


def augment_scenes(scenes: Tensor) -> tuple[Tensor, Tensor]:
    """Return network inputs and target masks for uint8 `scenes` (scene, image or mask, row, column).

    Applies a random crop, flip, transposition, fixed pattern and tone curve, from torch's generator.
    """
    planes = scenes.float() / 255
    low, high = _sample_crop(planes[:, 1] > 0.5)
    position = (torch.arange(SIDE, device=scenes.device) + 0.5) / SIDE
    position = torch.where(torch.rand_like(low)[..., None] < 0.5, position, 1 - position)
    y, x = (2 * (low[..., None] + (high - low)[..., None] * position) - 1).unbind(1)
    grid = torch.stack([x[:, None, :].expand(-1, SIDE, -1), y[:, :, None].expand(-1, -1, SIDE)], -1)
    transposed, gamma, black, requantized, gain = torch.rand(5, len(scenes), 1, 1, 1, device=scenes.device)
    grid = torch.where(transposed < 0.5, grid, grid.transpose(1, 2))
    planes = functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    images, masks = planes[:, :1], planes[:, 1:]
    images = (images * _sample_pattern_gain(images)) ** torch.exp(0.7 * (gamma - 0.5)) + 0.06 * black**3
    # Under- and overexposure, by a factor of 0.15 to 2.4.
    exposed = torch.round((images * 0.15 * 16**gain).clamp(max=1) * 255) / 255
    images = torch.where(requantized < _REQUANTIZE_PROBABILITY, exposed, images)
    return compute_network_input(images), functional.avg_pool2d(masks, SIDE // MASK_SIDE)


def _sample_pattern_gain(images: Tensor) -> Tensor:
    """Return a gain map for each image: 1 for most, and mottle or banding for some."""
    log_gain = torch.zeros_like(images)
    knot_count, band_count = torch.randint(16, 64, (2,)).tolist()
    for knot_shape in ((knot_count, knot_count), (band_count, 1), (1, band_count)):
        knots = torch.randn(len(images), 1, *knot_shape, device=images.device)
        selector, contrast = torch.rand(2, len(images), 1, 1, 1, device=images.device)
        knots *= (selector < _PATTERN_PROBABILITY) * _MAX_PATTERN_CONTRAST * contrast
        log_gain += functional.interpolate(knots, (SIDE, SIDE), mode="bilinear")
    return torch.exp(log_gain)


def _sample_crop(masks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the crops' (top, left) and (bottom, right), as fractions of the scene."""
    occupied = torch.stack([masks.any(2), masks.any(1)], 1).float()
    margins = torch.stack([occupied.argmax(2), occupied.flip(2).argmax(2)]) / masks.shape[1]
    extent = occupied.amax(2) - margins.sum(0)
    insets = _UNIFORM_CROP_LIMIT * (2 * torch.rand_like(margins) - 1)
    # A tight crop can cut the finger off at a side.
    tight_insets = margins + (0.32 * torch.rand_like(margins) - 0.15) * extent
    is_tight = (extent.amin(1, keepdim=True) > 1 / 3) & (
        torch.rand_like(extent[:, :1]) < _TIGHT_CROP_PROBABILITY
    )
    start, end = torch.where(is_tight, tight_insets, insets).clamp(min=0)
    return start, 1 - end


def compute_network_input(images: Tensor) -> Tensor:
    """The batched equivalent of `segmentation.build_network_input`, for images (batch, 1, `SIDE`, `SIDE`)."""
    log_images = torch.log(images / (images.mean((2, 3), keepdim=True) + 1e-9) + 0.08)
    kernel = torch.softmax(-(torch.arange(-4.0, 5, device=images.device) ** 2) / 8, 0)
    blurred = functional.pad(log_images, (4, 4, 4, 4), "reflect")
    for axis in (2, 3):
        blurred = (blurred.unfold(axis, len(kernel), 1) * kernel).sum(-1)
    return torch.cat([log_images, torch.tanh(10 * (log_images - blurred))], 1)
