import cv2
import numpy as np
import pytest

from agent.setup.image_metrics import measure_banding, measure_sharpness
from tests.support.samples import render_sample


def add_noise(image, sigma, count):
    return image + np.random.default_rng(0).normal(0, sigma, (count, *image.shape))


def test_banding_is_distinguished_from_noise():
    noisy_images = add_noise(render_sample(1) / 255, 0.03, 6)
    rows = np.arange(noisy_images.shape[1])[:, None]
    banded_images = [
        image * (1 + 0.04 * np.sin(rows / 9 + phase)) for phase, image in enumerate(noisy_images)
    ]
    assert measure_banding(list(noisy_images)) < 0.004
    assert measure_banding(banded_images) > 0.015


def test_noise_does_not_count_as_sharpness():
    image = cv2.GaussianBlur(render_sample(1) / 255, (0, 0), 1)
    assert measure_sharpness(*add_noise(image, 0.03, 2)) == pytest.approx(
        measure_sharpness(image, image), rel=0.05
    )
