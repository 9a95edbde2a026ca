from dataclasses import replace

import numpy as np
import pytest

from sim.anatomy import create_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import Optics, Scanner
from sim.surface import ALONG_MM

HALF_WIDTH_MM, HALF_HEIGHT_MM = 9, 7.5
PIXELS_PER_MM = 10
POSES = [
    Pose(),
    Pose(roll_deg=90),
    Pose(across_mm=5),
    Pose(pitch_deg=8),
    Pose(roll_deg=-40, across_mm=-4, pitch_deg=-6, along_mm=3, height_mm=2),
]


def render_elliptic_cylinder(pose, distance_mm):
    cylinder = replace(
        create_finger(7, 1, "left-index"),
        half_width=np.full_like(ALONG_MM, HALF_WIDTH_MM),
        half_height=np.full_like(ALONG_MM, HALF_HEIGHT_MM),
        centre_line=np.zeros_like(ALONG_MM),
    )
    optics = Optics(pixels=(500, 400), field_mm=500 / PIXELS_PER_MM, distance_mm=distance_mm, tip="left")
    return render_finger(Scanner(optics=optics), cylinder, pose, np.random.default_rng(0))


def project_through_pinhole(axial_mm, angle, pose, distance_mm):
    """Return the (row, column) of surface points. The renderer solves the inverse problem."""
    roll, pitch = np.radians([pose.roll_deg, pose.pitch_deg])
    lateral, palmar = HALF_WIDTH_MM * np.sin(angle), HALF_HEIGHT_MM * np.cos(angle)
    y = lateral * np.cos(roll) + palmar * np.sin(roll) + pose.across_mm
    elevation = palmar * np.cos(roll) - lateral * np.sin(roll)
    x = axial_mm * np.cos(pitch) + elevation * np.sin(pitch) + pose.along_mm
    depth = distance_mm + pose.height_mm + axial_mm * np.sin(pitch) - elevation * np.cos(pitch)
    scale = PIXELS_PER_MM * distance_mm / depth
    return np.rint(y * scale + 199.5).astype(int), np.rint(x * scale + 249.5).astype(int)


@pytest.mark.parametrize("distance_mm", [30, 120])
@pytest.mark.parametrize("pose", POSES)
def test_surface_coordinates_agree_with_a_pinhole_camera(pose, distance_mm):
    sample = render_elliptic_cylinder(pose, distance_mm)
    axial_mm, angle = np.meshgrid(
        np.linspace(-12, 12, 9), np.linspace(-0.9, 0.9, 9) - np.radians(pose.roll_deg)
    )
    pixels = project_through_pinhole(axial_mm, angle, pose, distance_mm)
    # The tolerances cover the random skin deformation.
    assert sample.along_mm[pixels] == pytest.approx(axial_mm + sample.scanner.optics.centre_mm, abs=0.2)
    assert sample.angle[pixels] == pytest.approx(angle, abs=np.radians(3))


@pytest.mark.parametrize("pose", POSES[:3])
def test_silhouette_is_bounded_by_the_tangent_rays(pose):
    rows, _ = project_through_pinhole(0, np.linspace(-np.pi, np.pi, 720), pose, 25)
    covered_rows = np.flatnonzero(render_elliptic_cylinder(pose, 25).mask[:, 250])
    assert covered_rows[[0, -1]] == pytest.approx([rows.min(), rows.max()], abs=1)
