"""Simulated samples at a chosen roll, or behind a fixed pattern."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from crossvein import UnusableImage, extract
from sim.anatomy import create_finger
from sim.fixed_pattern import compute_pattern_gain
from sim.pose import sample_pose
from sim.render import render_finger
from sim.scanner import FixedPattern, load_scanner
from tests.support.samples import render_sample

MOTTLE = FixedPattern(mottle=0.06, mottle_grain_mm=1)
PIXEL_SIZE_MM = 0.1


def apply_pattern(image, pattern=MOTTLE):
    return apply_gain(image, compute_pattern_gain(pattern, image.shape, PIXEL_SIZE_MM))


def sample_vein_like_gain(rng, shape, line_count, width_px, depth):
    """Return the gain of dark curves along the frame's longer side, which the network takes for veins."""
    lines, t = np.zeros(shape, np.float32), np.linspace(0, 1, 40)
    for _ in range(line_count):
        along = max(shape) * (rng.uniform(-0.3, 0.8) + t * rng.uniform(0.2, 0.8))
        wave = 0.03 * np.sin(t * rng.uniform(3, 12) + rng.uniform(0, 6))
        across = min(shape) * (rng.uniform(0.1, 0.9) + t * rng.normal(0, 0.15) + wave)
        points = np.column_stack((along, across) if shape[1] > shape[0] else (across, along))
        cv2.polylines(lines, [points.astype(np.int32)], False, rng.uniform(0.4, 1), width_px)
    return 1 - depth * cv2.GaussianBlur(lines, (0, 0), width_px / 2)


def apply_gain(image, gain):
    return np.clip(np.rint(image * gain), 0, 255).astype(np.uint8)


def try_extract(image):
    """Return the template of `image`, or None if it is unusable."""
    try:
        return extract(image)
    except UnusableImage:
        return None


@cache
def extract_sample(*args, **kwargs):
    return extract(render_sample(*args, **kwargs))


def render_rolled(person, scanner, roll_deg, visit=1):
    """`scanner` is a name or a `Scanner`."""
    rng = np.random.default_rng([person, visit])
    scanner = load_scanner(scanner) if isinstance(scanner, str) else scanner
    pose = replace(sample_pose(rng, scanner.guide, visit), roll_deg=roll_deg)
    return render_finger(scanner, create_finger(11, person, "right-index"), pose, rng).image


def create_near_scanner():
    """Return `utfv` with a camera 30 mm from the finger."""
    scanner = load_scanner("utfv")
    optics = scanner.optics.model_copy(update={"distance_mm": 30, "pixels": (376, 240), "field_mm": 60})
    return scanner.model_copy(update={"optics": optics})
