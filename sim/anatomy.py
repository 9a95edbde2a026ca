"""The finger model. A finger is a deterministic function of its seed, person and name."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from crossvein.arrays import Array
from sim import surface
from sim.noise import Rng, evaluate_gaussian, sample_smooth_curve, sample_smooth_noise
from sim.surface import ALONG_MM, ANGLE
from sim.veins import generate_veins, rasterize_veins

FINGERS = ("left-ring", "left-middle", "left-index", "right-index", "right-middle", "right-ring")
_GRID_SHAPE = (surface.ROWS, surface.COLUMNS)
_FINE_TISSUE_GRAINS = ((2, 2.5), (4, 5), (7, 12))


@dataclass(frozen=True, eq=False)
class FingerModel:
    """Profiles are sampled at `surface.ALONG_MM`, in mm. Layers hold optical density on the surface grid."""

    seed: int
    person: int
    name: str
    joints: tuple[float, float]
    """Distances of the distal and the proximal joint from the tip, in mm."""
    half_width: Array
    half_height: Array
    centre_line: Array
    opacity: float
    joint_transmission: Array
    """Log gain in transmitted light at the joint cavities."""
    bone_offset: float
    """Lateral position of the bone, as a fraction of the half width."""
    shallow_layers: Array
    """Four channels: the two sharper vein layers, skin, and fine tissue texture."""
    deep_layers: Array
    """Three channels: the two more diffuse vein layers, and coarse tissue texture."""

    def get_neighbours(self) -> list[FingerModel]:
        """Return the other two fingers of the same hand."""
        hand, index = divmod(FINGERS.index(self.name), 3)
        return [
            create_finger(self.seed, self.person, FINGERS[3 * hand + (index + step) % 3]) for step in (-1, 1)
        ]


@lru_cache(maxsize=len(FINGERS))
def create_finger(seed: int, person: int, name: str) -> FingerModel:
    """Generate the finger `name`, one of `FINGERS`, of `person` in the population `seed`."""
    person_rng = np.random.default_rng([seed, person, 0])
    girth, length, opacity, vein_contrast = np.exp(person_rng.normal(0, [0.08, 0.055, 0.1, 0.3]))
    rng = np.random.default_rng([seed, person, 1 + FINGERS.index(name)])
    girth *= rng.normal(0.95 if "ring" in name else 1.01, 0.02)
    length *= rng.normal(1.06 if "middle" in name else 0.98, 0.02)
    distal_joint = float(length * rng.normal(24, 0.9))
    joints = (distal_joint, distal_joint + float(length * rng.normal(24, 1.3)))
    half_width = girth * _sample_half_width(rng, joints)
    vein_layers = [float(vein_contrast) * layer for layer in rasterize_veins(generate_veins(rng, joints))]
    transmission = rng.uniform(0.45, 1.1) * evaluate_gaussian(ALONG_MM, joints[0] - 0.5, rng.uniform(3.2, 5))
    transmission += rng.uniform(0.7, 1.35) * evaluate_gaussian(ALONG_MM, joints[1], rng.uniform(4.2, 7))
    amplitudes = (np.exp(person_rng.normal(0, 0.4, 3)) * [0.003, 0.005, 0.008]).tolist()
    fine_tissue = _sample_texture(rng, *zip(amplitudes, _FINE_TISSUE_GRAINS, strict=True))
    coarse_tissue = _sample_texture(rng, (0.014, (13, 22)), (0.03, (28, 45)))
    return FingerModel(
        seed=seed,
        person=person,
        name=name,
        joints=joints,
        half_width=half_width,
        half_height=half_width * rng.uniform(0.84, 0.97) * np.interp(ALONG_MM, [0, *joints], [0.8, 0.92, 1]),
        centre_line=0.22 * sample_smooth_curve(rng, ALONG_MM, 70)
        + 0.07 * sample_smooth_curve(rng, ALONG_MM, 22),
        opacity=float(opacity),
        joint_transmission=transmission,
        bone_offset=rng.normal(0, 0.1),
        shallow_layers=cv2.merge([*vein_layers[:2], _sample_skin(rng, joints), fine_tissue]),
        deep_layers=cv2.merge([*vein_layers[2:], coarse_tissue]),
    )


def _sample_texture(rng: Rng, *octaves: tuple[float, tuple[float, float]]) -> Array:
    """Sum one noise field for each (amplitude, grain) of `octaves`."""
    fields = [amplitude * sample_smooth_noise(rng, _GRID_SHAPE, grain) for amplitude, grain in octaves]
    return np.asarray(np.sum(fields, axis=0))


def _sample_half_width(rng: Rng, joints: tuple[float, float]) -> Array:
    knots_mm = [0, joints[0], joints[1], surface.LENGTH_MM]
    half_width = np.interp(ALONG_MM, knots_mm, rng.normal([7.3, 8.0, 9.1, 9.7], [0.25, 0.15, 0.2, 0.35]))
    distal_bulge = rng.uniform(0.05, 0.4) * evaluate_gaussian(ALONG_MM, joints[0], 4)
    half_width += distal_bulge + 0.08 * sample_smooth_curve(rng, ALONG_MM, 25)
    half_width += rng.uniform(0.2, 0.7) * evaluate_gaussian(ALONG_MM, joints[1], 6)
    for joint in joints:
        half_width -= rng.uniform(0, 0.16) * evaluate_gaussian(ALONG_MM, joint, 0.5)
    tip_fraction = np.maximum(1 - ALONG_MM / rng.uniform(9, 13), 0)
    return np.asarray(half_width * np.sqrt(np.maximum(1 - tip_fraction**2, 1e-4)))


def _sample_skin(rng: Rng, joints: tuple[float, float]) -> Array:
    """Return the optical density of flexion creases, longitudinal wrinkles and friction ridges."""
    creases = np.zeros(_GRID_SHAPE, np.float32)
    for joint, crease_count in zip(joints, (rng.integers(1, 4), rng.integers(2, 5)), strict=True):
        for _ in range(crease_count):
            path_mm = joint + rng.normal(0, 1.1) + 0.3 * sample_smooth_curve(rng, ANGLE[:, 0], 2)[:, None]
            crease = evaluate_gaussian(ALONG_MM, path_mm.astype(np.float32), rng.uniform(0.15, 0.4))
            modulation = 1 + 0.4 * sample_smooth_curve(rng, ANGLE[:, 0], 0.7)[:, None]
            amplitude = rng.uniform(0.005, 0.04)
            creases -= amplitude * crease * modulation * evaluate_gaussian(ANGLE, rng.normal(0, 0.4), 0.6)
    wrinkles = np.maximum(sample_smooth_noise(rng, _GRID_SHAPE, (2, 22)) - 1.2, 0) * -0.015
    phase = ALONG_MM * 10 + 9 * sample_smooth_noise(rng, _GRID_SHAPE, (40, 60)) + rng.normal(0, 40) * ANGLE
    return np.asarray(creases + wrinkles + 0.008 * np.sin(phase), np.float32)
