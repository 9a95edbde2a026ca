"""Renders one presentation, with its ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from crossvein.arrays import Array
from sim.anatomy import FingerModel
from sim.fixed_pattern import compute_pattern_gain
from sim.geometry import Projection, get_frame_shape, get_pixel_size_mm, orient_image, project_finger
from sim.housing import render_housing
from sim.noise import Rng
from sim.pose import Pose
from sim.scanner import FixedPattern, Optics, Scanner
from sim.sensor import compute_auto_exposure_ms, expose_sensor
from sim.tissue import TissueResponse, compute_tissue_response

_VEILING_GLARE = 0.015
_MAX_RADIANCE = 12
_CLEAN = FixedPattern()


@dataclass(frozen=True)
class RenderedSample:
    """An image and the ground truth of its central finger. Coordinate maps are NaN outside `mask`."""

    image: Array
    scanner: Scanner
    finger: FingerModel | None
    pose: Pose
    _projection: Projection | None

    @cached_property
    def mask(self) -> Array:
        """True where the finger is visible."""
        optics = self.scanner.optics
        visibility = orient_image(render_housing(self.scanner.housing, optics).visibility, optics)
        return np.asarray(self._expand_map("coverage") * visibility > 0.5)

    @cached_property
    def along_mm(self) -> Array:
        """Each pixel's distance from the tip."""
        return np.where(self.mask, self._expand_map("along"), np.nan)

    @cached_property
    def angle(self) -> Array:
        """Each pixel's angle from the palmar midline, in radians."""
        return np.where(self.mask, self._expand_map("angle"), np.nan)

    @cached_property
    def across(self) -> Array:
        """Each pixel's position between the silhouette's edges, from -1 to 1."""
        return np.where(self.mask, self._expand_map("across"), np.nan)

    @cached_property
    def outline(self) -> Array:
        """The contour of `mask`, as pixel coordinates (x, y)."""
        contours, _ = cv2.findContours(self.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        return max(contours, key=len)[:, 0] if contours else np.empty((0, 2), np.int32)

    @cached_property
    def joints(self) -> Array:
        """Pixel coordinates (x, y) of the distal and the proximal joint; NaN for one that is not visible."""
        coordinates = np.full((2, 2), np.nan)
        for point, joint_mm in zip(coordinates, self.finger.joints if self.finger else (), strict=False):
            y, x = np.nonzero((np.abs(self.along_mm - joint_mm) < 0.5) & (np.abs(self.across) < 0.2))
            if len(x):
                point[:] = x.mean(), y.mean()
        return coordinates

    def _expand_map(self, name: str) -> Array:
        """Return the projection's map `name` over the full frame, in the camera's orientation."""
        frame = np.zeros(get_frame_shape(self.scanner.optics), np.float32)
        if self._projection:
            frame[self._projection.rows] = getattr(self._projection, name)
        return orient_image(frame, self.scanner.optics)


def render_finger(
    scanner: Scanner,
    finger: FingerModel | None,
    pose: Pose,
    rng: Rng,
    levels: Sequence[float] | None = None,
    exposure_ms: float | None = None,
) -> RenderedSample:
    """Render `finger` at `pose`, or the empty scanner if `finger` is None. `rng` supplies sensor noise.

    `levels` (0 to 1 for each light channel) and `exposure_ms` default to the scanner's own settings.
    """
    return Scene(scanner, finger, pose).render_frame(rng, levels, exposure_ms)


class Scene:
    """A scanner with posed fingers. Projection and light transport are computed once, for many frames."""

    def __init__(self, scanner: Scanner, finger: FingerModel | None, pose: Pose) -> None:
        self.scanner, self.finger, self.pose = scanner, finger, pose
        self._projection: Projection | None = None
        self._finger_layers: list[tuple[slice, Array, TissueResponse]] = []
        for model, model_pose in _arrange_fingers(scanner, finger, pose) if finger else ():
            self._projection = projection = project_finger(model, model_pose, scanner.optics)
            if projection:
                response = compute_tissue_response(model, model_pose, projection, scanner)
                if model is not finger:
                    response = replace(
                        response, transfer=response.transfer * scanner.guide.neighbour_brightness
                    )
                self._finger_layers.append((projection.rows, projection.coverage, response))

    def render_frame(
        self, rng: Rng, levels: Sequence[float] | None = None, exposure_ms: float | None = None
    ) -> RenderedSample:
        """Render one frame. The parameters are those of `render_finger`."""
        scanner, optics, projection = self.scanner, self.scanner.optics, self._projection
        levels = scanner.light.levels if levels is None else levels
        layers = render_housing(scanner.housing, optics)
        stray_light = 2 * float(np.mean(levels))
        radiance = layers.background * stray_light + layers.ambient
        for rows, coverage, response in self._finger_layers:
            radiance[rows] += (response.compute_radiance(levels) - radiance[rows]) * coverage
        radiance = (radiance * layers.visibility + layers.foreground * stray_light) * layers.transmission
        radiance = _apply_lens_blur(radiance, optics)
        if exposure_ms is None:
            metered = np.empty(0)
            if projection:
                is_metered = projection.coverage * layers.visibility[projection.rows] > 0.9
                metered = radiance[projection.rows][is_metered]
            exposure_ms = compute_auto_exposure_ms(metered, scanner.sensor) * float(
                np.exp(rng.normal(0, 0.06))
            )
        radiance = orient_image(radiance, optics)
        if scanner.fixed_pattern != _CLEAN:
            radiance *= compute_pattern_gain(scanner.fixed_pattern, radiance.shape, get_pixel_size_mm(optics))
        image = expose_sensor(radiance, scanner.sensor, exposure_ms, rng)
        return RenderedSample(image, scanner, self.finger, self.pose, projection)


def _arrange_fingers(scanner: Scanner, finger: FingerModel, pose: Pose) -> list[tuple[FingerModel, Pose]]:
    """Return the posed fingers in drawing order: any neighbours, then `finger`."""
    posed_neighbours = []
    neighbours = finger.get_neighbours()[: scanner.guide.fingers - 1] if scanner.guide.fingers > 1 else ()
    for side, neighbour in zip((-1, 1), neighbours, strict=False):
        spacing_mm = float(finger.half_width.max() + neighbour.half_width.max()) + scanner.guide.finger_gap_mm
        neighbour_pose = replace(
            pose,
            along_mm=pose.along_mm + 2 * (finger.joints[1] - neighbour.joints[1]),
            across_mm=pose.across_mm + side * spacing_mm,
            tilt_deg=pose.tilt_deg - side,
            variation=pose.variation + 2 + side,
        )
        posed_neighbours.append((neighbour, neighbour_pose))
    return [*posed_neighbours, (finger, pose)]


def _apply_lens_blur(radiance: Array, optics: Optics) -> Array:
    """Apply defocus and veiling glare."""
    # Direct light far exceeds the sensor's range; without clamping, its blur would saturate the finger.
    radiance = np.minimum(radiance, _MAX_RADIANCE)
    if (sigma := optics.blur_mm / get_pixel_size_mm(optics)) > 0.3:
        radiance = cv2.GaussianBlur(radiance, (0, 0), sigma)
    thumbnail = cv2.GaussianBlur(cv2.resize(radiance, (32, 24), interpolation=cv2.INTER_AREA), (0, 0), 1.2)
    glare = cv2.resize(thumbnail, radiance.shape[::-1], interpolation=cv2.INTER_LINEAR)
    return np.asarray(radiance + _VEILING_GLARE * glare)
