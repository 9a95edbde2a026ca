"""Training data for the descriptor: unwrapped simulated fingers, with each cell's true coordinates."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.errors import UnusableImage
from crossvein.image import convert_to_grey
from crossvein.matchers.elastic.features import compute_log_level
from crossvein.matchers.elastic.layout import CELL_ROWS, CELL_SIZE
from crossvein.matchers.elastic.surface import ROW_COUNT, unwrap_in_perspective
from crossvein.preprocessing.outline import find_outline
from crossvein.preprocessing.segmentation import segment_image
from crossvein.preprocessing.unwrap import filter_image
from harness.training.anatomy_augmentation import create_finger_group, vary_vasodilation
from harness.training.outline_data import TRAINING_SEED, scale_sensor_noise
from sim.anatomy import FINGERS
from sim.noise import Rng, sample_log_uniform
from sim.pose import sample_pose
from sim.random_scanner import sample_scanner
from sim.render import RenderedSample, render_finger
from sim.scanner import Scanner
from sim.surface import RADIUS_MM

COLUMN_COUNT = 96
GROUP_SIZE, VIEW_COUNT = len(FINGERS), 6
_CELL_COLUMNS = COLUMN_COUNT // CELL_SIZE
# Each finger gives one crop centred in each of these ranges, measured from the tip.
_CROP_RANGES_MM = np.array([[18, 37], [37, 58]])
_MAX_ROLL_DEG, _BASE_ROLL_SIGMA_DEG = 48, 15
# Positions along a finger are shifted so that all fingers have their joints here.
_STANDARD_JOINTS_MM = (24, 48)


class Views(NamedTuple):
    """Arrays whose leading axes are (crop, finger, view). An unusable view has no valid sample."""

    level: Array
    valid: Array
    coordinates: Array
    """Millimetres along and around the finger, with trailing axes (2, cell row, cell column)."""


def render_views(group: int) -> Views:
    """Render six people's fingers on the same scanners, so that a scanner's marks identify nobody."""
    rng = np.random.default_rng([TRAINING_SEED, group, 102])
    fingers = create_finger_group(rng, TRAINING_SEED, group)
    shape = (len(_CROP_RANGES_MM), GROUP_SIZE, VIEW_COUNT)
    views = Views(
        np.zeros((*shape, ROW_COUNT, COLUMN_COUNT), np.float16),
        np.zeros((*shape, ROW_COUNT, COLUMN_COUNT), bool),
        np.full((*shape, 2, CELL_ROWS, _CELL_COLUMNS), np.nan, np.float16),
    )
    centres_mm = rng.uniform(_CROP_RANGES_MM[:, 0], _CROP_RANGES_MM[:, 1], (GROUP_SIZE, len(_CROP_RANGES_MM)))
    base_rolls_deg = rng.normal(0, _BASE_ROLL_SIGMA_DEG, GROUP_SIZE)
    for view in range(VIEW_COUNT):
        scanner = _sample_training_scanner(rng)
        for index, finger in enumerate(fingers):
            pose = sample_pose(rng, scanner.guide, view)
            pose = replace(pose, roll_deg=base_rolls_deg[index] + rng.uniform(-_MAX_ROLL_DEG, _MAX_ROLL_DEG))
            try:
                surface = _unwrap_sample(render_finger(scanner, vary_vasodilation(rng, finger), pose, rng))
            except UnusableImage:
                continue
            for crop, centre_mm in enumerate(centres_mm[index]):
                _copy_crop(surface, centre_mm, Views(*(array[crop, index, view] for array in views)))
    return views


def _sample_training_scanner(rng: Rng) -> Scanner:
    scanner = sample_scanner(rng, finger_px=sample_log_uniform(rng, 80, 150), max_fingers=1)
    kind = rng.random()
    # These frames are small. Unwrapping a large frame averages most of its noise away.
    noise_factor = sample_log_uniform(rng, 0.12, 0.9) if kind < 0.68 else 1
    if kind > 0.96:
        noise_factor = rng.uniform(1.5, 4)
        optics = scanner.optics.model_copy(update={"blur_mm": rng.uniform(0.1, 0.5)})
        scanner = scanner.model_copy(update={"optics": optics})
    return scale_sensor_noise(scanner, noise_factor)


def _unwrap_sample(sample: RenderedSample) -> Views:
    """Return one whole view, with the tip on the left."""
    image = convert_to_grey(sample.image).astype(np.float32)
    outline = find_outline(segment_image(image))
    surface = unwrap_in_perspective(filter_image(image, outline), outline)
    x, y = (
        cv2.resize(axis, None, fx=1 / CELL_SIZE, fy=1 / CELL_SIZE, interpolation=cv2.INTER_AREA)
        for axis in (surface.x, surface.y)
    )
    assert sample.finger
    truth = (sample.along_mm, sample.angle * RADIUS_MM)
    coordinates = np.stack([cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderValue=np.nan) for plane in truth])
    coordinates[0] += np.interp(
        coordinates[0], sample.finger.joints, np.subtract(_STANDARD_JOINTS_MM, sample.finger.joints)
    )
    view = Views(compute_log_level(surface.brightness), surface.valid, coordinates)
    is_rotated = np.nansum(np.diff(coordinates[0])) < 0
    return Views(*(array[..., ::-1, ::-1] for array in view)) if is_rotated else view


def _copy_crop(source: Views, centre_mm: float, target: Views) -> None:
    along_mm = np.nan_to_num(source.coordinates[0, CELL_ROWS // 2], nan=-99)
    start = np.abs(along_mm - centre_mm).argmin() - _CELL_COLUMNS // 2
    start = np.clip(start, 0, max(len(along_mm) - _CELL_COLUMNS, 0))
    # A step at the end of a short view would be mistaken for detail.
    target.level[:] = source.level[:, -1:]
    for array, output, scale in zip(source, target, (CELL_SIZE, CELL_SIZE, 1), strict=True):
        crop = array[..., start * scale : (start + _CELL_COLUMNS) * scale]
        output[..., : crop.shape[-1]] = crop
