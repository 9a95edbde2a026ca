"""The static layers of a frame: the scanner's housing and the transmission of its optics."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from crossvein.arrays import Array
from sim.distractors import render_distractor
from sim.geometry import compute_rays, get_pixel_size_mm
from sim.noise import Rng, apply_smoothstep, sample_log_uniform, sample_smooth_noise
from sim.scanner import Housing, Optics, Part


@dataclass(frozen=True)
class HousingLayers:
    background: Array
    ambient: Array | float
    """Room light behind the finger, which does not depend on the scanner's lights."""
    foreground: Array
    """Parts in front of the finger, and the glare of all parts."""
    visibility: Array
    """1 where nothing occludes the finger."""
    transmission: Array
    """The fraction of light that remains after vignetting and dust."""


@lru_cache(maxsize=2)
def render_housing(housing: Housing, optics: Optics) -> HousingLayers:
    """Return the layers in scanner coordinates, with all lights at level 0.5."""
    rng = np.random.default_rng(housing.seed)
    ray_x, ray_y, radius_squared = compute_rays(optics)
    rows, columns = shape = ray_x.shape
    x, y = ray_x / (2 * ray_x[rows // 2, -1]) + 0.5, ray_y / (2 * ray_y[-1, columns // 2]) + 0.5
    octaves = [
        (1, (rows / 4, columns / 3)),
        (0.4, (max(rows / 25, 1), columns / 7)),
        (0.2, (max(rows / 90, 1), max(columns / 90, 1))),
    ]
    noise = sum(amplitude * sample_smooth_noise(rng, shape, grain) for amplitude, grain in octaves)
    texture = np.exp(housing.texture * noise)

    background = np.full(shape, housing.background, np.float32)
    foreground, visibility = np.zeros(shape, np.float32), np.ones(shape, np.float32)
    glare, room_visibility = np.zeros(shape, np.float32), np.ones(shape, np.float32)
    for part in housing.parts:
        coverage = _compute_coverage(part, x, y)
        layer = foreground if part.in_front else background
        layer += (part.brightness - layer) * coverage
        room_visibility *= 1 - coverage
        if part.in_front:
            visibility *= 1 - coverage
        if part.glare:
            glare += part.glare * _compute_halo(coverage, part.glare_mm / get_pixel_size_mm(optics))
    if housing.window != (1, 1) or housing.window_roundness:
        window = _compute_window(housing, x, y)
        visibility *= window
        foreground *= window

    dust = np.zeros(shape, np.float32)
    for _ in range(housing.dust):
        centre = (int(rng.integers(columns)), int(rng.integers(rows)))
        cv2.circle(dust, centre, round(rng.uniform(0.002, 0.012) * columns), rng.uniform(0.03, 0.25), -1)
    transmission = np.exp(-optics.vignette * radius_squared - cv2.GaussianBlur(dust, (0, 0), 0.004 * columns))
    ambient = _render_room(rng, housing, x, y) * room_visibility if housing.room else 0.0
    return HousingLayers(
        background * texture, ambient, foreground * texture + glare, visibility, transmission
    )


def _compute_window(housing: Housing, x: Array, y: Array) -> Array:
    """Return the transmission of the aperture: a rectangle, or a superellipse if it has roundness."""
    length, width = (max(side, 0.01) for side in housing.window)
    if not housing.window_roundness:
        size = (2.0 if length == 1 else length, 2.0 if width == 1 else width)
        return _compute_coverage(
            Part(at=(0.5, 0.5), size=size, brightness=0, softness=housing.window_softness), x, y
        )
    exponent = 2 / max(housing.window_roundness, 0.1)
    along, across = np.minimum(np.abs(2 * x - 1) / length, 4), np.minimum(np.abs(2 * y - 1) / width, 4)
    radius = (along**exponent + across**exponent) ** (1 / exponent)
    return apply_smoothstep((1 - radius) / (2 * housing.window_softness) + 0.5)


def _render_room(rng: Rng, housing: Housing, x: Array, y: Array) -> Array:
    """Return defocused clutter of mean radiance `housing.room`, with ceiling lamps."""
    clutter = cv2.resize(
        render_distractor(rng, (96, 96)).astype(np.float32) + 1, x.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    clutter = np.maximum(clutter / float(clutter.mean()), 0) ** 2.2
    room = clutter * (housing.room / float(clutter.mean()))
    for _ in range(housing.ceiling_lamps):
        lamp = Part(
            shape="disc" if rng.random() < 0.5 else "box",
            at=(rng.uniform(0.1, 0.9), 0.5 + rng.choice([-1, 1]) * rng.uniform(0.2, 0.5)),
            size=(sample_log_uniform(rng, 0.03, 0.35), sample_log_uniform(rng, 0.02, 0.1)),
            brightness=sample_log_uniform(rng, 1, 10),
            softness=rng.uniform(0.01, 0.04),
            slant=rng.uniform(-1, 1),
        )
        room += lamp.brightness * _compute_coverage(lamp, x, y)
    return np.asarray(room)


def _compute_halo(coverage: Array, decay_px: float) -> Array:
    """Return 1 on a light source, and a heavy-tailed falloff with the distance from it."""
    is_outside = coverage <= 0.5 * coverage.max()
    distance = cv2.distanceTransform(is_outside.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.asarray((1 + np.minimum(distance / decay_px, 1e3)) ** -2.5)


def _compute_coverage(part: Part, x: Array, y: Array) -> Array:
    along, across = x - part.at[0], y - part.at[1] - part.slant * (x - part.at[0])
    half_length, half_width = part.size[0] / 2, part.size[1] / 2
    if part.shape == "disc":
        signed_distance = (1 - np.hypot(along / half_length, across / half_width)) * min(
            half_length, half_width
        )
    else:
        signed_distance = np.minimum(half_length - np.abs(along), half_width - np.abs(across))
    return apply_smoothstep(signed_distance / part.softness + 0.5) ** 2
