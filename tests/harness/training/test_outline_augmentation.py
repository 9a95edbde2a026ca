import numpy as np
import torch

from crossvein.preprocessing.segmentation import SIDE, build_network_input
from harness.training.outline_augmentation import augment_scenes, compute_network_input


def test_training_input_equals_the_inference_input():
    image = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    batched = compute_network_input(torch.from_numpy(image)[None, None])[0]
    np.testing.assert_allclose(batched.numpy(), build_network_input(image), atol=1e-4)


def test_image_and_mask_get_the_same_geometric_transform():
    scenes = torch.zeros((32, 2, 160, 160), dtype=torch.uint8)
    scenes[:, :, 30:100, 50:] = 255
    torch.manual_seed(0)
    images, masks = augment_scenes(scenes)
    log_brightness = images[:, :1, ::2, ::2]
    is_bright = log_brightness > log_brightness.amax((2, 3), keepdim=True) - 0.3
    assert (is_bright == (masks > 0.5)).float().mean() > 0.97
    assert masks.std(0).mean() > 0.2
