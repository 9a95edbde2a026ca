"""Training data for the papers' networks: preprocessed regions, aligned within each finger."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from crossvein import InputError, UnusableImage
from crossvein.arrays import Array, center_crop
from crossvein.image import normalize_intensity
from crossvein.matchers.correlation import find_correlation_peaks, subtract_mean
from crossvein.matchers.embedding import InputFormat
from crossvein.preprocessing.outline import find_outline
from crossvein.preprocessing.region import Region, enhance_contrast, extract_region, scale_region
from crossvein.preprocessing.segmentation import segment_image
from crossvein.preprocessing.unwrap import ROWS, unwrap_surface
from harness.datasets.dataset import Dataset, Sample
from harness.parallel import map_in_processes, map_in_threads
from harness.training.anatomy_augmentation import create_finger_group, vary_vasodilation
from harness.training.outline_data import TRAINING_SEED
from sim.anatomy import FINGERS
from sim.noise import Rng, sample_log_uniform
from sim.pose import sample_pose
from sim.random_scanner import sample_scanner
from sim.render import RenderedSample, render_finger
from sim.scanner import Scanner

log = logging.getLogger(__name__)

QUANTIZATION_SCALE = 32
_MAX_LENGTH = 200
_SCANNERS_PER_GROUP = 6
_ROLL_SIGMA_DEG, _MAX_ROLL_DEG = 16, 45
_MAX_SHIFT_ACROSS, _MAX_SHIFT_ALONG = 28, 40


@dataclass(frozen=True)
class TrainingImage:
    pixels: Array
    """The network's input values times `QUANTIZATION_SCALE`, as int8; zero outside the finger."""
    anchor: Array
    """(row, column), from the image's centre, of a surface point that all images of the finger share."""


def encode_region(input_format: InputFormat, region: Region, anchor: Array) -> TrainingImage:
    """Convert `region`, which is at the format's zoom, with `anchor` in its pixels, to a fixed shape."""
    image = input_format.convert_region(region)
    if input_format.stretched_shape:
        anchor = np.zeros(2)
    else:
        image = center_crop(image, len(image), round(_MAX_LENGTH * input_format.zoom * input_format.scale))
    pixels = np.rint(image * QUANTIZATION_SCALE).clip(-127, 127).astype(np.int8)
    return TrainingImage(pixels, anchor * input_format.scale)


def encode_views(input_format: InputFormat, views: list[tuple[Region, Array]]) -> list[TrainingImage]:
    """Convert (region, anchor) pairs that are at zoom 1."""
    zoom = input_format.zoom
    return [
        encode_region(input_format, scale_region(region, zoom), anchor * zoom) for region, anchor in views
    ]


def _simulate_group(input_format: InputFormat, group_index: int) -> list[list[TrainingImage]]:
    return [encode_views(input_format, views) for views in render_group(group_index)]


