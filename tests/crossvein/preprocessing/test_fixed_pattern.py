from functools import cache

import numpy as np
import pytest

from crossvein.preprocessing.finger import find_finger, prepare_frame
from crossvein.preprocessing.fixed_pattern import estimate_fixed_pattern, measure_residual
from tests.support.patterns import apply_pattern
from tests.support.samples import render_sample, render_with_truth


def measure_image(image):
    finger = find_finger(image)
    return measure_residual(prepare_frame(image), finger.outline, finger.origin)


@cache
def learn_mottle():
    return estimate_fixed_pattern(
        [[measure_image(apply_pattern(render_sample(person)))] for person in range(1, 13)]
    )


def measure_error(frame, sample):
    """Return the RMS log difference from the clean image of `sample`, in the middle of the finger."""
    clean, core = prepare_frame(sample.image), prepare_frame(np.nan_to_num(1 - np.abs(sample.across))) > 0.4
    return np.log(frame[core] / clean[core]).std()


def test_pattern_is_removed_from_an_unseen_finger():
    sample = render_with_truth(13)
    frame = prepare_frame(apply_pattern(sample.image))
    assert learn_mottle().measure_presence(frame) == pytest.approx(1, abs=0.15)
    assert measure_error(learn_mottle().remove_from(frame), sample) < 0.4 * measure_error(frame, sample)


@pytest.mark.parametrize("scanner", ["utfv", "zkteco"])
def test_frame_without_the_pattern_is_unchanged(scanner):
    frame = prepare_frame(render_sample(13, 0, scanner))
    assert abs(learn_mottle().measure_presence(frame)) < 0.15
    assert learn_mottle().remove_from(frame) == pytest.approx(frame, rel=0.01)


def test_cleaned_half_of_the_window_is_unchanged():
    image = render_sample(13)
    frame = prepare_frame(np.hstack([apply_pattern(image)[:, :250], image[:, 250:]]))
    corrected = learn_mottle().remove_from(frame)
    assert corrected[:, 420:] == pytest.approx(frame[:, 420:], rel=0.01)
    assert corrected[:, :200] != pytest.approx(frame[:, :200], rel=0.05)


def test_veins_of_a_frequent_finger_are_not_learned():
    residuals = [measure_image(render_sample(person)) for person in range(1, 5)]
    pattern = estimate_fixed_pattern([residuals[:1] * 16, *([residual] for residual in residuals[1:])])
    assert pattern.contrast < learn_mottle().contrast / 8


def test_two_fingers_are_not_enough():
    assert estimate_fixed_pattern([[measure_image(render_sample(person))] * 9 for person in (1, 2)]) is None
