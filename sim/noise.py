"""Random fields, random scalars and shaping functions."""

import cv2
import numpy as np

from crossvein.arrays import Array

Rng = np.random.Generator


def sample_smooth_noise(rng: Rng, shape: tuple[int, ...], grain: tuple[float, float]) -> Array:
    """Return value noise of about unit variance. `grain` is the knot spacing in pixels: (rows, columns)."""
    knot_counts = [int(length / spacing) + 3 for length, spacing in zip(shape, grain, strict=True)]
    knots = rng.standard_normal(knot_counts, dtype=np.float32)
    top, left = (int(rng.uniform(0, spacing)) for spacing in grain)
    # One axis at a time: cropping in between saves most of the work when `grain` is large.
    knot_rows = cv2.resize(knots, None, fx=grain[1], fy=1, interpolation=cv2.INTER_CUBIC)[
        :, left : left + shape[1]
    ]
    return cv2.resize(knot_rows, None, fx=1, fy=grain[0], interpolation=cv2.INTER_CUBIC)[top : top + shape[0]]


def sample_smooth_curve(rng: Rng, x: Array, wavelength: float) -> Array:
    """Evaluate at `x` a random sum of sinusoids near `wavelength`, of about unit variance."""
    frequencies = 2 * np.pi / wavelength * rng.uniform(0.4, 1.6, (4, 1))
    return np.asarray(np.sin(frequencies * x + rng.uniform(0, 2 * np.pi, (4, 1))).sum(axis=0) * 0.7)


def sample_log_uniform(rng: Rng, low: float, high: float) -> float:
    """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def evaluate_gaussian(x: Array, centre: float | Array, sigma: float | Array) -> Array:
    """Evaluate at `x` a Gaussian whose peak is 1."""
    # Clamping the exponent avoids denormal numbers, which are slow.
    return np.asarray(np.exp(-np.minimum(0.5 * np.square((x - centre) / sigma), 20)))


def apply_smoothstep(x: Array) -> Array:
    """Return 0 for `x` <= 0, 1 for `x` >= 1, and a cubic Hermite interpolation in between."""
    x = np.clip(x, 0, 1)
    return np.asarray(x * x * (3 - 2 * x))
