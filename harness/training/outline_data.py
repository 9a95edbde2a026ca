"""Simulated images with ground-truth finger masks, for the outline network."""

from dataclasses import replace

import cv2
import numpy as np

from crossvein.arrays import Array
from crossvein.image import convert_to_grey
from harness.training.anatomy_augmentation import randomize_anatomy, vary_vasodilation
from sim.anatomy import FINGERS, FingerModel, create_finger
from sim.distractors import render_distractor
from sim.fixed_pattern import sample_fixed_pattern
from sim.noise import Rng, apply_smoothstep, sample_log_uniform, sample_smooth_noise
from sim.pose import sample_pose
from sim.random_scanner import sample_scanner
from sim.render import render_finger
from sim.scanner import Housing, Scanner

# The population for training. Tests and evaluations use small seeds.
TRAINING_SEED = 900_001
_DISTRACTOR_COUNT, _EMPTY_COUNT, _FINGER_COUNT = 8, 6, 12
_SCENE_SIDE = 160


def render_scenes(person: int) -> Array:
    """Return uint8 scenes of shape (scene, image or mask, row, column). About half have no finger."""
    rng = np.random.default_rng([TRAINING_SEED, person, 101])
    finger = randomize_anatomy(rng, create_finger(TRAINING_SEED, person, FINGERS[person % len(FINGERS)]))
    pairs = [_render_distractor_scene(rng) for _ in range(_DISTRACTOR_COUNT)]
    pairs += [_render_scanner_scene(rng, model) for model in [None] * _EMPTY_COUNT + [finger] * _FINGER_COUNT]
    size = (_SCENE_SIDE, _SCENE_SIDE)
    return np.array(
        [[cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in pair] for pair in pairs]
    )


def scale_sensor_noise(scanner: Scanner, factor: float) -> Scanner:
    noise = {name: factor * getattr(scanner.sensor, name) for name in ("shot_noise", "read_noise")}
    return scanner.model_copy(update={"sensor": scanner.sensor.model_copy(update=noise)})


def _render_distractor_scene(rng: Rng) -> tuple[Array, Array]:
    image = render_distractor(rng, (_SCENE_SIDE, _SCENE_SIDE))
    mask = np.zeros_like(image)
    # Lamps and apertures also occur without a finger, so that they are no evidence for one.
    return _add_open_housing(rng, image, mask) if rng.random() < 0.15 else (image, mask)


def _render_scanner_scene(rng: Rng, finger: FingerModel | None) -> tuple[Array, Array]:
    kind = rng.choice(["closed", "tight", "open", "composite"], p=[0.35, 0.22, 0.25, 0.18])
    finger_px = sample_log_uniform(rng, 55, 110)
    if kind == "tight":
        scanner = _sample_tight_scanner(rng)
    else:
        scanner = sample_scanner(rng, finger_px, open_housing=kind != "closed")
    if kind == "composite":
        # The housing is added in image space below, which varies it in other ways than the simulator does.
        optics = scanner.optics.model_copy(update={"barrel": 0})
        scanner = scanner.model_copy(update={"housing": Housing(background=0.3), "optics": optics})
    if rng.random() < 0.1:
        scanner = scanner.model_copy(update={"fixed_pattern": sample_fixed_pattern(rng)})
    if rng.random() < 0.4:
        # Downscaling a high-resolution frame removes most of its noise; these frames are rendered small.
        scanner = scale_sensor_noise(scanner, sample_log_uniform(rng, 0.1, 0.7))
    pose = sample_pose(rng, scanner.guide)
    if rng.random() < 0.15 and scanner.guide.fingers == 1:
        pose = replace(pose, tilt_deg=rng.uniform(-45, 45))
    sample = render_finger(scanner, finger and vary_vasodilation(rng, finger), pose, rng)
    image, mask = convert_to_grey(sample.image), sample.mask.astype(np.uint8) * 255
    if kind == "composite" or rng.random() < 0.3:
        image = _shade_finger(rng, image, mask)
    if kind == "composite":
        return _add_open_housing(rng, _replace_background(rng, image, mask), mask)
    return _edit_framing(rng, image, mask)


def _sample_tight_scanner(rng: Rng) -> Scanner:
    """Sample a scanner whose frame the finger fills, and often exceeds at one side."""
    scanner = sample_scanner(rng, max_fingers=1, open_housing=False, near_camera=False)
    field_mm = np.array([sample_log_uniform(rng, 20, 55), rng.uniform(20, 28)])
    pixels = tuple((6.5 * field_mm).astype(int).tolist())
    optics = scanner.optics.model_copy(
        update={"pixels": pixels, "field_mm": field_mm[0].item(), "tip": "left"}
    )
    guide = scanner.guide.model_copy(update={"across_mm": (field_mm[1] - 14) / 3.5})
    return scanner.model_copy(update={"optics": optics, "guide": guide})


