from dataclasses import replace

import cv2
import numpy as np
import pytest

from crossvein import Reason
from crossvein.image import normalize_intensity
from crossvein.preprocessing.finger import find_finger
from crossvein.preprocessing.outline import find_outline
from crossvein.preprocessing.quality import assess_quality, measure_quality
from crossvein.preprocessing.segmentation import segment_finger
from crossvein.preprocessing.unwrap import unwrap_surface
from tests.support.samples import render_sample, render_with_truth


def replace_with_noise(surface):
    noise = np.random.default_rng(0).uniform(0.3, 0.5, surface.brightness.shape).astype(np.float32)
    return replace(surface, brightness=cv2.GaussianBlur(noise, (0, 0), 1.5))


@pytest.mark.parametrize("person", range(1, 5))
def test_finger_in_an_open_housing_is_segmented_without_its_neighbour(person):
    sample = render_with_truth(person, 0, "open-wide")
    y, x = np.indices(sample.mask.shape, dtype=np.float32)
    mask = find_finger(sample.image).outline.contains_points(x, y, sample.mask.shape)
    assert (mask & sample.mask).sum() / (mask | sample.mask).sum() > 0.88


@pytest.mark.parametrize(
    ("presence_logit", "max_mask_logit", "expected"),
    [(2, 0.3, Reason.NO_FINGER), (8, 0.3, None), (2, 99, None)],
)
def test_short_finger_without_continuous_ridges_needs_a_confident_network(
    presence_logit, max_mask_logit, expected
):
    segmentation = segment_finger(normalize_intensity(render_sample(1)))
    outline = find_outline(segmentation)
    surface = replace_with_noise(unwrap_surface(segmentation.image, outline))
    surface.valid[:, 95:] = False
    mask = segmentation.mask.copy()
    mask[:, ::4] = np.minimum(mask[:, ::4], max_mask_logit)
    segmentation = replace(segmentation, mask=mask, presence_logit=presence_logit)
    assert assess_quality(segmentation, outline, surface) == expected


def test_quality_score_separates_veins_from_noise():
    surface = find_finger(render_sample(1)).surface
    assert measure_quality(surface) > 0.4
    assert measure_quality(replace_with_noise(surface)) < 0.1
