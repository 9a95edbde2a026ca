"""A branching vein network, and its optical density at the skin."""

from dataclasses import dataclass

import cv2
import numpy as np

from crossvein.arrays import Array
from sim import surface
from sim.noise import Rng, apply_smoothstep, evaluate_gaussian, sample_log_uniform, sample_smooth_curve

# Scattering blurs a vein in proportion to its depth. Each layer holds the veins with about this sigma.
LAYER_BLUR_MM = (0.28, 0.5, 0.85, 1.5)
# Population means of the longitudinal veins' positions, in radians from the palmar midline.
_TRUNK_ANGLES = (-2.7, -2.0, -1.4, -0.85, -0.3, 0.3, 0.85, 1.4, 2.0, 2.7)
_STEP_MM = 0.2


@dataclass(frozen=True)
class Vein:
    """Evenly spaced points of one vessel. All values are in millimetres."""

    along: Array
    around: Array
    diameter: Array
    depth: Array


def generate_veins(rng: Rng, joints: tuple[float, float]) -> list[Vein]:
    """Generate longitudinal trunks, two generations of branches, and short vessels at `joints` (mm)."""
    trunks = [_sample_trunk(rng, angle, joints) for angle in _TRUNK_ANGLES if rng.random() < 0.85]
    veins = trunks or [_sample_trunk(rng, 0.0, joints)]
    for count in (rng.integers(26, 42), rng.integers(30, 60)):
        veins += [
            _sample_branch(rng, veins[parent], joints) for parent in rng.integers(len(veins), size=count)
        ]
    veins += [_sample_joint_vessel(rng, joint) for joint in joints for _ in range(rng.integers(6, 24))]
    return veins


def _sample_trunk(rng: Rng, angle: float, joints: tuple[float, float]) -> Vein:
    along = np.arange(rng.uniform(3, 22), surface.LENGTH_MM, _STEP_MM)
    around = angle * surface.RADIUS_MM + rng.normal(0, 1.3) + rng.normal(0, 0.05) * (along - 40)
    octaves = ((1.5, 50), (0.4, 16), (0.08, 5))
    around += sum(
        amplitude * sample_smooth_curve(rng, along, wavelength) for amplitude, wavelength in octaves
    )
    diameter = (
        sample_log_uniform(rng, 0.5, 1.15) * (0.8 + along / 200) * apply_smoothstep((along - along[0]) / 8)
    )
    diameter *= np.exp(0.2 * sample_smooth_curve(rng, along, 20))
    return Vein(along, around, diameter, _sample_depth(rng, along, along, joints))


def _sample_branch(rng: Rng, parent: Vein, joints: tuple[float, float]) -> Vein:
    fork_index = rng.integers(len(parent.along))
    arc_mm = np.arange(0, sample_log_uniform(rng, 5, 26), _STEP_MM)
    # Most branches start at an acute angle and converge to the finger's axis; 20 % are transverse.
    is_transverse = rng.random() < 0.2
    fork_angle = rng.choice([-1, 1]) * (rng.uniform(0.9, 1.6) if is_transverse else rng.uniform(0.35, 0.95))
    heading = fork_angle * np.exp(-arc_mm / rng.uniform(7, 30)) + 0.2 * sample_smooth_curve(rng, arc_mm, 12)
    along = parent.along[fork_index] + rng.choice([-1, -1, 1]) * np.cumsum(np.cos(heading)) * _STEP_MM
    around = parent.around[fork_index] + np.cumsum(np.sin(heading)) * _STEP_MM
    taper = apply_smoothstep((arc_mm[-1] - arc_mm) / arc_mm[-1] * 2.5)
    diameter = parent.diameter[fork_index] * rng.uniform(0.55, 0.95) * taper
    parent_weight = np.exp(-arc_mm / 4)
    own_depth = _sample_depth(rng, arc_mm, along, joints)
    depth = parent_weight * parent.depth[fork_index] + (1 - parent_weight) * own_depth
    return Vein(along, around, diameter * (0.4 + 0.6 * apply_smoothstep(arc_mm / 2)), depth)


def _sample_joint_vessel(rng: Rng, joint: float) -> Vein:
    """Return a short vessel that is superficial where it crosses `joint`."""
    arc_mm = np.arange(0, rng.uniform(3, 9), _STEP_MM)
    along = joint + rng.normal(1, 2) + arc_mm - arc_mm[-1] / 2
    around = rng.normal(0, 8) + rng.normal(0, 0.2) * arc_mm + 0.2 * sample_smooth_curve(rng, arc_mm, 6)
    diameter = rng.uniform(0.2, 0.5) * np.sqrt(np.abs(np.sin(np.pi * arc_mm / arc_mm[-1])))
    return Vein(along, around, diameter, np.full_like(arc_mm, rng.uniform(0.6, 1.3)))


def _sample_depth(rng: Rng, arc_mm: Array, along: Array, joints: tuple[float, float]) -> Array:
    joint_proximity = evaluate_gaussian(along, joints[0] + 3, 5) + evaluate_gaussian(along, joints[1] - 1, 6)
    depth = sample_log_uniform(rng, 1.0, 2.6) * np.exp(0.33 * sample_smooth_curve(rng, arc_mm, 24))
    return np.asarray(depth * (1.15 - 0.6 * joint_proximity))


def rasterize_veins(veins: list[Vein]) -> list[Array]:
    """Return the optical density of `veins` on the surface grid, one map for each of `LAYER_BLUR_MM`."""
    along, around, diameter, depth = np.concatenate(
        [np.stack([vein.along, vein.around, vein.diameter, vein.depth]) for vein in veins], axis=1
    )
    blur_mm = np.hypot(0.3 * diameter, 0.5 * depth)
    layer_position = np.interp(np.log(blur_mm), np.log(LAYER_BLUR_MM), range(len(LAYER_BLUR_MM)))
    density = 2.9 * diameter**1.5 * np.exp(-depth / 3.5) * ((along > 0) & (along < surface.ALONG_MM[-1]))
    column = np.clip(np.rint(along / surface.PITCH_MM), 0, surface.COLUMNS - 1).astype(int)
    row, row_fraction = np.divmod(around / surface.PITCH_MM + surface.ROWS / 2, 1)
    cells = np.concatenate([(row.astype(int) + k) % surface.ROWS * surface.COLUMNS + column for k in (0, 1)])
    layers = []
    for index, sigma_mm in enumerate(LAYER_BLUR_MM):
        # The point spread function has a narrow core, and a halo that is 1.5 layers wider.
        core, halo = (
            np.maximum(1 - np.abs(np.minimum(layer_position + offset, 3) - index), 0) for offset in (0, 1.5)
        )
        layer_density = density * (0.65 * core + 0.6 * halo)
        weights = np.concatenate([layer_density * (1 - row_fraction), layer_density * row_fraction])
        lines = np.bincount(cells, weights, surface.ROWS * surface.COLUMNS).astype(np.float32)
        layers.append(cv2.GaussianBlur(lines.reshape(surface.ROWS, -1), (0, 0), sigma_mm / surface.PITCH_MM))
    return layers