def _shade_finger(rng: Rng, image: Array, mask: Array) -> Array:
    """Add limb darkening and uneven illumination, which real fingers have more of than the model."""
    if not mask.any() or mask.all():
        return image
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    limb = np.exp(-depth / (depth.max() * sample_log_uniform(rng, 0.1, 0.7)))
    field = sample_smooth_noise(rng, image.shape, (rng.uniform(0.2, 0.6) * min(image.shape),) * 2)
    log_gain = rng.uniform(0, 0.25) * field - rng.uniform(0, 1) * limb * np.maximum(
        1 + 0.5 * field[::-1, ::-1], 0
    )
    return _to_uint8(image * np.exp(log_gain * _soften_mask(mask)))


def _replace_background(rng: Rng, image: Array, mask: Array) -> Array:
    """Blend in clutter whose brightness is close to the finger's."""
    clutter = cv2.resize(render_distractor(rng, (96, 96)), image.shape[::-1], interpolation=cv2.INTER_CUBIC)
    finger_level = np.median(image[mask > 0] if mask.any() else image)
    clutter = clutter * (finger_level * sample_log_uniform(rng, 0.25, 1.5) / (clutter.mean() + 1))
    weight = (1 - _soften_mask(mask)) * min(rng.uniform(0.4, 1.4), 1)
    return _to_uint8(image + (clutter - image) * weight)


def _add_open_housing(rng: Rng, image: Array, mask: Array) -> tuple[Array, Array]:
    """Add blooming lamps on the finger's edge, barrel distortion and a soft aperture, in image space."""
    rows, columns = image.shape
    row, column = np.indices(image.shape, dtype=np.float32)
    radiance: Array = image.astype(np.float32) * sample_log_uniform(rng, 0.35, 1.1)
    edge_points = np.argwhere(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    for _ in range(rng.integers(4)):
        centre = rng.choice(edge_points) if len(edge_points) else rng.uniform(0, 1, 2) * image.shape
        centre = centre + rng.normal(0, 0.03 * min(rows, columns), 2)
        size = sample_log_uniform(rng, 0.02, 0.08) * min(rows, columns) * np.exp(rng.normal(0, 0.25, 2))
        distance_squared = ((row - centre[0]) / size[0]) ** 2 + ((column - centre[1]) / size[1]) ** 2
        radiance += sample_log_uniform(rng, 150, 1200) * (1 + distance_squared) ** -rng.uniform(1.1, 2.5)
    y, x = 2 * row / (rows - 1) - 1, 2 * column / (columns - 1) - 1
    barrel = rng.uniform(0.1, 0.7)
    radius_squared = ((x * columns) ** 2 + (y * rows) ** 2) / (columns**2 + rows**2)
    scale = (1 + barrel * radius_squared) / (1 + barrel * rng.uniform(0, 0.7))
    source_x, source_y = (x * scale + 1) * (columns - 1) / 2, (y * scale + 1) * (rows - 1) / 2
    radiance, mask = (
        cv2.remap(plane, source_x, source_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for plane in (radiance, mask)
    )
    if rng.random() < 0.75:
        exponent, centre, size = rng.uniform(2, 6), rng.normal(0, 0.05, 2), rng.uniform(0.75, 1.15, 2)
        radius = np.abs((x - centre[0]) / size[0]) ** exponent + np.abs((y - centre[1]) / size[1]) ** exponent
        aperture = apply_smoothstep((1 - radius ** (1 / exponent)) / sample_log_uniform(rng, 0.06, 0.7) + 0.5)
        radiance, mask = radiance * aperture, mask * (aperture > 0.5)
    noise = rng.standard_normal(image.shape, dtype=np.float32) * sample_log_uniform(rng, 0.3, 3)
    return _to_uint8(radiance + rng.uniform(0, 20) + noise), mask


def _edit_framing(rng: Rng, image: Array, mask: Array) -> tuple[Array, Array]:
    """Apply the edits that users make to images: another background, a rotation and padding."""
    rows, columns = image.shape
    if rng.random() < 0.2:
        coverage = _soften_mask(mask)
        uniform = np.full_like(image, rng.choice([0, 255, 255]))
        background = (
            uniform
            if rng.random() < 0.4
            else render_distractor(rng, (rows, columns)) * sample_log_uniform(rng, 0.15, 1)
        )
        image = _to_uint8(image * coverage + background * (1 - coverage))
    if rng.random() < 0.08:
        rotation = cv2.getRotationMatrix2D((columns / 2, rows / 2), rng.normal(0, 14), 1)
        image, mask = (cv2.warpAffine(plane, rotation, (columns, rows)) for plane in (image, mask))
    if rng.random() < 0.2:
        padding = rng.uniform(0, rng.uniform(0.2, 0.7), 4) * [rows, rows, columns, columns]
        top, bottom, left, right = padding.astype(int)
        mask = np.pad(mask, ((top, bottom), (left, right)))
        uniform = np.full_like(mask, rng.choice([0, 255, int(rng.integers(256))]))
        frame = uniform if rng.random() < 0.4 else render_distractor(rng, (mask.shape[0], mask.shape[1]))
        frame[top : top + rows, left : left + columns] = image
        image = frame
    return image, mask


def _soften_mask(mask: Array) -> Array:
    return cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), 0.7)


def _to_uint8(image: Array) -> Array:
    return np.asarray(np.clip(np.rint(image), 0, 255), np.uint8)
