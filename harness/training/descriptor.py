"""The descriptor network of `elastic`, and its training batches."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crossvein.arrays import Array
from crossvein.matchers.elastic.features import PLANE_COUNT, blur_plane, build_network_input
from crossvein.matchers.elastic.layout import ROTATED_FEATURES
from crossvein.matchers.elastic.surface import ROW_COUNT
from harness.parallel import map_in_processes
from harness.training.descriptor_data import COLUMN_COUNT, GROUP_SIZE, VIEW_COUNT, render_views
from harness.training.descriptor_loss import WindowLoss, erode_mask
from harness.training.descriptor_patterns import sample_unwrapped_patterns
from harness.training.loop import TrainingSetup, create_conv_block, enable_autocast, get_training_device
from harness.training.outline_data import TRAINING_SEED
from sim.noise import Rng

_FINE_WIDTH, _COARSE_WIDTH, _FEATURE_COUNT = 32, 48, 8
_MAX_PATTERN_COUNT = 8000
_GROUPS_PER_BATCH = {"cpu": 4, "cuda": 96}
_PATTERN_PROBABILITY, _PATTERN_LOSS_WEIGHT = 0.25, 2
_TEXTURE_PROBABILITY = 0.5


class DescriptorNet(nn.Module):
    """Returns fine features per cell, and coarse features and the fixed-pattern logit per 2 x 2 cells."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _create_downsampling_block(PLANE_COUNT, _FINE_WIDTH, 6)
        self.blocks = nn.ModuleList(
            create_conv_block(_FINE_WIDTH, _FINE_WIDTH, dilation=step) for step in (1, 2, 1)
        )
        self.down = _create_downsampling_block(_FINE_WIDTH, _COARSE_WIDTH, 2)
        self.context = nn.Sequential(
            _create_downsampling_block(_COARSE_WIDTH, _COARSE_WIDTH, 2),
            create_conv_block(_COARSE_WIDTH, _COARSE_WIDTH),
            create_conv_block(_COARSE_WIDTH, _COARSE_WIDTH),
            nn.Upsample(scale_factor=2),
        )
        self.merge = create_conv_block(_COARSE_WIDTH, _COARSE_WIDTH)
        self.up = nn.Sequential(nn.Conv2d(_COARSE_WIDTH, _FINE_WIDTH, 1), nn.Upsample(scale_factor=2))
        self.fine_head, self.coarse_head = _create_head(_FINE_WIDTH), _create_head(_COARSE_WIDTH)
        self.pattern_head = nn.Conv2d(_COARSE_WIDTH, 1, 1)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.stem(planes)
        fine = fine + self.blocks[0](fine)
        fine = fine + self.blocks[1](fine)
        coarse = self.down(fine)
        coarse = coarse + self.context(coarse)
        coarse = coarse + self.merge(coarse)
        fine = fine + self.up(coarse)
        fine = fine + self.blocks[2](fine)
        return self.fine_head(fine), self.coarse_head(coarse), self.pattern_head(coarse)


