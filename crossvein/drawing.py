"""Panels for explanations. In greyscale images 0 marks the background; colour images are RGB."""

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.preprocessing.finger import Finger
from crossvein.preprocessing.unwrap import UnwrappedSurface

ALIKE, UNLIKE = (0, 190, 120), (245, 130, 30)


def draw_outline(finger: Finger) -> Array:
    """Return the image of `finger` with its two edges drawn on it."""
    image = finger.picture / max(float(np.quantile(finger.picture, 0.99)), 1e-6)
    colour = cv2.cvtColor((255 * np.minimum(image, 1) ** 0.8).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    edges = [np.rint(edge * 16).astype(np.int32) for edge in finger.outline.edges]
    return cv2.polylines(colour, edges, False, ALIKE, max(max(image.shape) // 250, 1), cv2.LINE_AA, shift=4)


def draw_veins(surface: UnwrappedSurface) -> Array:
    """Return the band-pass filtered, contrast-normalized `surface`."""
    level = np.log(surface.brightness + 0.05 * surface.brightness.mean())
    # The median of a row is caused by the illumination.
    detail = cv2.GaussianBlur(level, (0, 0), 0.8) - cv2.GaussianBlur(level, (0, 0), 4)
    detail -= np.median(detail, axis=1, keepdims=True)
    grey = 160 + 95 * np.tanh(detail / (3.5 * np.median(np.abs(detail[surface.valid])) + 1e-6))
    return np.where(surface.valid, grey, 0).astype(np.uint8)


def draw_overlay(first: Array, second: Array) -> Array:
    """Overlay two results of `draw_veins`: veins of `first` are orange, and those of `second` blue."""
    overlap = (first > 0) & (second > 0)
    first, second = (np.clip(2.4 * (grey.astype(np.float32) - 60), 0, 255) for grey in (first, second))
    return np.asarray(np.dstack([second, (first + second) / 2, first]) * overlap[..., None], np.uint8)


def draw_heat_map(grey: Array, agreement: Array) -> Array:
    """Tint `grey` by `agreement`, a map of any resolution with values from -1 to 1."""
    agreement = cv2.resize(agreement.astype(np.float32), grey.shape[::-1])[..., None]
    tint, opacity = np.where(agreement > 0, ALIKE, UNLIKE), 0.8 * np.abs(agreement)
    return np.asarray(
        grey[..., None] * (1 - opacity) + tint * opacity * (0.4 + grey[..., None] / 425), np.uint8
    )
