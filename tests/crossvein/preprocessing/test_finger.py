from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

from crossvein import Profile, Reason, UnusableImage, read_image
from crossvein.preprocessing.finger import find_finger, find_fingers, prepare_frame
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import NAMED_SCANNERS, load_scanner
from tests.support.samples import render_sample, render_with_truth


def get_rejection_reason(image):
    with pytest.raises(UnusableImage) as raised:
        find_finger(image)
    return raised.value.reason


@pytest.mark.parametrize("scanner", NAMED_SCANNERS)
def test_outline_has_the_true_aspect_ratio(scanner):
    truth = render_with_truth(3, 0, scanner)
    outline = find_finger(truth.image).outline
    expected = truth.mask.sum() / np.ptp(truth.outline, axis=0).max() ** 2
    length = np.hypot(*(outline.centre[-1] - outline.centre[0]))
    assert 2 * outline.radius.mean() / length == pytest.approx(expected, rel=0.12)


def test_blank_noisy_and_empty_frames_are_rejected():
    rng = np.random.default_rng(0)
    shapes = [(1, 1), (3, 900), (48, 48), (240, 320), (640, 300)]
    frames = [np.full(shape, level, np.uint8) for shape in shapes for level in (0, 90, 255)]
    for shape in shapes[2:] * 10:
        noise = cv2.GaussianBlur(rng.random(shape, np.float32), (0, 0), rng.uniform(0.3, 14))
        frames.append(cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))
    for scanner in map(load_scanner, NAMED_SCANNERS):
        frames += [render_finger(scanner, None, Pose(), rng, exposure_ms=ms).image for ms in (5, 20, 80)]
    # "Hold it still" would be misleading advice without a finger.
    reasons = [get_rejection_reason(frame) for frame in frames]
    assert reasons.count(Reason.MOVED) <= 0.05 * len(frames)
    assert Reason.NO_FINGER in reasons


def test_photographs_are_rejected():
    directory = Path(skimage.data.__file__).parent
    photographs = [read_image(path) for path in [*directory.glob("*.png"), *directory.glob("*.jpg")]]
    reasons = [get_rejection_reason(np.rot90(image, turns)) for image in photographs for turns in range(4)]
    assert reasons.count(Reason.NO_FINGER) > 0.7 * len(reasons) > 40


@pytest.mark.parametrize("noise", [0, 1, 4])
def test_finger_shape_without_veins_is_rejected(noise):
    mask = render_with_truth(1).mask
    shading = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 12) * 60 + 70
    image = np.where(mask, shading, 15) + np.random.default_rng(0).normal(0, noise, mask.shape)
    reason = get_rejection_reason(np.clip(image, 0, 255).astype(np.uint8))
    assert reason in (Reason.TOO_LITTLE_DETAIL, Reason.NO_FINGER)


@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda image: image // 50, Reason.TOO_DARK),
        (lambda image: cv2.convertScaleAbs(image, alpha=3), Reason.OVER_EXPOSED),
        (lambda image: cv2.blur(image, (1, 24)), Reason.MOVED),
    ],
)
def test_degraded_frame_gets_its_reason(degrade, reason):
    assert get_rejection_reason(degrade(render_sample(1))) == reason


@pytest.mark.parametrize("position", [1, 3])
def test_single_finger_has_no_neighbour(position):
    for person in range(1, 13):
        with pytest.raises(UnusableImage):
            find_finger(render_sample(person, scanner="zkteco"), position=position)


def test_origin_locates_each_of_three_fingers_in_the_frame():
    frame = prepare_frame(render_sample(1, scanner="pfv-l"))
    fingers = find_fingers(frame, Profile(fingers=3), [2, 1, 3])
    assert len(fingers) > 1
    for finger in fingers.values():
        (top, left), (row_count, column_count) = finger.origin, finger.picture.shape
        assert np.array_equal(frame[top : top + row_count, left : left + column_count], finger.picture)
        assert finger.frame_shape == frame.shape
