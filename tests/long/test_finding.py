"""Finger detection rates, with and without a finger. Run with -s to print the figures."""

import contextlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

from crossvein import UnusableImage, read_image
from crossvein.preprocessing.finger import find_finger
from sim.anatomy import FINGERS, create_finger
from sim.distractors import render_distractor
from sim.pose import Pose, sample_pose
from sim.random_scanner import sample_scanner
from sim.render import render_finger
from sim.scanner import Sensor, load_scanner
from tests.long.real_images import load_real_set

pytestmark = pytest.mark.long


def is_usable(image):
    try:
        find_finger(image)
    except UnusableImage:
        return False
    return True


def pad_with_clutter(image):
    rows, columns = image.shape
    clutter = render_distractor(np.random.default_rng(int(image.sum())), (200, 200))
    frame = cv2.resize(clutter, (columns * 3 // 2, rows * 3 // 2))
    frame[rows // 6 :, columns // 4 :][:rows, :columns] = image
    return frame


def whiten_background(image):
    finger = find_finger(image)
    assert finger.picture.shape == image.shape
    return np.where(cv2.resize(finger.outline.mask, image.shape[::-1]) > 0, image, 255).astype(np.uint8)


def sample_low_noise_open_scanner(rng):
    """The finger is dark, but noise does not hide its veins, as it does with some random sensors."""
    sensor = Sensor(auto_exposure=rng.uniform(0.15, 0.35), black=0.04)
    return sample_scanner(rng, 120, open_housing=True).model_copy(update={"sensor": sensor})


def measure_radius_px(image):
    return np.median(find_finger(image).outline.radius) * max(max(image.shape) / 640, 1)


@pytest.mark.parametrize("transform", [np.fliplr, np.rot90, pad_with_clutter, whiten_background])
def test_outline_is_invariant_to_framing(transform):
    images = [image for name in ("nupt", "scut", "mmcbnu") for image in load_real_set(name)[1]]
    equal_count = 0
    for image in images:
        with contextlib.suppress(UnusableImage):
            equal_count += measure_radius_px(transform(image)) == pytest.approx(
                measure_radius_px(image), rel=0.06
            )
    print(f"{transform.__name__}: the same width, within 6 %, for {equal_count} of {len(images)}")
    assert equal_count >= 0.97 * len(images)


@pytest.mark.parametrize(
    ("name", "create_scanner", "max_unusable_count"),
    [
        ("open-wide", lambda _: load_scanner("open-wide"), 5),
        (
            "random open housings",
            lambda rng: sample_scanner(rng, rng.uniform(100, 150), open_housing=True),
            80,
        ),
        ("random open housings with a low-noise sensor", sample_low_noise_open_scanner, 12),
    ],
)
def test_fingers_in_open_housings_are_usable(name, create_scanner, max_unusable_count):
    unusable_count = 0
    for index in range(1000):
        rng = np.random.default_rng([8, index])
        scanner, finger = create_scanner(rng), create_finger(8, index // 20, FINGERS[1])
        unusable_count += not is_usable(
            render_finger(scanner, finger, sample_pose(rng, scanner.guide), rng).image
        )
    print(f"{name}: {unusable_count} of 1,000 images are unusable")
    assert unusable_count <= max_unusable_count


def test_empty_scanners_are_rejected_at_any_exposure():
    rng, accepted_count = np.random.default_rng(1), 0
    for _ in range(1000):
        scanner = sample_scanner(rng)
        exposure_ms = scanner.sensor.exposure_ms * np.exp(rng.normal(0, 0.8))
        accepted_count += is_usable(render_finger(scanner, None, Pose(), rng, exposure_ms=exposure_ms).image)
    print(f"{accepted_count} of 1,000 empty scanners give a template")
    assert accepted_count <= 5


def test_random_crops_of_photographs_are_rejected():
    directory, rng, accepted = Path(skimage.data.__file__).parent, np.random.default_rng(1), []
    for image in map(read_image, sorted([*directory.glob("*.png"), *directory.glob("*.jpg")])):
        for rows, columns in (rng.uniform(0.3, 1, (60, 2)) * image.shape).astype(int):
            top, left = rng.integers(np.subtract(image.shape, (rows, columns)) + 1)
            accepted.append(is_usable(image[top:, left:][:rows, :columns]))
    print(f"{sum(accepted)} of {len(accepted)} crops of photographs give a template")
    assert np.mean(accepted) <= 0.003
