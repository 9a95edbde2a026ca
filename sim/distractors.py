"""Images without a finger: textured backgrounds and overlapping objects, as in a photograph."""

import cv2
import numpy as np

from crossvein.arrays import Array
from sim.noise import Rng, evaluate_gaussian, sample_log_uniform, sample_smooth_noise


def render_distractor(rng: Rng, shape: tuple[int, int]) -> Array:
    """Return a random uint8 image of `shape` (rows, columns)."""
    scene: Array = _sample_texture(rng, shape)
    for _ in range(int(sample_log_uniform(rng, 0.7, 60))):
        coverage = _sample_object_mask(rng, shape)
        # A convex object is darker or brighter towards its edges.
        interior: Array = cv2.blur(coverage, (int(sample_log_uniform(rng, 2, shape[0] / 4)),) * 2)
        texture = _sample_texture(rng, shape) * np.exp(rng.normal(0, 0.6) * (interior - 1))
        scene += (texture - scene) * coverage
    if rng.random() < 0.3:
        crop = scene[: int(shape[0] * rng.uniform(0.2, 1)), : int(shape[1] * rng.uniform(0.2, 1))]
        scene = np.abs(cv2.resize(crop, shape[::-1], interpolation=cv2.INTER_CUBIC))
    scene = cv2.GaussianBlur(scene, (0, 0), sample_log_uniform(rng, 0.3, 4))
    scene = scene * (rng.uniform(60, 330) / scene.max())
    scene = scene + rng.standard_normal(shape, dtype=np.float32) * sample_log_uniform(rng, 0.2, 12)
    return np.asarray(np.clip(scene, 0, 255), np.uint8)


def _sample_texture(rng: Rng, shape: tuple[int, int]) -> Array:
    log_brightness = np.full(shape, rng.normal(0, 0.8), np.float32)
    for _ in range(rng.integers(1, 4)):
        grain = sample_log_uniform(rng, 1.5, shape[0])
        anisotropy = sample_log_uniform(rng, 0.2, 5) if rng.random() < 0.4 else 1
        log_brightness += sample_log_uniform(rng, 0.02, 0.5) * sample_smooth_noise(
            rng, shape, (grain, np.clip(grain * anisotropy, 1, shape[1]))
        )
    if rng.random() < 0.25:
        # Vein-like lines, as in cracks, marble, a leaf or a retina.
        grain = sample_log_uniform(rng, 0.06, 0.4) * shape[0]
        log_brightness -= sample_log_uniform(rng, 0.04, 0.5) * evaluate_gaussian(
            sample_smooth_noise(rng, shape, (grain, grain)), 0, rng.uniform(0.04, 0.2)
        )
    return np.exp(log_brightness)


def _sample_object_mask(rng: Rng, shape: tuple[int, int]) -> Array:
    mask = np.zeros(shape, np.uint8)
    centre = rng.uniform(0, 1, 2) * shape[::-1]
    length = sample_log_uniform(rng, 0.06, 2) * shape[0]
    angle = rng.uniform(0, 180) if rng.random() < 0.5 else rng.choice([0, 90]) + rng.normal(0, 4)
    box = (tuple(centre), (length, length * sample_log_uniform(rng, 0.03, 1)), angle)
    selector = rng.random()
    if selector < 0.12:
        disc_centre = tuple(rng.normal(0.5, 0.15, 2) * shape[::-1])
        diameters = tuple(rng.uniform(0.4, 1.3) * rng.normal(shape[0], 0.1 * shape[0], 2))
        cv2.ellipse(mask, (disc_centre, diameters, angle), 255, -1)
    elif selector < 0.38:
        cv2.ellipse(mask, box, 255, -1, cv2.LINE_AA)
    elif selector < 0.7:
        cv2.fillConvexPoly(mask, cv2.boxPoints(box).astype(np.int32), 255, cv2.LINE_AA)
    elif selector < 0.85:
        vertices = (centre + rng.normal(0, length / 3, (6, 2))).astype(np.int32)
        cv2.polylines(mask, [vertices], False, 255, int(rng.integers(1, 5)), cv2.LINE_AA)
    else:
        mask[sample_smooth_noise(rng, shape, (min(length, shape[0]) / 2 + 1,) * 2) > rng.uniform(0, 1.3)] = (
            255
        )
    return mask.astype(np.float32) / 255