def create_setup(finger_count: int, worker_count: int) -> TrainingSetup:
    """Render `finger_count` simulated fingers in `worker_count` processes, and return the setup for them."""
    device, group_count = get_training_device(), max(finger_count // GROUP_SIZE, 2)
    groups = map_in_processes(render_views, range(group_count), "Simulating", worker_count)
    views = [torch.from_numpy(np.concatenate(arrays)).to(device) for arrays in zip(*groups, strict=True)]
    pattern_rng = np.random.default_rng([TRAINING_SEED, 103])
    patterns = torch.from_numpy(
        sample_unwrapped_patterns(pattern_rng, min(GROUP_SIZE * group_count, _MAX_PATTERN_COUNT))
    ).to(device)
    model = DescriptorNet().to(memory_format=torch.channels_last)
    window_loss = WindowLoss()

    def compute_loss(rng: Rng) -> Tensor:
        indices = _sample_pairs(rng, len(views[0]), _GROUPS_PER_BATCH[device.type])
        groups, fingers, scanners = torch.from_numpy(indices).to(device, non_blocking=True)
        level, valid, coordinates = (array[groups, fingers, scanners].float() for array in views)
        # Skin and perfusion add a faint texture that differs between visits.
        level = _augment_level(
            level + _sample_patterns(patterns, groups.shape, -7, -4.6, _TEXTURE_PROBABILITY)
        )
        # Patterns of 0.4 % to 11 % RMS, each shared by views of two different fingers.
        pattern = _sample_patterns(patterns, groups.shape[1:], -5.5, -2.2, _PATTERN_PROBABILITY)
        pattern = torch.stack([pattern, pattern[torch.arange(len(pattern), device=device) ^ 1]])
        fine, coarse, pattern_logit = _run_flipped(
            model, build_network_input(level + pattern, valid, _blur_batch, torch)
        )
        pattern_energy, finger_energy = (_measure_band_energy(plane, valid) for plane in (pattern, level))
        pattern_fraction = pattern_energy / (pattern_energy + finger_energy + 1e-10)
        valid_cells = erode_mask(valid[:, :, None])
        pattern_loss = functional.binary_cross_entropy_with_logits(
            pattern_logit, pattern_fraction[:, :, None], erode_mask(valid_cells)
        )
        loss: Tensor = window_loss(fine, coarse, valid_cells, coordinates)
        return loss + _PATTERN_LOSS_WEIGHT * pattern_loss

    example_input = torch.randn(1, PLANE_COUNT, ROW_COUNT, COLUMN_COUNT)
    return TrainingSetup(model, compute_loss, example_input, 5e-3, (0, 3), auxiliary_model=window_loss)


def _sample_pairs(rng: Rng, group_count: int, batch_group_count: int) -> Array:
    """Return indices with the axes (group or finger or scanner, view, pair).

    Pairs 2k and 2k + 1 show two fingers of one group, on the same two scanners in opposite order.
    """
    groups = rng.choice(group_count, min(batch_group_count, group_count), replace=False)
    fingers, scanners = (
        rng.random((len(groups), count)).argsort()[:, :2] for count in (GROUP_SIZE, VIEW_COUNT)
    )
    scanners = np.stack([scanners.ravel(), scanners[:, ::-1].ravel()])
    return np.stack(np.broadcast_arrays(groups.repeat(2), fingers.ravel(), scanners))


def _create_downsampling_block(input_channels: int, output_channels: int, kernel_size: int) -> nn.Sequential:
    """`kernel_size` is even, so that the output grid is symmetric under flips."""
    convolution = nn.Conv2d(input_channels, output_channels, kernel_size, 2, kernel_size // 2 - 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


def _create_head(input_channels: int) -> nn.Sequential:
    convolution = nn.Conv2d(input_channels, _FEATURE_COUNT, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(_FEATURE_COUNT), nn.Tanh())


def _run_flipped(model: nn.Module, planes: Tensor) -> list[Tensor]:
    """Run `model` on `planes`, of which each is rotated by 180 degrees or not, and all are mirrored or not.

    The rotation is undone as in `layout.ROTATED_BYTES`. That trains the equivariance by which one pass of
    the network serves both tip directions.
    """
    batch = planes.flatten(0, 1)
    is_rotated, is_mirrored = (
        torch.rand(count, 1, 1, 1, device=batch.device) < 0.5 for count in (len(batch), 1)
    )

    def flip_batch(tensor: Tensor) -> Tensor:
        rotated = tensor.flip(-1, -2)
        if tensor.shape[1] == _FEATURE_COUNT:
            rotated = rotated[:, _get_rotated_features(tensor.device)]
        tensor = torch.where(is_rotated, rotated, tensor)
        return torch.where(is_mirrored, tensor.flip(-2), tensor)

    with enable_autocast():
        outputs = model(flip_batch(batch).contiguous(memory_format=torch.channels_last))
    return [torch.unflatten(flip_batch(output.float()), 0, planes.shape[:2]) for output in outputs]


def _augment_level(level: Tensor) -> Tensor:
    """Vary the contrast, the sharpness and the noise of each view."""

    def sample_uniform(low: float, high: float) -> Tensor:
        return torch.empty_like(level[..., :1, :1]).uniform_(low, high)

    level = level * sample_uniform(-0.9, 0.3).exp()
    level = level.lerp(_blur_batch(level, 1.2, 1.2), sample_uniform(-1.5, 1).clamp(min=0))
    noise = torch.randn_like(level)
    return (
        level
        + (noise + sample_uniform(0, 4) * _blur_batch(noise, 0.8, 0.8)) * sample_uniform(-10, -5.7).exp()
    )


def _sample_patterns(
    patterns: Tensor, shape: torch.Size, min_log_rms: float, max_log_rms: float, probability: float
) -> Tensor:
    """Return `shape` random planes, each a scaled one of `patterns` with `probability`, and otherwise 0."""
    selected = patterns[torch.randint(len(patterns), shape, device=patterns.device)].float()
    amplitude = torch.empty_like(selected[..., :1, :1]).uniform_(min_log_rms, max_log_rms).exp()
    return selected * amplitude * (torch.rand_like(amplitude) < probability)


def _measure_band_energy(level: Tensor, valid: Tensor) -> Tensor:
    """Return the local energy of `level` at the scale of veins, at the resolution of the coarse features."""
    band = _blur_batch(level, 1, 1) - _blur_batch(level, 3, 3)
    band = band - _blur_batch(band, 0.1, 12)
    return _blur_batch(band * band * valid, 5, 5)[..., 2::4, 2::4]


def _blur_batch(planes: Tensor, row_sigma: float, column_sigma: float) -> Tensor:
    """`blur_plane` for a batch of tensors."""
    row_matrix = _build_blur_matrix(planes.shape[-2], row_sigma, planes.device)
    return row_matrix @ planes @ _build_blur_matrix(planes.shape[-1], column_sigma, planes.device).T


@cache
def _get_rotated_features(device: torch.device) -> Tensor:
    """Indexing with a list would copy it to `device`, and wait for it, in every step."""
    return torch.tensor(ROTATED_FEATURES, device=device)


@cache
def _build_blur_matrix(size: int, sigma: float, device: torch.device) -> Tensor:
    return torch.from_numpy(blur_plane(np.eye(size, dtype=np.float32), sigma, 0.1)).to(device)
