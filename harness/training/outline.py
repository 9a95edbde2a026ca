"""The outline network: a small U-Net with a mask head and a finger presence head."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossvein.arrays import Array
from crossvein.preprocessing.segmentation import SIDE
from harness.training.loop import TrainingSetup, create_conv_block, enable_autocast, get_training_device
from harness.training.outline_augmentation import augment_scenes
from sim.noise import Rng

_WIDTHS = (16, 24, 32, 48, 64)
_BATCH_SIZES = {"cpu": 32, "cuda": 256}
_MIN_FINGER_FRACTION, _MAX_FINGER_FRACTION = 0.01, 0.96
_EDGE_WEIGHT, _PRESENCE_WEIGHT = 16, 0.25


class OutlineNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = list(pairwise(_WIDTHS))
        self.stem = create_conv_block(2, _WIDTHS[0], stride=2)
        self.encoders = nn.ModuleList(
            nn.Sequential(create_conv_block(a, b, stride=2), create_conv_block(b, b)) for a, b in stages
        )
        self.projections = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(stages))
        self.decoders = nn.ModuleList(
            create_conv_block(a, a if a > _WIDTHS[0] else 8) for a, _ in reversed(stages)
        )
        self.mask_head = nn.Conv2d(8, 1, 1)
        self.presence_head = nn.Sequential(nn.Linear(2 * _WIDTHS[-1], 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return mask logits (batch, 1, `MASK_SIDE`, `MASK_SIDE`) and presence logits (batch, 1)."""
        skips = [self.stem(image)]
        for encoder in self.encoders:
            skips.append(encoder(skips[-1]))
        features = skips.pop()
        presence_logits = self.presence_head(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))
        for projection, decoder in zip(self.projections, self.decoders, strict=True):
            features = decoder(functional.interpolate(projection(features), scale_factor=2) + skips.pop())
        return self.mask_head(features), presence_logits


def create_setup(scenes: Array) -> TrainingSetup:
    """Return the training setup for `scenes`, the concatenated output of `render_scenes`."""
    device = get_training_device()
    model = OutlineNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    device_scenes = torch.from_numpy(scenes).to(device)

    def compute_loss(rng: Rng) -> Tensor:
        indices = torch.from_numpy(rng.integers(len(scenes), size=_BATCH_SIZES[device.type]))
        indices = indices.to(device, non_blocking=True)
        images, masks = augment_scenes(device_scenes[indices])
        with enable_autocast():
            mask_logits, presence_logits = model(images.contiguous(memory_format=torch.channels_last))
        return _compute_outline_loss(mask_logits.float(), presence_logits.float(), masks)

    return TrainingSetup(model, compute_loss, torch.randn(2, 2, SIDE, SIDE), learning_rate=6e-3)


def _compute_outline_loss(mask_logits: Tensor, presence_logits: Tensor, masks: Tensor) -> Tensor:
    finger_fraction = masks.mean((2, 3))
    # A crop of only skin cannot be told from a blank frame, so it is no example of either class.
    sample_weights = (finger_fraction < _MAX_FINGER_FRACTION).float()
    local_mean = functional.avg_pool2d(masks, 5, 1, 2, count_include_pad=False)
    cell_weights = (1 + _EDGE_WEIGHT * local_mean * (1 - local_mean)) * sample_weights[..., None, None]
    mask_loss = functional.binary_cross_entropy_with_logits(mask_logits, masks, cell_weights)
    has_finger = (finger_fraction > _MIN_FINGER_FRACTION).float()
    presence_loss = functional.binary_cross_entropy_with_logits(presence_logits, has_finger, sample_weights)
    return mask_loss + _PRESENCE_WEIGHT * presence_loss
