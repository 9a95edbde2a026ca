from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from harness.evaluation.poses import PoseEstimates, count_errors_by_pose, estimate_poses
from harness.evaluation.protocols import Pairs
from harness.evaluation.scoring import Scorer, Scores
from sim.anatomy import create_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import load_scanner
from tests.harness.support import build_dataset


def test_estimates_follow_the_simulated_roll(tmp_path):
    dataset, rng = build_dataset(1, 1, 1, 5, tmp_path), np.random.default_rng(0)
    for sample, (person, roll_deg) in zip(
        dataset.samples, [(1, 20), (1, 15), (1, -20), (2, 0)], strict=False
    ):
        finger, pose = create_finger(7, person, "right-index"), replace(Pose(), roll_deg=roll_deg)
        Image.fromarray(render_finger(load_scanner("utfv"), finger, pose, rng).image).save(
            tmp_path / sample.path
        )
    (tmp_path / dataset.samples[4].path).touch()
    pairs = Pairs.from_blocks([([0, 0, 0, 0], [1, 2, 3, 4])])
    poses = estimate_poses(dataset, pairs, [], Scorer(tmp_path / "cache", 1))
    assert poses.roll_deg == pytest.approx([5, 40, np.nan, np.nan], abs=10, nan_ok=True)
    assert 1 >= poses.overlap[0] > poses.overlap[1] + 0.1 > 0.3
    assert poses.is_usable.tolist() == [True, True, True, False]


@pytest.mark.parametrize(("threshold", "false_match_count"), [(4.0, 1), (None, 0)])
def test_errors_are_counted_in_their_bins(threshold, false_match_count):
    roll_deg, overlap = np.array([5, 50, 50, np.nan, np.nan, 5]), np.array([1, 0.4, 0.4, np.nan, np.nan, 0.2])
    score, mated = np.array([9, 9, 3, 1, np.nan, 5]), np.arange(6) < 5
    poses = PoseEstimates(np.arange(6), roll_deg, overlap, ~np.isnan(score))
    pairs = Pairs.from_blocks([(np.arange(6), np.arange(6) + 1)])
    errors = count_errors_by_pose(poses, pairs, mated, Scores("test", score, threshold, {}))
    counts = {
        entry["range"]: (entry["false_non_matches"], entry["mated"])
        for entry in errors["roll_deg"]
        if entry["mated"]
    }
    assert counts == {"0 to 10": (0, 1), "45 to 60": (1, 2), "no alignment": (1, 1), "unusable image": (1, 1)}
    assert [entry["mated"] for entry in errors["overlap_percent"]] == [0, 2, 0, 0, 0, 1, 1, 1]
    assert errors["overlap_percent"][0]["false_matches"] == false_match_count
