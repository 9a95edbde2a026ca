import numpy as np

from sim.anatomy import create_finger
from sim.pose import sample_pose
from sim.random_scanner import sample_scanner
from sim.render import render_finger


def test_every_sampled_scanner_images_the_finger():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        scanner = sample_scanner(rng, finger_px=60)
        sample = render_finger(
            scanner, create_finger(7, 1, "left-ring"), sample_pose(rng, scanner.guide), rng
        )
        assert sample.mask.mean() > 0.02
        assert sample.image.shape[:2] == sample.mask.shape


def test_near_camera_is_25_to_50_mm_from_the_finger():
    rng = np.random.default_rng(0)
    distances_mm = [sample_scanner(rng, near_camera=True).optics.distance_mm for _ in range(100)]
    assert 25 <= min(distances_mm) < 28 < 47 < max(distances_mm) <= 50


def test_default_distribution_includes_open_housings_and_near_cameras():
    rng = np.random.default_rng(0)
    scanners = [sample_scanner(rng) for _ in range(200)]
    assert 0.1 < np.mean([scanner.housing.room > 0 for scanner in scanners]) < 0.3
    assert 0.2 < np.mean([scanner.optics.distance_mm < 50 for scanner in scanners]) < 0.4