def simulate_fingers(
    input_format: InputFormat, finger_count: int, worker_count: int
) -> list[list[TrainingImage]]:
    """Return the images of about `finger_count` simulated fingers, grouped by finger."""
    group_indices = range(max(finger_count // len(FINGERS), 2))
    groups = map_in_processes(
        partial(_simulate_group, input_format), group_indices, "Simulating", worker_count
    )
    return [finger for group in groups for finger in group]


def render_group(group_index: int) -> list[list[tuple[Region, Array]]]:
    """Return the (unwrapped region, anchor) pairs of six fingers.

    The fingers share their random scanners, so that no scanner artefact identifies a finger.
    """
    rng = np.random.default_rng([TRAINING_SEED, group_index, 103])
    fingers = create_finger_group(rng, TRAINING_SEED, group_index)
    centre_mm, near_camera = rng.uniform(28, 44), rng.random() < 0.2
    views: list[list[tuple[Region, Array]]] = [[] for _ in fingers]
    for visit in range(_SCANNERS_PER_GROUP):
        scanner = _sample_centred_scanner(rng, centre_mm, near_camera)
        for finger, finger_views in zip(fingers, views, strict=True):
            roll_deg = float(np.clip(rng.normal(0, _ROLL_SIGMA_DEG), -_MAX_ROLL_DEG, _MAX_ROLL_DEG))
            pose = replace(sample_pose(rng, scanner.guide, visit), roll_deg=roll_deg)
            sample = render_finger(scanner, vary_vasodilation(rng, finger), pose, rng)
            try:
                finger_views += _unwrap_sample(sample, centre_mm)
            except UnusableImage:
                continue
    return [finger_views for finger_views in views if len(finger_views) > 1]


def _sample_centred_scanner(rng: Rng, centre_mm: float, near_camera: bool) -> Scanner:
    """An embedding describes one part of a finger, so all scanners of a group view about the same one."""
    scanner = sample_scanner(
        rng, sample_log_uniform(rng, 80, 130), 1, open_housing=False, near_camera=near_camera
    )
    optics = scanner.optics.model_copy(update={"centre_mm": centre_mm + rng.normal(0, 2)})
    # The noisiest random scanners show no veins at this resolution, which makes their labels noise too.
    sensor = scanner.sensor.model_copy(update={"shot_noise": sample_log_uniform(rng, 0.003, 0.015)})
    return scanner.model_copy(update={"optics": optics, "sensor": sensor})


def _unwrap_sample(sample: RenderedSample, centre_mm: float) -> list[tuple[Region, Array]]:
    """Return the region, tip first, with the position of angle 0 at `centre_mm`; or nothing if unknown."""
    image = normalize_intensity(sample.image)
    if image.shape != sample.image.shape[:2]:
        return []
    surface = unwrap_surface(image, find_outline(segment_image(image)))
    region = Region(surface.brightness, surface.valid)
    rows = np.s_[ROWS // 2 - 12 : ROWS // 2 + 12]
    along_mm, angle = (
        cv2.remap(truth, surface.x[rows], surface.y[rows], cv2.INTER_LINEAR, borderValue=np.nan)
        for truth in (sample.along_mm, sample.angle)
    )
    distance_mm = np.nan_to_num(np.abs(along_mm.mean(axis=0) - centre_mm), nan=np.inf)
    column = int(distance_mm.argmin())
    if distance_mm[column] > 0.5:
        return []
    slope, intercept = np.polyfit(np.arange(len(angle)) - (len(angle) - 1) / 2, angle[:, column], 1)
    anchor = np.array([-intercept / slope, column - (len(distance_mm) - 1) / 2])
    is_tip_last = np.nansum(np.diff(along_mm)) < 0
    return [(region.rotate_180(), -anchor) if is_tip_last else (region, anchor)]


def load_fingers(input_format: InputFormat, dataset: Dataset, worker_count: int) -> list[list[TrainingImage]]:
    """Return the usable images of `dataset`, grouped by finger and aligned with each finger's first.

    Raises `InputError` if fewer than two fingers have a usable image.
    """

    def load_region(sample: Sample) -> Region | None:
        try:
            return extract_region(dataset.load_finger(sample), input_format.preprocessing, input_format.zoom)
        except UnusableImage:
            return None

    references: dict[int, Array] = {}
    fingers: dict[int, list[TrainingImage]] = {}
    regions = map_in_threads(load_region, dataset.samples, "Extracting regions", worker_count)
    for finger_id, region in zip(dataset.finger_ids.tolist(), regions, strict=True):
        if region is None:
            continue
        detail = subtract_mean(enhance_contrast(region, "local", input_format.zoom).image, region.mask)
        forward, backward = find_correlation_peaks(
            references.setdefault(finger_id, detail),
            (detail, detail[::-1, ::-1]),
            round(_MAX_SHIFT_ACROSS * input_format.zoom),
            round(_MAX_SHIFT_ALONG * input_format.zoom),
        )
        # Scanners differ in their tip direction.
        if backward.correlation > forward.correlation:
            region, forward = region.rotate_180(), backward
        anchor = (forward.top, forward.left) + np.subtract(references[finger_id].shape, detail.shape) / 2
        fingers.setdefault(finger_id, []).append(encode_region(input_format, region, anchor))
    log.info("%d of %d training images are usable", sum(map(len, fingers.values())), len(dataset.samples))
    if len(fingers) < 2:
        raise InputError("the training set needs usable images of at least two fingers")
    return list(fingers.values())
