"""The convolutional backbones of the embedding networks."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import timm
import torch
from timm.models import load_state_dict, load_state_dict_from_hf
from torch import Tensor, nn

from crossvein import InputError


@dataclass(frozen=True)
class Backbone:
    create_model: Callable[[], nn.Module]
    channel_count: int
    """The number of output channels."""
    input_shape: tuple[int, int, int]
    pooled_shape: tuple[int, int]
    """The grid to which the output is averaged. More than one cell preserves the veins' layout."""
    dropout: float = 0
    pretrained_weights: str = "none"


def _create_resnet() -> nn.Module:
    """Return the first three of ResNet-18's four stages (He 2016)."""
    model = timm.create_model("resnet18", num_classes=0, global_pool="")
    model.layer4 = nn.Identity()
    return model


def _create_densenet() -> nn.Module:
    """Return DenseNet-161 (Huang 2017)."""
    return timm.create_model("densenet161", num_classes=0, global_pool="")


class _FireModule(nn.Module):
    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(input_channels, output_channels // 8, 1)
        self.expand1x1 = nn.Conv2d(output_channels // 8, output_channels // 2, 1)
        self.expand3x3 = nn.Conv2d(output_channels // 8, output_channels // 2, 3, padding=1)
        # SqueezeNet has no batch norm, but without one it hardly learns from random initial weights.
        self.norm = nn.BatchNorm2d(output_channels)

    def forward(self, features: Tensor) -> Tensor:
        squeezed = torch.relu(self.squeeze(features))
        return torch.relu(self.norm(torch.cat([self.expand1x1(squeezed), self.expand3x3(squeezed)], 1)))


def _create_squeezenet() -> nn.Module:
    """Return SqueezeNet 1.1 (Iandola 2016), which timm lacks, with torchvision's layer names."""
    layers: list[nn.Module] = [nn.Conv2d(3, 64, 3, 2), nn.ReLU()]
    input_channels = 64
    for stage in ((128, 128), (256, 256), (384, 384, 512, 512)):
        layers.append(nn.MaxPool2d(3, 2, ceil_mode=True))
        for output_channels in stage:
            layers.append(_FireModule(input_channels, output_channels))
            input_channels = output_channels
    model = nn.Sequential()
    model.add_module("features", nn.Sequential(*layers))
    return model


BACKBONES = {
    "resnet18-3": Backbone(_create_resnet, 256, (3, 32, 64), (2, 4), 0.1, "timm/resnet18.tv_in1k"),
    "densenet161": Backbone(_create_densenet, 2208, (3, 228, 228), (1, 1), 0.5, "timm/densenet161.tv_in1k"),
    "squeezenet": Backbone(_create_squeezenet, 512, (3, 40, 72), (2, 4)),
}


def load_backbone_weights(model: nn.Module, source: str) -> None:
    """Load a safetensors file, or a model from Hugging Face. Raises `InputError` if it does not fit."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        weights = load_state_dict(source) if Path(source).is_file() else load_state_dict_from_hf(source)
        missing_keys = model.load_state_dict(weights, strict=False).missing_keys
    except Exception as error:  # The hub, the file format and torch have unrelated exception types.
        raise InputError(
            f"cannot start from {source} ({error}); give --start FILE, or --start none"
        ) from None
    if convolutions := [key for key in missing_keys if model.state_dict()[key].ndim == 4]:
        raise InputError(f"{source} is not this backbone: it lacks {convolutions[0]}")
