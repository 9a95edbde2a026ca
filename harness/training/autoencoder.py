"""The patch auto-encoder of Arıcan 2024 (tables 2 and 3), and the PCA of DFVR."""

from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crossvein.matchers.dfvr import compute_dense_sift
from crossvein.matchers.pcae import PATCH_SIZE
from harness.training.loop import TrainingSetup, enable_autocast
from harness.training.regions import QUANTIZATION_SCALE, TrainingImage
from harness.training.sampler import CropSampler
from sim.noise import Rng

_CHANNEL_COUNTS = (1, 16, 32, 64, 128, 256, 512)
_LATENT_SIZE = 32
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 64, 256
_PCA_SIZE, _MAX_PCA_IMAGES = 16, 500


def create_pcae_setup(sampler: CropSampler) -> TrainingSetup:
    """Return the encoder, trained with its decoder on the L1 reconstruction error of standardised patches."""
    encoder, decoder = _create_encoder(), _create_decoder()
    batch_size = min(max(sampler.finger_count // 4, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)

    def compute_loss(rng: Rng) -> Tensor:
        patches = sampler.sample_patches(rng, batch_size, PATCH_SIZE)
        patches = functional.layer_norm(patches, patches.shape[1:])
        with enable_autocast():
            reconstructions = decoder(encoder(patches))
        return functional.l1_loss(reconstructions.float(), patches)

    return TrainingSetup(
        encoder,
        compute_loss,
        torch.randn(2, 1, PATCH_SIZE, PATCH_SIZE),
        learning_rate=1e-3,
        weight_decay=1e-8,
        auxiliary_model=decoder,
        half_precision=True,
    )


class _FifthConvolution(nn.Conv2d):
    """A 3 x 3 convolution of stride 2 and padding 1 on 4 x 4 pixels.

    For export it is one matrix product per output pixel, which skips the padding and runs twice as fast.
    """

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            return super().forward(features)
        # (input pixels, kernel taps) of the first and the second output pixel along one axis.
        spans = ((slice(0, 2), slice(1, 3)), (slice(1, 4), slice(0, 3)))
        pixels, weight = features.permute(0, 2, 3, 1), self.weight.permute(0, 2, 3, 1)
        outputs = [
            functional.linear(
                pixels[:, rows, columns].flatten(1), weight[:, row_taps, column_taps].flatten(1)
            )
            for (rows, row_taps), (columns, column_taps) in product(spans, spans)
        ]
        return torch.stack(outputs, dim=2).view(-1, self.out_channels, 2, 2)


def _create_encoder() -> nn.Module:
    layer_types = [nn.Conv2d] * 4 + [_FifthConvolution]
    blocks = [
        _create_block(layer_type(inputs, outputs, 3, 2, padding=int(inputs > 1), bias=False), outputs)
        for layer_type, (inputs, outputs) in zip(layer_types, pairwise(_CHANNEL_COUNTS[:-1]), strict=True)
    ]
    # The sixth convolution sees 2 x 2 pixels, so it equals this linear layer, which runs six times faster.
    input_channels, output_channels = _CHANNEL_COUNTS[-2:]
    return nn.Sequential(
        *blocks,
        nn.Flatten(),
        nn.Linear(4 * input_channels, output_channels),
        nn.BatchNorm1d(output_channels),
        nn.LeakyReLU(0.2),
        nn.Linear(output_channels, _LATENT_SIZE),
        nn.BatchNorm1d(_LATENT_SIZE, affine=False),
    ).to(memory_format=torch.channels_last)


def _create_decoder() -> nn.Module:
    max_channels = _CHANNEL_COUNTS[-1]
    blocks = [
        _create_block(
            nn.ConvTranspose2d(inputs, outputs, 3, 2, padding=int(inputs < max_channels), bias=False), outputs
        )
        for inputs, outputs in pairwise((*_CHANNEL_COUNTS[:0:-1], 8))
    ]
    return nn.Sequential(
        nn.Linear(_LATENT_SIZE, max_channels),
        nn.Unflatten(1, (-1, 1, 1)),
        *blocks,
        nn.Conv2d(8, 1, 3, padding=1),
    ).to(memory_format=torch.channels_last)


def _create_block(convolution: nn.Module, channel_count: int) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(channel_count), nn.LeakyReLU(0.2))


def fit_sift_pca(fingers: list[list[TrainingImage]]) -> TrainingSetup:
    """Return the PCA of dense SIFT descriptors. It has a closed form, so it needs no training steps."""
    images = [image.pixels[:, image.pixels.any(axis=0)] for finger in fingers for image in finger]
    descriptors = np.concatenate(
        [
            compute_dense_sift(pixels / np.float32(QUANTIZATION_SCALE)).reshape(-1, 128)
            for pixels in images[:: 1 + len(images) // _MAX_PCA_IMAGES]
        ]
    )
    mean = descriptors.mean(axis=0)
    axes = np.linalg.eigh(np.cov(descriptors.T))[1][:, : -_PCA_SIZE - 1 : -1].T.astype(np.float32)
    model = nn.Linear(128, _PCA_SIZE)
    model.load_state_dict({"weight": torch.from_numpy(axes.copy()), "bias": torch.from_numpy(-axes @ mean)})
    return TrainingSetup(model, None, torch.from_numpy(descriptors[:8]))
