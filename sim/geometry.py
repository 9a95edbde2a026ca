"""Perspective projection: the surface point of a posed finger that each pixel images.

All maps are in scanner coordinates, with the tip to the left. `orient_image` converts them to the
camera's orientation.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crossvein.arrays import Array
from sim import surface
from sim.anatomy import FingerModel
from sim.noise import evaluate_gaussian, sample_smooth_curve
from sim.pose import Pose
from sim.scanner import Optics
from sim.surface import ALONG_MM

_QUARTER_TURNS = {"left": 0, "down": 1, "right": 2, "up": 3}
_SECTION_COUNT = 3000
_MAX_NEARNESS = 0.9
_MIN_RELATIVE_DISTANCE = 0.6


@dataclass(frozen=True)
class Projection:
    """Per-pixel maps of one finger, over the frame rows that it covers."""

    rows: slice
    coverage: Array
    """The fraction of each pixel that is finger."""
    along: Array
    """Millimetres from the tip."""
    across: Array
    """-1 at one edge of the silhouette and 1 at the other."""
    angle: Array
    """Radians around the finger from the palmar midline."""
    thickness: Array
    """Millimetres of tissue between light and camera, at the centre of each cross-section."""


def orient_image(image: Array, optics: Optics) -> Array:
    """Mirror and rotate `image` from scanner coordinates to the camera's orientation."""
    rotated = np.rot90(image[::-1] if optics.mirrored else image, _QUARTER_TURNS[optics.tip])
    return np.ascontiguousarray(rotated)


def get_frame_shape(optics: Optics) -> tuple[int, int]:
    """Return (rows, columns) in scanner coordinates."""
    width, height = optics.pixels
    return (height, width) if optics.tip in ("left", "right") else (width, height)


def get_pixel_size_mm(optics: Optics) -> float:
    """Return the length of the central pixel in the plane of the finger's axis."""
    return optics.field_mm / get_frame_shape(optics)[1]


@lru_cache(maxsize=2)
def compute_rays(optics: Optics) -> tuple[Array, Array, Array]:
    """Return each pixel's object-plane x and y in mm, and its squared image radius (1 in a corner)."""
    rows, columns = get_frame_shape(optics)
    y, x = np.indices((rows, columns), dtype=np.float32)
    x = (x - (columns - 1) / 2) * get_pixel_size_mm(optics)
    y = (y - (rows - 1) / 2) * (get_pixel_size_mm(optics) * optics.pixel_aspect)
    radius_squared = x * x + y * y
    radius_squared /= radius_squared.max()
    distortion = 1 + optics.barrel * radius_squared
    return x * distortion, y * distortion, radius_squared


def project_finger(finger: FingerModel, pose: Pose, optics: Optics) -> Projection | None:
    """Project `finger` at `pose`. Return None if it is outside the field of view."""
    ray_x, ray_y, _ = compute_rays(optics)
    tilt = np.radians(pose.tilt_deg)
    cos, sin = float(np.cos(tilt)), float(np.sin(tilt))
    x, y = ray_x * cos + ray_y * sin, ray_y * cos - ray_x * sin
    section_x, sections = _compute_cross_sections(finger, pose, optics)
    index = np.clip(np.rint((x - section_x[0]) / (section_x[1] - section_x[0])), 0, _SECTION_COUNT - 1)
    index = index.astype(np.intp)
    half_width = sections.half_width.take(index)
    offset = y - sections.centre.take(index)
    coverage = np.clip((half_width - np.abs(offset)) / get_pixel_size_mm(optics) + 0.5, 0, 1)
    coverage[(index == 0) | (index == _SECTION_COUNT - 1)] = 0
    covered_rows = np.flatnonzero(coverage.any(axis=1))
    if not len(covered_rows):
        return None
    rows = slice(covered_rows[0], covered_rows[-1] + 1)
    index, across = index[rows], np.clip(offset[rows] / half_width[rows], -1, 1)
    angle = _intersect_cross_sections(across, sections, index)
    elevation = sections.max_elevation.take(index) * np.cos(angle - sections.apex_angle.take(index))
    along = sections.along.take(index) - elevation * sections.obliquity.take(index)
    angle -= sections.skin_rotation.take(index)
    return Projection(rows, coverage[rows], along, across, angle, sections.thickness.take(index))


@dataclass(frozen=True)
class _CrossSections:
    """Elliptic cross-sections. Angles are eccentric anomalies, which map each ellipse to the unit circle."""

    along: Array
    centre: Array
    """The silhouette's midpoint in the object plane."""
    half_width: Array
    """The silhouette's half width in the object plane."""
    axis_position: Array
    """The image of the finger's axis, from -1 to 1 across the silhouette."""
    view_angle: Array
    """The direction from the axis to the camera."""
    nearness: Array
    """The inverse of the camera's distance from the axis, on the scale of the unit circle."""
    apex_angle: Array
    """The point that is highest above the plane of the axis, on the camera's side."""
    max_elevation: Array
    obliquity: Array
    """The tangent of the angle between the ray and the cross-section's plane."""
    skin_rotation: Array
    thickness: Array


