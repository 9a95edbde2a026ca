from functools import cache

import numpy as np
import pytest
import torch

from crossvein.matchers.elastic.features import PLANE_COUNT
from crossvein.onnx_model import BUNDLED_MODEL_DIRECTORY, OnnxModel
from harness.training import descriptor
from harness.training.descriptor_data import render_views
from harness.training.loop import export_onnx, train_model
from harness.training.warm_start import load_onnx_weights

render_cached_views = cache(render_views)


@pytest.fixture
def setup(monkeypatch):
    monkeypatch.setattr(descriptor, "render_views", render_cached_views)
    torch.manual_seed(0)
    return descriptor.create_setup(finger_count=12, worker_count=1)


@torch.no_grad()
def measure_loss(setup):
    torch.manual_seed(0)
    return np.mean([setup.compute_loss(np.random.default_rng(seed)).item() for seed in range(100, 103)])


def test_training_reduces_the_loss_and_exports_any_length(setup, tmp_path):
    initial_loss = measure_loss(setup)
    train_model(setup, 12, tmp_path / "checkpoint.pt")
    assert measure_loss(setup) < 0.92 * initial_loss
    export_onnx(setup, tmp_path / "model.onnx")
    outputs = OnnxModel(tmp_path / "model.onnx")(np.zeros((1, PLANE_COUNT, 80, 200), np.float32))
    assert [output.shape[1:] for output in outputs] == [(8, 40, 100), (8, 20, 50), (1, 20, 50)]


def test_bundled_model_is_a_trained_export_of_this_network(setup):
    initial_loss = measure_loss(setup)
    load_onnx_weights(setup, BUNDLED_MODEL_DIRECTORY / "descriptor.onnx")
    assert measure_loss(setup) < 0.6 * initial_loss
