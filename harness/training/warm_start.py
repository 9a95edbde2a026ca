"""Initialisation of a network from its ONNX export."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from crossvein import InputError
from crossvein.onnx_model import OnnxModel
from harness.training.loop import TrainingSetup, get_training_device


@torch.no_grad()
def load_onnx_weights(setup: TrainingSetup, path: Path) -> None:
    """Load the export at `path` into `setup.model`. Raises `InputError` if the layers differ.

    The export folds each 2-D batch norm into its convolution. The statistics of one training batch
    separate them again, so that the model computes the exported function in training mode.
    """
    OnnxModel(path)
    stored_layers = _read_layer_weights(path)
    folded_biases: list[Tensor] = []
    mismatch = InputError(f"{path} is not an export of this network")

    def restore_layer(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        if isinstance(layer, nn.BatchNorm2d) and folded_biases:
            variance, mean = torch.var_mean(inputs[0].float(), (0, 2, 3))
            layer.weight.copy_((variance + layer.eps).sqrt())
            layer.bias.copy_(mean + folded_biases.pop().to(mean.device))
            layer.get_buffer("running_mean").copy_(mean)
            layer.get_buffer("running_var").copy_(variance)
        elif isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d):
            # ONNX and the state dictionary share this order: weight, bias, running mean, running variance.
            targets = [tensor for tensor in layer.state_dict().values() if tensor.is_floating_point()]
            stored = stored_layers.pop(0) if stored_layers else []
            if layer.bias is None and len(stored) == 2:
                folded_biases.append(stored.pop())
            if [tensor.shape for tensor in stored] != [tensor.shape for tensor in targets]:
                raise mismatch
            for target, tensor in zip(targets, stored, strict=True):
                target.copy_(tensor)

    model = nn.ModuleList([setup.model, setup.auxiliary_model]).to(get_training_device()).train()
    hooks = [layer.register_forward_pre_hook(restore_layer) for layer in model[0].modules()]
    batch_norms = [
        layer for layer in model[0].modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
    ]
    momenta = [layer.momentum for layer in batch_norms]
    # This batch must not move the restored running statistics.
    for layer in batch_norms:
        layer.momentum = 0
    assert setup.compute_loss
    try:
        setup.compute_loss(np.random.default_rng(0))
    finally:
        for hook in hooks:
            hook.remove()
        for layer, momentum in zip(batch_norms, momenta, strict=True):
            layer.momentum = momentum
    if stored_layers:
        raise mismatch


def _read_layer_weights(path: Path) -> list[list[Tensor]]:
    """Return the weights of each convolution, linear layer and batch norm, in execution order."""
    graph = onnx.load(path).graph
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type in ("Cast", "Identity") and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    return [
        [weights[name] for name in node.input[1:] if name in weights]
        for node in graph.node
        if node.op_type in ("Conv", "Gemm", "BatchNormalization")
    ]
