"""The pose of a finger in a scanner, and the seeds of its variation between presentations."""

from dataclasses import dataclass

import numpy as np

from sim.anatomy import FINGERS, FingerModel
from sim.noise import Rng
from sim.scanner import Guide

MAX_ROLL_DEG = 60


@dataclass(frozen=True)
class Pose:
    along_mm: float = 0
    across_mm: float = 0
    height_mm: float = 0
    tilt_deg: float = 0
    pitch_deg: float = 0
    roll_deg: float = 0
    bend_deg: float = 0
    pressure: float = 0
    visit: int = 1
    """The capture session, which seeds the veins' contrast and width."""
    variation: int = 0
    """Seeds the skin deformation and the light coupling of one presentation."""


def sample_pose(rng: Rng, guide: Guide, visit: int = 1) -> Pose:
    """Return a random pose with the standard deviations of `guide`, for the capture session `visit`."""

    def sample_deviation(sigma: float, max_value: float = np.inf) -> float:
        # Student's t: large positioning errors are more frequent than a normal distribution predicts.
        limit = min(3 * sigma, max_value)
        return float(np.clip(0.85 * sigma * rng.standard_t(7), -limit, limit))

    return Pose(
        along_mm=sample_deviation(guide.along_mm),
        across_mm=sample_deviation(guide.across_mm),
        height_mm=sample_deviation(guide.height_mm),
        tilt_deg=sample_deviation(guide.tilt_deg),
        pitch_deg=sample_deviation(guide.pitch_deg),
        roll_deg=sample_deviation(guide.roll_deg, MAX_ROLL_DEG),
        bend_deg=abs(sample_deviation(guide.bend_deg)),
        pressure=abs(sample_deviation(guide.pressure, 1)),
        visit=visit,
        variation=int(rng.integers(1 << 32)),
    )


def create_visit_rng(finger: FingerModel, visit: int) -> Rng:
    """Return a generator that depends only on `finger` and `visit`, and not on the scanner."""
    return np.random.default_rng([finger.seed, finger.person, 1 + FINGERS.index(finger.name), 1 + visit])
