import numpy as np
import pytest

from crossvein.image import normalize_intensity
from crossvein.preprocessing.segmentation import segment_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import NAMED_SCANNERS, load_scanner


@pytest.mark.parametrize("name", NAMED_SCANNERS)
def test_no_finger_is_present_in_an_empty_scanner_at_any_exposure(name):
    scanner, rng = load_scanner(name), np.random.default_rng(0)
    frames = [render_finger(scanner, None, Pose(), rng, exposure_ms=ms).image for ms in (2, 3, 10, 33)]
    assert not any(segment_finger(normalize_intensity(frame)).present for frame in frames)
