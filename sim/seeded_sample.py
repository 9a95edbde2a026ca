"""Reproducible samples, for benchmarks and tests."""

import numpy as np

from sim.anatomy import create_finger
from sim.pose import sample_pose
from sim.render import RenderedSample, render_finger
from sim.scanner import load_scanner


def render_seeded_sample(
    seed: int, person: int, sample: int = 0, scanner_name: str = "utfv", finger_name: str = "right-index"
) -> RenderedSample:
    """Render presentation number `sample` of one finger. Even samples are visit 1, and odd ones visit 2."""
    rng, scanner = np.random.default_rng([person, sample]), load_scanner(scanner_name)
    finger = create_finger(seed, person, finger_name)
    return render_finger(scanner, finger, sample_pose(rng, scanner.guide, 1 + sample % 2), rng)
