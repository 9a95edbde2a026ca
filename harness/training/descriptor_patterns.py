"""Random fixed patterns for training the descriptor.

They are independent of `sim.fixed_pattern`, so that the simulator's patterns remain a held-out test.
"""

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.matchers.elastic.surface import LATERAL_OFFSET, MAGNIFICATION, STEP_RAD
from harness.training.descriptor_data import COLUMN_COUNT
from sim.noise import Rng, sample_log_uniform

_FRAME_SHAPE = (96, 144)
_PIXELS_PER_SAMPLE = 1.2


def sample_unwrapped_patterns(rng: Rng, pattern_count: int) -> Array:
    """Return log gains of about unit RMS, distorted as unwrapping distorts a pattern in the frame."""
    x = _FRAME_SHAPE[1] / 2 + _PIXELS_PER_SAMPLE * MAGNIFICATION * (
        np.arange(COLUMN_COUNT) - COLUMN_COUNT / 2
    )
    y = _FRAME_SHAPE[0] / 2 + _PIXELS_PER_SAMPLE * LATERAL_OFFSET / STEP_RAD + np.zeros_like(x)
    grid = np.dstack([x, y]).astype(np.float32)
    frames = (cv2.GaussianBlur(_sample_pattern(rng), (0, 0), 0.5) for _ in range(pattern_count))
    return np.array([cv2.remap(frame, grid, None, cv2.INTER_LINEAR) for frame in frames], np.float16)


def _sample_pattern(rng: Rng) -> Array:
    kind = rng.choice(["mottle", "streaks", "droplets", "banding"], p=[0.5, 0.17, 0.2, 0.13])
    angle, elongation = rng.uniform(0, np.pi), 1.0
    if kind == "streaks":
        elongation = sample_log_uniform(rng, 2, 10)
    elif kind == "banding":
        angle, elongation = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.04), 100
    field = _sample_filtered_noise(rng, angle, elongation)
    if kind == "droplets":
        depth = (field - rng.uniform(0.3, 1.6)) * rng.uniform(2, 6)
        field = rng.choice([-1, -1, 1]) * (np.tanh(depth) + rng.uniform(0, 3) * np.exp(-depth * depth))
        field = (field - field.mean()) / (field.std() + 1e-9)
    if rng.random() < 0.3:
        envelope = cv2.resize(rng.standard_normal((3, 5)), _FRAME_SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
        field *= np.clip(0.5 + envelope, 0, 1.3)
    return field.astype(np.float32)


def _sample_filtered_noise(rng: Rng, angle: float, elongation: float) -> Array:
    """Return unit-RMS noise with a Gaussian or power-law spectrum, elongated perpendicular to `angle`."""
    frequency = np.fft.rfftfreq(_FRAME_SHAPE[1]) + 1j * np.fft.fftfreq(_FRAME_SHAPE[0])[:, None]
    frequency *= 2 * np.pi * _PIXELS_PER_SAMPLE * sample_log_uniform(rng, 0.4, 7) * np.exp(-1j * angle)
    squared = frequency.real**2 + (elongation * frequency.imag) ** 2
    gain = np.exp(-squared / 2) if rng.random() < 0.7 else (1 + squared) ** -rng.uniform(1, 2)
    gain[0, 0] = 0
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(_FRAME_SHAPE)) * gain, _FRAME_SHAPE)
    return np.asarray(field / (field.std() + 1e-30))
