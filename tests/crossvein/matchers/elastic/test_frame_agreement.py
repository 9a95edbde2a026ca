from itertools import combinations

import cv2
import numpy as np
import pytest

from crossvein import compare, extract
from sim.scanner import FixedPattern
from tests.support.patterns import (
    apply_gain,
    apply_pattern,
    extract_sample,
    sample_vein_like_gain,
    try_extract,
)
from tests.support.samples import render_sample

PATTERNS = {
    "fine mottle": FixedPattern(mottle=0.1, mottle_grain_mm=1),
    "coarse mottle": FixedPattern(mottle=0.06, mottle_grain_mm=3),
    "smears": FixedPattern(smears=20, dirt_density=0.12),
    "droplets": FixedPattern(droplets=60, dirt_density=0.15),
    "banding": FixedPattern(banding=0.02, banding_axis="columns", banding_period_mm=3),
    "diffuser": FixedPattern(diffuser=0.1, pixel_noise=0.05),
}


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("scanner", ["utfv", "plus-fr"])
def test_shared_pattern_makes_no_false_match(scanner, name):
    images = (apply_pattern(render_sample(person, 0, scanner), PATTERNS[name]) for person in range(1, 9))
    templates = list(filter(None, map(try_extract, images)))
    assert len(templates) >= 3
    assert not any(compare(*pair) for pair in combinations(templates, 2))


@pytest.mark.parametrize("scanner", ["utfv", "plus-fr"])
def test_shared_vein_like_lines_make_no_false_match(scanner):
    images = [render_sample(person, 0, scanner) for person in range(1, 9)]
    gain = sample_vein_like_gain(np.random.default_rng(0), images[0].shape, 25, 8, 0.15)
    templates = [extract(apply_gain(image, gain)) for image in images]
    assert not any(compare(*pair) for pair in combinations(templates, 2))


def test_shared_pattern_is_recognized_in_a_resized_image():
    images = [apply_pattern(render_sample(person), PATTERNS["fine mottle"]) for person in range(1, 5)]
    probes = [
        extract(cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)) for image in images[1:]
    ]
    assert not any(compare(extract(images[0]), probe) for probe in probes)


@pytest.mark.parametrize("scanner", ["utfv", "plus-led", "zkteco", "idiap"])
def test_finger_in_exactly_the_same_pose_matches_in_a_large_gallery(scanner):
    image = render_sample(1, 0, scanner)
    noisy = np.clip(image + np.random.default_rng(0).normal(0, 2, image.shape), 0, 255).astype(np.uint8)
    assert compare(extract_sample(1, 0, scanner), extract(noisy)).score > 9


def test_noisy_scanner_makes_no_false_match():
    templates = list(filter(None, (try_extract(render_sample(person, 0, "ntnu")) for person in range(1, 41))))
    assert len(templates) > 30
    assert not any(compare(*pair) for pair in combinations(templates, 2))
