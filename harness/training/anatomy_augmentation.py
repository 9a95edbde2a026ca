"""Widens the simulator's anatomy for training, so that a network does not depend on its statistics."""

from dataclasses import replace

import cv2
import numpy as np

from crossvein.arrays import Array
from sim import surface
from sim.anatomy import FINGERS, FingerModel, create_finger
from sim.noise import Rng, evaluate_gaussian, sample_smooth_noise

# The four vein layers, from the sharpest to the most diffuse.
_LAYER_POSITIONS = np.array([-1.5, -0.5, 0.5, 1.5])
_GRID_SIZE = (surface.COLUMNS, surface.ROWS)


def create_finger_group(rng: Rng, seed: int, group_index: int) -> list[FingerModel]:
    """Return one randomized finger of each name in `FINGERS`, each from another person."""
    return [
        randomize_anatomy(rng, create_finger(seed, group_index * len(FINGERS) + index, name))
        for index, name in enumerate(FINGERS)
    ]


def randomize_anatomy(rng: Rng, finger: FingerModel) -> FingerModel:
    """Vary what stays constant for a finger: the calibre and depth of its veins, and its other textures."""
    veins = _scale_layers(_get_veins(finger), rng.normal(0, 0.2), rng.normal(0.05, 0.25))
    if rng.random() < 0.35:
        zoom = rng.uniform(1, 1.5)
        transform = cv2.getRotationMatrix2D((finger.joints[0] / surface.PITCH_MM, surface.ROWS / 2), 0, zoom)
        veins = [zoom * cv2.warpAffine(layer, transform, _GRID_SIZE) for layer in veins]
    if rng.random() < 0.25:
        # Some fingers show veins only near their joints.
        proximity = sum(evaluate_gaussian(surface.ALONG_MM, joint, 5) for joint in finger.joints)
        visibility = np.asarray(rng.uniform(0.15, 0.6) + proximity, np.float32)
        veins = [layer * visibility for layer in veins]
    return _replace_layers(finger, veins, np.exp(rng.normal([0.1, -0.2], 0.5)))


def vary_vasodilation(rng: Rng, finger: FingerModel) -> FingerModel:
    """Return `finger` at another visit. Vasoconstriction removes faint veins; dilation widens them."""
    strength, veins = rng.random(), _get_veins(finger)
    dilation = strength * rng.normal()
    if dilation < -0.2:
        veins = [layer * layer / (layer - np.float32(0.02 * dilation)) for layer in veins]
    elif dilation > 0.5:
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3 if dilation < 1 else 5,) * 2)
        veins = [cv2.dilate(layer, kernel) for layer in veins]
    field = sample_smooth_noise(rng, (surface.ROWS // 8, surface.COLUMNS // 8), (2.5, 7))
    gain = cv2.resize(np.exp(0.55 * strength * field), _GRID_SIZE)
    veins = _scale_layers([layer * gain for layer in veins], 0.25 * dilation, strength * rng.normal(0, 0.2))
    return _replace_layers(finger, veins, np.exp(rng.normal(0, 0.5 * strength, 2)))


def _get_veins(finger: FingerModel) -> list[Array]:
    return [*cv2.split(finger.shallow_layers)[:2], *cv2.split(finger.deep_layers)[:2]]


def _scale_layers(veins: list[Array], log_gain: float, log_gain_per_layer: float) -> list[Array]:
    gains = np.exp(log_gain + log_gain_per_layer * _LAYER_POSITIONS).tolist()
    return [layer * gain for layer, gain in zip(veins, gains, strict=True)]


def _replace_layers(finger: FingerModel, veins: list[Array], texture_gains: Array) -> FingerModel:
    """`texture_gains` multiply the skin and the fine tissue texture."""
    textures = [finger.shallow_layers[..., 2 + index] * float(texture_gains[index]) for index in range(2)]
    return replace(
        finger,
        shallow_layers=cv2.merge([*veins[:2], *textures]),
        deep_layers=cv2.merge([*veins[2:], cv2.extractChannel(finger.deep_layers, 2)]),
    )
