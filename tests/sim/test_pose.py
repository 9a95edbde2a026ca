import numpy as np

from sim.pose import sample_pose
from sim.scanner import Guide


def test_sampled_roll_is_limited_to_60_degrees():
    rng = np.random.default_rng(0)
    assert max(abs(sample_pose(rng, Guide(roll_deg=50)).roll_deg) for _ in range(200)) == 60
