import numpy as np
import pytest
import torch
from torch import nn

from harness.training.loop import TrainingSetup, get_training_device, train_model


def train_to_zero(checkpoint_path, max_batch_count=99):
    """Train a linear layer to output zero; raise StopIteration after `max_batch_count` batches."""
    torch.manual_seed(0)
    model, batches = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.3)), iter(range(max_batch_count))

    def compute_loss(rng):
        next(batches)
        batch = torch.tensor(rng.normal(size=(8, 4)).astype(np.float32), device=get_training_device())
        return model(batch).square().mean()

    setup = TrainingSetup(model, compute_loss, torch.ones(1, 4), learning_rate=0.1)
    train_model(setup, 40, checkpoint_path, checkpoint_interval_s=0)
    return model[0].weight


def test_training_minimises_the_loss(tmp_path):
    assert train_to_zero(tmp_path / "model.pt").abs().max() < 0.05


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    with pytest.raises(StopIteration):
        train_to_zero(tmp_path / "resumed.pt", 25)
    assert torch.equal(train_to_zero(tmp_path / "resumed.pt", 20), train_to_zero(tmp_path / "whole.pt"))
