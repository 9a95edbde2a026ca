from dataclasses import replace

import cv2
import numpy as np
import pytest

from crossvein import InputError, Template, compare, extract
from tests.support.patterns import extract_sample
from tests.support.samples import render_sample, render_with_truth


def tilt_image(image, angle_deg):
    padded = np.pad(image, 120)
    rotation = cv2.getRotationMatrix2D((padded.shape[1] / 2, padded.shape[0] / 2), angle_deg, 1)
    return cv2.warpAffine(padded, rotation, padded.shape[::-1])


@pytest.mark.parametrize(
    "transform",
    [
        *(lambda image, turns=turns: np.rot90(image, turns) for turns in range(4)),
        lambda image: tilt_image(image, 25),
        lambda image: cv2.resize(image, None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA),
        lambda image: np.where(render_with_truth(1, 1).mask, image, 255).astype(np.uint8),
        lambda image: np.pad(image, ((500, 200), (100, 700))),
    ],
)
def test_finger_matches_only_itself_in_any_framing(transform):
    probe = extract(transform(render_sample(1, 1)))
    assert compare(extract_sample(1), probe)
    assert not compare(extract_sample(2), probe)
    assert not compare(extract_sample(1, finger="right-middle"), probe)


def test_serialized_template_compares_equally():
    template = extract_sample(1)
    assert compare(Template.from_bytes(template.to_bytes()), template) == compare(template, template)


def test_template_of_another_version_is_refused():
    with pytest.raises(InputError, match="another version"):
        compare(replace(extract_sample(1), version="0"), extract_sample(1))


def test_truncated_template_is_refused():
    with pytest.raises(InputError, match="not a template"):
        Template.from_bytes(extract_sample(1).to_bytes()[:200])
