"""Training runs, from a job to an exported model."""

import numpy as np
import pytest
import torch

from crossvein import InputError
from crossvein.matchers.embedding import InputFormat
from crossvein.preprocessing.finger import find_finger
from crossvein.preprocessing.settings import Preprocessing
from harness.datasets.loader import load_dataset
from harness.training import regions
from harness.training.dispatch import train_on_dataset
from harness.training.job import TrainingJob
from tests.support.cli import run_harness
from tests.support.samples import render_sample


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Four fingers with two samples each."""
    directory = tmp_path_factory.mktemp("dataset")
    run_harness("simulate", directory, "--scanner", "plus-fr", "--people", 1, "--samples", 2, "--jobs", 1)
    dataset = load_dataset(directory)
    return dataset.select_samples(dataset.finger_ids < 4)


def extract_features(matcher):
    features = matcher.describe(find_finger(render_sample(1)))
    return features["maps"] if features.dtype.names else features


@pytest.mark.parametrize("name", ["cnn", "triplet@prommegger2022", "pcae@arican2024"])
def test_the_exported_model_has_the_trained_weights(dataset, tmp_path, name):
    untrained, trained = (
        train_on_dataset(TrainingJob(name, count, initial_weights="none"), dataset, tmp_path / str(count), 1)
        for count in (0, 2)
    )
    assert trained.spec.model_path.parent == tmp_path / "2"
    assert not trained.is_calibrated
    assert not np.allclose(extract_features(untrained), extract_features(trained), atol=0.01)


def test_the_pca_of_dfvr_is_fitted_to_the_dataset(dataset, tmp_path):
    matcher = train_on_dataset(TrainingJob("dfvr"), dataset, tmp_path, 1)
    features = matcher.describe(dataset.load_finger(dataset.samples[0]))["maps"][0]
    variances = features[..., 1:].reshape(-1, 16).astype(float).var(axis=0)
    assert variances[:4].min() > variances[-4:].max()


@pytest.mark.long
def test_densenet_trains_on_a_stretched_input(dataset, tmp_path):
    job = TrainingJob("cnn", 1, backbone="densenet161", initial_weights="none")
    assert extract_features(train_on_dataset(job, dataset, tmp_path, 1)).shape == (2, 1, 1024)


def test_an_output_directory_is_private_and_holds_one_run(dataset, tmp_path):
    train_on_dataset(TrainingJob("triplet", 1), dataset, tmp_path / "run", 1)
    assert (tmp_path / "run").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="other settings"):
        train_on_dataset(TrainingJob("triplet", 2), dataset, tmp_path / "run", 1)


def test_the_train_command_simulates_its_data(tmp_path):
    result = run_harness("train", "triplet", "--out", tmp_path, "--fingers", 12, "--steps", 1, "--jobs", 1)
    assert result.returncode == 0, result.stderr
    assert 'model = "model.onnx"' in (tmp_path / "matcher.toml").read_text()
    assert torch.load(tmp_path / "model.pt")["done"] == 1


def test_a_dataset_is_aligned_within_each_finger(dataset):
    input_format = InputFormat(Preprocessing(contrast="local"))
    for first, second in regions.load_fingers(input_format, dataset, 1):
        shifted = np.roll(second.pixels, np.rint(first.anchor - second.anchor).astype(int), (0, 1))
        assert np.corrcoef(first.pixels.ravel(), shifted.ravel())[0, 1] > 0.3