def _intersect_cross_sections(across: Array, sections: _CrossSections, index: Array) -> Array:
    """Return the angle at which each pixel's ray meets cross-section `index`."""
    axis_position, nearness = sections.axis_position.take(index), sections.nearness.take(index)
    # This homography gives the position that a camera pointing straight at the unit circle would see.
    centred = (across - axis_position) / (1 - across * axis_position)
    sin_incidence = np.clip(centred / np.sqrt(1 - nearness * nearness * (1 - centred * centred)), -1, 1)
    angle = np.arcsin(sin_incidence) - np.arcsin(nearness * sin_incidence)
    return np.asarray(angle + sections.view_angle.take(index))


def _compute_cross_sections(finger: FingerModel, pose: Pose, optics: Optics) -> tuple[Array, _CrossSections]:
    """Return evenly spaced object-plane x coordinates, and the posed finger's cross-section at each."""
    rng = np.random.default_rng([pose.variation, 0])
    roll, pitch, bend = np.radians([pose.roll_deg, pose.pitch_deg, pose.bend_deg])
    flexion = bend * sum(
        weight * (1 - np.tanh((ALONG_MM - joint) / 4)) / 2
        for weight, joint in zip((0.7, 1.0), finger.joints, strict=True)
    )
    centre_index = min(round(optics.centre_mm / surface.PITCH_MM), surface.COLUMNS - 1)
    flexion -= flexion[centre_index]
    slope = pitch + flexion * np.cos(roll)
    x, y, z = np.cumsum([np.cos(slope), np.sin(flexion * np.sin(roll)), np.sin(slope)], axis=1)
    x, y, z = ((axis - axis[centre_index]) * surface.PITCH_MM for axis in (x, y, z))
    tilt = np.radians(pose.tilt_deg)
    x = x + pose.along_mm + pose.across_mm * np.sin(tilt)
    y = y + finger.centre_line * np.cos(roll) + pose.across_mm * np.cos(tilt)
    # A soft lower bound keeps a pitched or bent finger off a near camera, without a kink in its silhouette.
    relative_distance = 1 + (pose.height_mm + z) / optics.distance_mm
    distance = optics.distance_mm * np.logaddexp(20 * relative_distance, 20 * _MIN_RELATIVE_DISTANCE) / 20

    flattening = 1 + 0.06 * pose.pressure * (1 + 0.5 * sample_smooth_curve(rng, ALONG_MM, 50))
    half_width, half_height = finger.half_width * flattening, finger.half_height / flattening
    half_width = half_width * (1 + 0.25 * bend * evaluate_gaussian(ALONG_MM, sum(finger.joints) / 2, 8))
    skin_shift = (0.12 + 0.3 * pose.pressure) * np.stack(
        [sample_smooth_curve(rng, ALONG_MM, 45) for _ in range(2)]
    )

    cos, sin = np.cos(roll), np.sin(roll)
    camera = ((-y * cos - distance * sin) / half_width, (distance * cos - y * sin) / half_height)
    view_angle = np.arctan2(*camera)
    nearness = np.minimum(1 / np.hypot(*camera), _MAX_NEARNESS)
    tangent_angles = view_angle + np.array([[-1], [1]]) * np.arccos(nearness)
    lateral, palmar = half_width * np.sin(tangent_angles), half_height * np.cos(tangent_angles)
    edge_distance = np.maximum(distance + lateral * sin - palmar * cos, 0.2 * distance)
    edges = (y + lateral * cos + palmar * sin) * optics.distance_mm / edge_distance
    centre, silhouette = edges.mean(axis=0), np.abs(edges[1] - edges[0]) / 2
    profiles = _CrossSections(
        along=ALONG_MM + skin_shift[0],
        centre=centre,
        half_width=silhouette,
        axis_position=np.clip((y * optics.distance_mm / distance - centre) / silhouette, -0.9, 0.9),
        view_angle=view_angle,
        nearness=nearness,
        apex_angle=np.arctan2(-half_width * sin, half_height * cos),
        max_elevation=np.hypot(half_width * sin, half_height * cos),
        obliquity=np.tan(np.clip(slope + np.arctan2(x, distance), -1.3, 1.3)),
        skin_rotation=skin_shift[1] / surface.RADIUS_MM,
        thickness=2 * half_width * half_height / np.hypot(half_width * cos, half_height * sin),
    )
    projected_x = np.maximum.accumulate(x * optics.distance_mm / distance)
    section_x = np.linspace(projected_x[0], projected_x[-1], _SECTION_COUNT, dtype=np.float32)
    resampled = (
        np.interp(section_x, projected_x, profile).astype(np.float32) for profile in vars(profiles).values()
    )
    return section_x, _CrossSections(*resampled)
