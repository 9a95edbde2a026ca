import numpy as np
import pytest

from sim.anatomy import create_finger
from sim.fixed_pattern import compute_pattern_gain, sample_fixed_pattern
from sim.geometry import get_pixel_size_mm
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import FixedPattern, Optics, Scanner, Sensor

SHAPE, PIXEL_SIZE_MM = (240, 320), 0.15


def compute_log_gain(**settings):
    return np.log(compute_pattern_gain(FixedPattern(**settings), SHAPE, PIXEL_SIZE_MM))


@pytest.mark.parametrize("kind", ["mottle", "diffuser", "pixel_noise", "banding"])
def test_amplitude_is_the_rms_contrast(kind):
    assert compute_log_gain(**{kind: 0.04}).std() == pytest.approx(0.04, rel=0.15)


@pytest.mark.parametrize("kind", ["smears", "droplets"])
def test_dirt_only_absorbs_light(kind):
    log_gain = compute_log_gain(**{kind: 5})
    assert log_gain.max() <= 0
    assert log_gain.min() < -0.05


@pytest.mark.parametrize(("banding_axis", "constant_axis"), [("rows", 1), ("columns", 0)])
def test_banding_is_constant_along_its_axis(banding_axis, constant_axis):
    assert not np.ptp(compute_log_gain(banding=0.05, banding_axis=banding_axis), axis=constant_axis).any()


@pytest.mark.parametrize("seed", range(4))
def test_pattern_multiplies_the_same_pixels_at_any_pose(seed):
    rng = np.random.default_rng(seed)
    clean = Scanner(
        optics=Optics(tip="up"), sensor=Sensor(shot_noise=0, read_noise=0, black=0, bits=16, exposure_ms=3)
    )
    dirty = clean.model_copy(update={"fixed_pattern": sample_fixed_pattern(rng, 0.05)})
    pose, finger = Pose(across_mm=2 * seed, roll_deg=10 * seed), create_finger(7, 1, "left-index")
    reference, probe = (
        render_finger(scanner, finger, pose, rng, exposure_ms=3) for scanner in (clean, dirty)
    )
    gain = compute_pattern_gain(dirty.fixed_pattern, SHAPE, get_pixel_size_mm(clean.optics))
    assert gain.std() > 0.002
    np.testing.assert_allclose(probe.image, reference.image * gain, atol=2)
