import numpy as np
import pytest

from sim.anatomy import create_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import NAMED_SCANNERS, Scanner, Sensor
from tests.support.samples import render_with_truth

NOISELESS_SCANNER = Scanner(sensor=Sensor(shot_noise=0, read_noise=0, bits=16))


def render_noiseless(pose, **settings):
    finger = create_finger(7, 1, "left-index")
    return render_finger(NOISELESS_SCANNER, finger, pose, np.random.default_rng(0), **settings)


def compute_surface_ridges(sample, offset_mm=0):
    """Resample the image onto surface coordinates with the ground truth, and differentiate it twice."""
    bins = (np.arange(20, 55, 0.5) + offset_mm, np.arange(-0.5, 0.5, 0.06))
    coordinates = (sample.along_mm[sample.mask], sample.angle[sample.mask])
    sums = np.histogram2d(*coordinates, bins, weights=np.log(sample.image[sample.mask] + 1.0))[0]
    return np.diff(sums / np.histogram2d(*coordinates, bins)[0], 2, axis=1).ravel()


@pytest.mark.parametrize("name", NAMED_SCANNERS)
def test_named_scanner_exposes_the_finger(name):
    sample = render_with_truth(1, 0, name)
    assert sample.image.shape[::-1] == sample.scanner.optics.pixels
    assert 50 < sample.image[sample.mask].mean() < 190


@pytest.mark.parametrize("name", NAMED_SCANNERS)
def test_ground_truth_maps_are_consistent(name):
    sample = render_with_truth(1, 0, name)
    assert np.array_equal(np.isnan(sample.angle), ~sample.mask)
    x, y = np.rint(sample.joints[0]).astype(int)
    assert sample.along_mm[y, x] == pytest.approx(sample.finger.joints[0], abs=0.5)
    assert sample.mask[sample.outline[:, 1], sample.outline[:, 0]].all()


def test_veins_keep_their_surface_coordinates_in_another_pose():
    reference = compute_surface_ridges(render_noiseless(Pose()))
    probe = render_noiseless(Pose(along_mm=3, across_mm=2, tilt_deg=8, pitch_deg=5, roll_deg=15, bend_deg=6))
    assert np.corrcoef(reference, compute_surface_ridges(probe))[0, 1] > 0.6
    assert np.corrcoef(reference, compute_surface_ridges(probe, offset_mm=6))[0, 1] < 0.45


def test_roll_rotates_the_surface_by_that_angle():
    sample = render_noiseless(Pose(roll_deg=60))
    central_angle = np.median(sample.angle[np.abs(sample.across) < 0.05])
    assert abs(np.degrees(central_angle)) == pytest.approx(60, abs=6)


def test_joints_are_brighter_than_the_phalanx():
    sample = render_noiseless(Pose())

    def measure_brightness(along_mm):
        return sample.image[(np.abs(sample.along_mm - along_mm) < 1.5) & (np.abs(sample.across) < 0.7)].mean()

    assert min(map(measure_brightness, sample.finger.joints)) > measure_brightness(
        np.mean(sample.finger.joints)
    )


def test_another_visit_changes_only_the_texture():
    first, second = render_noiseless(Pose()), render_noiseless(Pose(visit=2))
    assert np.array_equal(first.mask, second.mask)
    assert 0.005 < np.log(first.image[first.mask] / second.image[first.mask]).std() < 0.1


def test_each_channel_illuminates_its_own_section():
    centroids_mm = []
    for levels in np.eye(6):
        sample = render_noiseless(Pose(), levels=levels, exposure_ms=5)
        centroids_mm.append(np.average(sample.along_mm[sample.mask], weights=sample.image[sample.mask]))
    assert centroids_mm == sorted(centroids_mm)
    assert centroids_mm[-1] - centroids_mm[0] > 25


def test_finger_outside_the_field_of_view_gives_an_empty_mask():
    assert not render_noiseless(Pose(across_mm=200)).mask.any()


def test_joint_outside_the_field_of_view_is_nan():
    distal, proximal = render_noiseless(Pose(along_mm=25)).joints
    assert np.isfinite(distal).all()
    assert np.isnan(proximal).all()
