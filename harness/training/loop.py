"""The resumable training loop and the verified ONNX export that all networks share."""

import logging
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from crossvein.onnx_model import OnnxModel
from sim.noise import Rng

log = logging.getLogger(__name__)

_WARMUP_FRACTION = 0.03
_MAX_GRADIENT_NORM = 5
# The running statistics of batch norms need this many steps to converge.
_MIN_BATCH_NORM_STEPS = 100
_BATCH_NORM_BATCH_COUNT = 3


@dataclass(frozen=True)
class TrainingSetup:
    model: nn.Module
    compute_loss: Callable[[Rng], Tensor] | None
    """Samples one batch and returns its loss. It moves the batch to `get_training_device()` itself."""
    example_input: Tensor
    learning_rate: float = 0
    dynamic_axes: tuple[int, ...] = (0,)
    """The input axes that may have any length in the exported model."""
    weight_decay: float = 0.02
    auxiliary_model: nn.Module = field(default_factory=nn.Identity)
    """Trained with `model`, but not exported."""
    half_precision: bool = False
    """Export the weights as float16, which halves the file size."""
    finalize_model: Callable[[], None] | None = None
    """Runs once after the last step, except in a trial run of fewer than 100 steps."""


def get_training_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def enable_autocast() -> torch.autocast:
    """Return a context that computes in bfloat16 if the device supports it natively; emulation is slow."""
    if torch.cuda.is_available():
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(False))
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


def train_model(
    setup: TrainingSetup, step_count: int, checkpoint_path: Path, checkpoint_interval_s: float = 20
) -> None:
    """Train with AdamW and a cosine schedule, resuming from `checkpoint_path` if it exists.

    The model is trained on `get_training_device()`, and stays there.
    """
    if setup.compute_loss is None:
        return
    device = get_training_device()
    torch.backends.cudnn.benchmark = True
    model = nn.ModuleList([setup.model, setup.auxiliary_model]).to(device).train()
    parameters = list(model.parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=setup.weight_decay, fused=True)
    first_step = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, device, weights_only=True)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimiser"])
        first_step = checkpoint["done"]
        log.info("resuming after step %d", first_step)
    losses, checkpoint_time = [], time.monotonic()
    for step in range(first_step, step_count):
        # The batch, dropout and learning rate depend only on `step`, so resuming changes no result.
        torch.manual_seed(step)
        warmup = min((step + 1) / (_WARMUP_FRACTION * step_count), 1)
        for group in optimizer.param_groups:
            group["lr"] = setup.learning_rate * warmup * (1 + math.cos(math.pi * step / step_count)) / 2
        loss = setup.compute_loss(np.random.default_rng(step))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        optimizer.step()
        losses.append(loss.detach())
        if time.monotonic() - checkpoint_time >= checkpoint_interval_s or step + 1 == step_count:
            partial_path = checkpoint_path.with_suffix(".partial")
            state = {"model": model.state_dict(), "optimiser": optimizer.state_dict(), "done": step + 1}
            torch.save(state, partial_path)
            partial_path.replace(checkpoint_path)
            log.info("step %d of %d: loss %.4f", step + 1, step_count, torch.stack(losses).mean())
            losses, checkpoint_time = [], time.monotonic()
    if step_count < _MIN_BATCH_NORM_STEPS:
        _estimate_batch_norm_statistics(model, setup.compute_loss)
    elif setup.finalize_model:
        setup.finalize_model()


@torch.no_grad()
def _estimate_batch_norm_statistics(model: nn.Module, compute_loss: Callable[[Rng], Tensor]) -> None:
    """Replace the running statistics with the plain average over a few batches."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.reset_running_stats()
            layer.momentum = None
    for seed in range(_BATCH_NORM_BATCH_COUNT):
        compute_loss(np.random.default_rng(seed))


def export_onnx(setup: TrainingSetup, path: Path) -> None:
    """Move `setup.model` to the CPU and export it. Raises `RuntimeError` if the outputs then differ."""
    model, example_input = setup.model.cpu().eval(), setup.example_input.cpu()
    partial_path = path.with_suffix(".partial.onnx")
    # The exporter warns that it is deprecated, but its successor stores local source paths in the file.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (example_input,),
            partial_path,
            input_names=["image"],
            dynamic_axes={"image": {axis: f"axis{axis}" for axis in setup.dynamic_axes}},
            dynamo=False,
            opset_version=17,
        )
    if setup.half_precision:
        _convert_weights_to_float16(partial_path)
    with torch.no_grad():
        outputs = model(example_input)
    expected_outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for actual, expected in zip(
        OnnxModel(partial_path)(example_input.numpy()), expected_outputs, strict=True
    ):
        error = np.linalg.norm(actual - expected.numpy()) / np.linalg.norm(expected.numpy())
        if not error < (2e-2 if setup.half_precision else 1e-3):
            raise RuntimeError(f"the ONNX model's output differs from torch's by {error:.2%}")
    partial_path.replace(path)


def _convert_weights_to_float16(path: Path) -> None:
    """The runtime folds the inserted casts when it loads the model, so it still computes in float32."""
    model = onnx.load(path)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) > 1:
            name, values = weight.name, onnx.numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(onnx.numpy_helper.from_array(values, f"{name}.half"))
            model.graph.node.insert(
                0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            )
    onnx.save(model, path)


def create_conv_block(
    input_channels: int, output_channels: int, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Return a padded 3 x 3 convolution, a batch norm and a ReLU."""
    convolution = nn.Conv2d(
        input_channels, output_channels, 3, stride, padding=dilation, dilation=dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))
