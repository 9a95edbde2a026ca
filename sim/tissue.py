"""Light transport in the finger: the radiance of each visible surface point."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crossvein.arrays import Array
from sim import surface
from sim.anatomy import FingerModel
from sim.geometry import Projection
from sim.noise import evaluate_gaussian, sample_smooth_curve, sample_smooth_noise
from sim.pose import Pose, create_visit_rng
from sim.scanner import Lighting, Scanner
from sim.surface import ALONG_MM

_MEAN_THICKNESS_MM = 15.5
_ATTENUATION_PER_MM = 0.13
# The optical path length for each light position, as a fraction of the finger's thickness.
_PATH_FRACTIONS = {"top": 1.0, "side": 0.7, "bottom": 0.35}
# The camera sees a deep vein's shadow where light last scatters, about one transport mean free path under
# the skin, and along a ray that is refracted towards the normal. The vein's own depth does not matter.
_SCATTERING_DEPTH_MM, _REFRACTIVE_INDEX = 0.6, 1.4
_DEEP_PARALLAX = _SCATTERING_DEPTH_MM / _REFRACTIVE_INDEX / surface.RADIUS_MM


@dataclass(frozen=True)
class TissueResponse:
    """A posed finger's radiance as a linear function of the light levels."""

    light: Lighting
    position_mm: Array
    """Each surface column's position along the row of lights."""
    coupling: Array
    """Each surface column's gain on the incident light."""
    column_index: Array
    """The surface column of each pixel."""
    transfer: Array
    """Each pixel's radiance per unit of incident light."""

    def compute_radiance(self, levels: Sequence[float]) -> Array:
        """Return the radiance of each pixel: about 1 for an average finger with all `levels` at 0.5."""
        channel_positions_mm = ((np.arange(len(levels)) + 0.5) / len(levels) - 0.5) * self.light.span_mm
        beams = evaluate_gaussian(self.position_mm, channel_positions_mm[:, None], self.light.spread_mm)
        irradiance = 2 * (np.asarray(levels) @ beams) / beams.sum(axis=0).max()
        return np.asarray(
            (irradiance * self.coupling).astype(np.float32).take(self.column_index) * self.transfer
        )


def compute_tissue_response(
    finger: FingerModel, pose: Pose, projection: Projection, scanner: Scanner
) -> TissueResponse:
    """Return the response over `projection.rows`."""
    light = scanner.light
    rng = np.random.default_rng([pose.variation, 1])
    column = np.clip(projection.along / surface.PITCH_MM, 0, surface.COLUMNS - 1)
    index = column.astype(np.intp)
    across, path_fraction = projection.across, _PATH_FRACTIONS[light.position]
    attenuation = _ATTENUATION_PER_MM * path_fraction

    coupling = np.exp(0.05 * sample_smooth_curve(rng, ALONG_MM, 40))
    log_bulk = -attenuation * (projection.thickness * finger.opacity - _MEAN_THICKNESS_MM)
    log_joints = (path_fraction * finger.joint_transmission).astype(np.float32)
    if light.evened:
        log_transmission = log_joints * 0.8 - attenuation * (2 * finger.half_height - _MEAN_THICKNESS_MM)
        coupling *= np.exp(-light.evened * cv2.blur(log_transmission[None], (45, 1))[0])
    bone_weight = evaluate_gaussian(across, finger.bone_offset + 0.004 * pose.roll_deg, 0.55)
    log_bone = log_joints.take(index) * (0.35 + 0.65 * bone_weight) - 0.3 * path_fraction * bone_weight
    density, skin_density = _compute_optical_density(finger, pose, projection, column)
    contrast = (1.15 if light.kind == "laser" else 1.0) * (0.7 if light.position == "bottom" else 1.0)
    transmitted = np.exp(log_bulk + log_bone - light.vein_contrast * contrast * density - 0.5 * skin_density)

    imbalance = light.imbalance + 0.15 * np.tanh(pose.across_mm / 4) + rng.normal(0, 0.04)
    edge_distance = 1 - np.abs(across)
    if light.position == "top":
        transmitted *= 0.7 + 0.3 * np.sqrt(1 - across * across)
    else:
        transmitted *= 0.8 + 2.2 * np.exp(edge_distance * -4.5)
    # A laser's narrow beam leaks less light around the finger than an LED's.
    rim_glow = light.rim_glow * (0.3 if light.kind == "laser" else 1.0)
    rim_profile = rim_glow * np.exp(0.35 * sample_smooth_curve(rng, ALONG_MM, 35))
    rim = rim_profile.astype(np.float32).take(index) * np.exp(edge_distance * -16)
    reflected = light.surface_share * (1.3 - 0.7 * across * across) * np.maximum(1 - 7 * skin_density, 0)
    emitted = (1 - light.surface_share) * transmitted + rim + reflected
    transfer = np.asarray(emitted * np.exp(imbalance * across), np.float32)
    return TissueResponse(
        light, ALONG_MM - scanner.optics.centre_mm + pose.along_mm, coupling, index, transfer
    )


def _compute_optical_density(
    finger: FingerModel, pose: Pose, projection: Projection, column: Array
) -> tuple[Array, Array]:
    """Return the per-pixel optical density of veins and tissue, and that of the skin."""

    def project_layers(layers: Array, angle: Array) -> Sequence[Array]:
        row = angle * surface.ROWS_PER_RADIAN + surface.ROWS / 2
        return cv2.split(cv2.remap(layers, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))

    sharp, medium, skin, fine_tissue = project_layers(finger.shallow_layers, projection.angle)
    deep_angle = projection.angle + _DEEP_PARALLAX * projection.across
    blurred, diffuse, coarse_tissue = project_layers(finger.deep_layers, deep_angle)

    # Temperature and posture change each vein's blood volume; pressure empties the superficial ones.
    visit_rng, pose_rng = create_visit_rng(finger, pose.visit), np.random.default_rng([pose.variation, 2])
    dilation, contrast = (float(value) for value in np.exp(visit_rng.normal(0, [0.25, 0.18])))
    shape = (surface.ROWS // 4, surface.COLUMNS // 4)
    log_volume = 0.28 * sample_smooth_noise(visit_rng, shape, (5, 11))
    log_volume += 0.1 * sample_smooth_noise(pose_rng, shape, (6, 12))
    contact = pose.pressure * evaluate_gaussian(surface.ANGLE[::4], 0, 0.7)
    compression = contact * (1 + 0.6 * sample_smooth_noise(pose_rng, shape, (14, 16)))
    perfusion = 0.007 * sample_smooth_noise(visit_rng, shape, (2.2, 3.2))
    perfusion += 0.012 * sample_smooth_noise(visit_rng, shape, (5, 7))
    state = cv2.merge([contrast * np.exp(log_volume - 0.8 * compression), perfusion])
    blood_volume, perfusion = project_layers(
        cv2.resize(state, (surface.COLUMNS, surface.ROWS)), projection.angle
    )
    veins = sharp / dilation + medium + (blurred + diffuse) * dilation**0.5
    # The density saturates where veins overlap.
    return 1.2 * np.tanh(veins * blood_volume / 1.2) + fine_tissue + coarse_tissue + perfusion, skin
