"""The embedding networks: ArcFace (Arıcan 2024, after Kuzu) and hard triplets (Prommegger 2022)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.training.backbones import Backbone
from harness.training.loop import TrainingSetup, enable_autocast
from harness.training.sampler import CropSampler
from harness.training.whitening import fit_whitening
from sim.noise import Rng

_ARCFACE_SIZE, _ARCFACE_SCALE, _ARCFACE_MARGIN = 1024, 16, 0.2
_TRIPLET_SIZE, _TRIPLET_MARGIN = 256, 0.5
_HARD_NEGATIVE_COUNT, _SPREAD_OUT_WEIGHT = 3, 12
_MIN_WHITENING_PAIR_COUNT, _MIN_WHITENING_BATCH_COUNT = 6000, 180
_CROPS_PER_FINGER = 2
_MIN_BATCH_FINGERS, _MAX_BATCH_FINGERS = 32, 256


def create_arcface_setup(sampler: CropSampler, backbone: Backbone, trunk: nn.Module) -> TrainingSetup:
    """Return the head of Arıcan's table 1 on `trunk`, with the ArcFace loss."""
    feature_count = backbone.channel_count * math.prod(backbone.pooled_shape)
    projection = nn.Linear(feature_count, _ARCFACE_SIZE)
    nn.init.xavier_uniform_(projection.weight)
    head = [
        nn.BatchNorm1d(feature_count),
        nn.Dropout(backbone.dropout),
        projection,
        nn.BatchNorm1d(_ARCFACE_SIZE),
    ]
    return _create_setup(sampler, backbone, trunk, head, compute_arcface_loss)


def create_triplet_setup(sampler: CropSampler, backbone: Backbone, trunk: nn.Module) -> TrainingSetup:
    """Return a linear head of 256 outputs on `trunk`, with the triplet loss."""
    feature_count = backbone.channel_count * math.prod(backbone.pooled_shape)
    head: list[nn.Module] = [nn.Linear(feature_count, _TRIPLET_SIZE), nn.BatchNorm1d(_TRIPLET_SIZE)]
    return _create_setup(sampler, backbone, trunk, head, compute_triplet_loss)


def compute_arcface_loss(vectors: Tensor) -> Tensor:
    """Return the ArcFace loss of unit `vectors` (finger, crop, feature), with the fingers as classes.

    Augmentation makes each draw a new identity, so a class weight cannot be learned: it is the mean of the
    finger's other crops.
    """
    class_weights = functional.normalize(vectors.sum(1, keepdim=True) - vectors, dim=2)
    cosines = torch.einsum("fcd,gcd->cfg", vectors, class_weights)
    own_cosines = cosines.diagonal(dim1=1, dim2=2).clamp(-0.9999, 0.9999)
    with_margin = torch.where(
        own_cosines > math.cos(math.pi - _ARCFACE_MARGIN),
        torch.cos(torch.acos(own_cosines) + _ARCFACE_MARGIN),
        own_cosines - _ARCFACE_MARGIN * math.sin(_ARCFACE_MARGIN),
    )
    logits = _ARCFACE_SCALE * cosines.diagonal_scatter(with_margin, dim1=1, dim2=2)
    return -logits.log_softmax(2).diagonal(dim1=1, dim2=2).mean()


def compute_triplet_loss(vectors: Tensor) -> Tensor:
    """Return the triplet loss of unit `vectors` (finger, 2, feature), with each anchor's hardest negatives.

    The spread-out term (Zhang 2017) penalises non-mated cosines. Without it the embedding collapses to
    about 25 dimensions.
    """
    finger_count, crop_count, _ = vectors.shape
    is_mated = (
        torch.eye(finger_count, device=vectors.device).repeat_interleave(crop_count, dim=1)[:, None] > 0
    )
    cosines = vectors @ vectors.flatten(0, 1).T
    positives = (vectors[:, 0] * vectors[:, 1]).sum(dim=1)[:, None, None]
    negatives = cosines.masked_fill(is_mated, -2).topk(_HARD_NEGATIVE_COUNT, dim=2).values
    # The squared distance of unit vectors is 2 - 2 cos.
    losses = torch.relu(2 * (negatives - positives) + _TRIPLET_MARGIN)
    return losses.mean() + _SPREAD_OUT_WEIGHT * cosines.masked_fill(is_mated, 0).square().mean()


def _create_setup(
    sampler: CropSampler,
    backbone: Backbone,
    trunk: nn.Module,
    head: list[nn.Module],
    compute_vector_loss: Callable[[Tensor], Tensor],
) -> TrainingSetup:
    channel_count, *crop_shape = backbone.input_shape
    example_input = torch.randn(2, *backbone.input_shape).tanh()
    with torch.no_grad():
        output_shape = trunk.eval()(example_input).shape[2:]
    kernel_size = [size // cells for size, cells in zip(output_shape, backbone.pooled_shape, strict=True)]
    model = nn.Sequential(trunk, nn.AvgPool2d((kernel_size[0], kernel_size[1])), nn.Flatten(), *head)
    model.to(memory_format=torch.channels_last)
    # Large sets get larger batches, for harder negatives. Large inputs get small ones, to bound memory.
    finger_count = min(max(sampler.finger_count // 64, _MIN_BATCH_FINGERS), _MAX_BATCH_FINGERS)
    finger_count = min(finger_count if crop_shape[0] < 128 else 8, sampler.finger_count)

    def run_layers(layers: nn.Module, rng: Rng) -> Tensor:
        crops = sampler.sample_mated_crops(rng, finger_count, _CROPS_PER_FINGER, crop_shape)
        batch = crops.expand(-1, channel_count, -1, -1).contiguous(memory_format=torch.channels_last)
        with enable_autocast():
            outputs: Tensor = layers(batch)
        return outputs.float().view(finger_count, _CROPS_PER_FINGER, -1)

    def compute_loss(rng: Rng) -> Tensor:
        return compute_vector_loss(functional.normalize(run_layers(model, rng), dim=2))

    @torch.no_grad()
    def refit_projection() -> None:
        """Gradient descent on small batches leaves the projection with a far lower rank than its size."""
        *layers, projection, batch_norm = model.eval()
        assert isinstance(projection, nn.Linear)
        assert isinstance(batch_norm, nn.BatchNorm1d)
        rng, extractor = np.random.default_rng(0), nn.Sequential(*layers)
        batch_count = max(_MIN_WHITENING_PAIR_COUNT // finger_count, _MIN_WHITENING_BATCH_COUNT)
        pairs = torch.cat([run_layers(extractor, rng) for _ in range(batch_count)])
        projection.load_state_dict(fit_whitening(pairs, projection.out_features))
        batch_norm.reset_parameters()

    return TrainingSetup(
        model,
        compute_loss,
        example_input,
        learning_rate=2e-3,
        half_precision=True,
        finalize_model=refit_projection,
    )
