"""The sampler, the losses and the warm start of the papers' networks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from crossvein import InputError
from crossvein.matchers.embedding import InputFormat
from crossvein.onnx_model import BUNDLED_MODEL_DIRECTORY, OnnxModel
from crossvein.preprocessing.settings import Preprocessing
from harness.training import autoencoder, embedders, regions
from harness.training.backbones import BACKBONES
from harness.training.loop import train_model
from harness.training.sampler import CropSampler
from harness.training.warm_start import load_onnx_weights

BUNDLED_MODELS = {"resnet18-3": "cnn-resnet18-3.onnx", "squeezenet": "triplet.onnx"}


@pytest.fixture(scope="module")
def sampler():
    input_format = InputFormat(Preprocessing(contrast="local"), scale=32 / 56)
    return CropSampler([regions.encode_views(input_format, views) for views in regions.render_group(0)])


def create_setup(name, sampler):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if name == "pcae":
        return autoencoder.create_pcae_setup(sampler)
    create = embedders.create_triplet_setup if name == "squeezenet" else embedders.create_arcface_setup
    return create(sampler, BACKBONES[name], BACKBONES[name].create_model())


def test_mated_crops_show_the_same_area(sampler):
    crops = torch.cat(
        [sampler.sample_mated_crops(np.random.default_rng(i), 6, 2, (32, 64)) for i in range(20)]
    )
    vectors = functional.normalize(functional.avg_pool2d(crops, 4).flatten(1)).unflatten(0, (-1, 2))
    cosines = vectors[:, 0] @ vectors[:, 1].T
    assert cosines.diagonal().mean() > 0.1 > abs(cosines.mean()) * 3


@pytest.mark.parametrize("compute_loss", [embedders.compute_arcface_loss, embedders.compute_triplet_loss])
def test_a_loss_is_zero_only_for_separated_fingers(compute_loss):
    separated = torch.eye(4)[:, None].repeat(1, 2, 1)
    confused = torch.stack([torch.eye(4), torch.eye(4).roll(1, 0)], dim=1)
    assert compute_loss(separated) < 0.01 < 0.5 < compute_loss(confused)


@pytest.mark.parametrize("name", ["resnet18-3", "squeezenet", "pcae"])
def test_training_fits_a_repeated_batch(name, sampler, tmp_path):
    setup, losses = create_setup(name, sampler), []

    def compute_repeated_loss(_):
        losses.append(setup.compute_loss(np.random.default_rng(0)))
        return losses[-1]

    train_model(replace(setup, compute_loss=compute_repeated_loss), 15, tmp_path / "model.pt")
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_a_warm_start_reproduces_the_bundled_model(name, sampler):
    setup, path = create_setup(name, sampler), BUNDLED_MODEL_DIRECTORY / BUNDLED_MODELS[name]
    load_onnx_weights(setup, path)
    expected = torch.from_numpy(OnnxModel(path)(setup.example_input.numpy())[0])
    assert functional.cosine_similarity(setup.model.cpu().eval()(setup.example_input), expected).min() > 0.999


def test_a_warm_start_from_another_network_is_rejected(sampler):
    with pytest.raises(InputError, match="not an export of this network"):
        load_onnx_weights(create_setup("squeezenet", sampler), BUNDLED_MODEL_DIRECTORY / "outline.onnx")


def test_the_exported_form_of_the_encoder_equals_the_trained_form(sampler):
    layer, features = create_setup("pcae", sampler).model[4][0], torch.randn(3, 128, 4, 4)
    torch.testing.assert_close(layer.eval()(features), layer.train()(features))
