"""Patterns that stay at the same pixels in every frame: dirt on the window, and sensor non-uniformity."""

from functools import lru_cache

import cv2
import numpy as np

from crossvein.arrays import Array
from sim.noise import Rng, evaluate_gaussian, sample_log_uniform, sample_smooth_curve, sample_smooth_noise
from sim.scanner import FixedPattern

_DIFFUSER_GRAIN_MM = 0.35
_MAX_LOG_GAIN = 1.5


@lru_cache(maxsize=4)
def compute_pattern_gain(pattern: FixedPattern, shape: tuple[int, int], pixel_size_mm: float) -> Array:
    """Return the factor by which `pattern` multiplies each pixel of a frame of `shape` (rows, columns).

    The result is cached and read-only. It also applies to a real image: for `pixel_size_mm`, divide
    17.5 mm by the finger's width in pixels.
    """
    rows, columns = shape
    # Separate streams, so that one component does not depend on whether another is enabled.
    mottle_rng, diffuser_rng, smear_rng, droplet_rng, pixel_rng, band_rng = np.random.default_rng(
        pattern.seed
    ).spawn(6)
    log_gain = np.zeros(shape, np.float32)
    if pattern.mottle:
        log_gain += pattern.mottle * _sample_field(mottle_rng, shape, pattern.mottle_grain_mm / pixel_size_mm)
    if pattern.diffuser:
        log_gain += pattern.diffuser * _sample_field(diffuser_rng, shape, _DIFFUSER_GRAIN_MM / pixel_size_mm)
    if pattern.smears or pattern.droplets:
        y, x = np.indices(shape, dtype=np.float32) * pixel_size_mm
        for _ in range(pattern.smears):
            log_gain -= pattern.dirt_density * _sample_smear(smear_rng, x, y)
        for _ in range(pattern.droplets):
            log_gain -= pattern.dirt_density * _sample_droplet(droplet_rng, x, y)
    if pattern.pixel_noise:
        pixels, column_offsets = pixel_rng.standard_normal(shape), pixel_rng.standard_normal(columns)
        log_gain += pattern.pixel_noise * (0.8 * pixels + 0.6 * column_offsets)
    if pattern.banding:
        is_horizontal = pattern.banding_axis == "rows"
        line_index = np.arange(rows if is_horizontal else columns)
        bands = sample_smooth_curve(band_rng, line_index, pattern.banding_period_mm / pixel_size_mm)
        log_gain += pattern.banding * (bands[:, None] if is_horizontal else bands)
    gain = np.exp(np.clip(log_gain, -_MAX_LOG_GAIN, _MAX_LOG_GAIN))
    gain.flags.writeable = False
    return gain


def sample_fixed_pattern(rng: Rng, strength: float | None = None) -> FixedPattern:
    """Sample one to three kinds of pattern. `strength` is their RMS contrast (default: 0.01 to 0.1)."""
    strength = sample_log_uniform(rng, 0.01, 0.1) if strength is None else strength
    kinds: list[dict[str, object]] = [
        {"mottle": strength, "mottle_grain_mm": sample_log_uniform(rng, 0.7, 6)},
        {"diffuser": strength},
        {"smears": int(rng.integers(2, 12))},
        {"droplets": int(rng.integers(5, 60))},
        {"pixel_noise": strength},
        {
            "banding": strength,
            "banding_period_mm": sample_log_uniform(rng, 1, 10),
            "banding_axis": str(rng.choice(["rows", "columns"])),
        },
    ]
    settings: dict[str, object] = {"seed": int(rng.integers(1 << 32)), "dirt_density": min(3 * strength, 1)}
    for index in rng.choice(len(kinds), rng.integers(1, 4), replace=False, p=[0.3, 0.1, 0.2, 0.2, 0.1, 0.1]):
        settings |= kinds[index]
    return FixedPattern.model_validate(settings)


def _sample_field(rng: Rng, shape: tuple[int, int], grain_px: float) -> Array:
    """Return an isotropic field of unit RMS."""
    grain_px = float(np.clip(grain_px, 1, min(shape)))
    # The blur removes the axis-aligned structure of the value noise.
    field = cv2.GaussianBlur(
        sample_smooth_noise(rng, shape, (max(grain_px / 2, 1),) * 2), (0, 0), grain_px / 3
    )
    return np.asarray((field - field.mean()) / field.std())


def _sample_smear(rng: Rng, x: Array, y: Array) -> Array:
    """Return the density of a curved wipe mark with parallel streaks, at `x` and `y` in mm."""
    direction = rng.uniform(0, np.pi)
    cos, sin = float(np.cos(direction)), float(np.sin(direction))
    x, y = x - rng.uniform(0, x[0, -1]), y - rng.uniform(0, y[-1, 0])
    along = x * cos + y * sin
    across = y * cos - x * sin + rng.normal(0, 0.012) * along * along
    offsets_mm = np.linspace(-15, 15, 600)
    streaks = 1 + 0.7 * sample_smooth_curve(rng, offsets_mm, rng.uniform(1, 4))
    profile = np.maximum(streaks, 0) * evaluate_gaussian(offsets_mm, 0, sample_log_uniform(rng, 0.5, 4))
    return np.asarray(
        np.interp(across, offsets_mm, profile) * evaluate_gaussian(along, 0, rng.uniform(5, 20))
    )


def _sample_droplet(rng: Rng, x: Array, y: Array) -> Array:
    """Return the density of a dried droplet, whose residue is concentrated in a ring."""
    radius_mm, elongation = sample_log_uniform(rng, 0.4, 3.5), rng.uniform(0.8, 1.25)
    distance = np.hypot((x[:1] - rng.uniform(0, x[0, -1])) * elongation, y[:, :1] - rng.uniform(0, y[-1, 0]))
    ring = evaluate_gaussian(distance, radius_mm, rng.uniform(0.15, 0.4))
    return np.asarray(rng.uniform(0.5, 1.5) * (ring + 0.3 * np.clip(4 * (radius_mm - distance), 0, 1)))
