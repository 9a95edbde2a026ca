import numpy as np
import pytest

from crossvein.preprocessing.registration import estimate_joint_shift, register_contours

X = np.linspace(-60, 60, 120)


def test_icp_recovers_a_known_rotation():
    contour = np.concatenate([X + 1j * (25 + X / 20), X - 1j * (25 + X / 20)])
    rotation, _ = register_contours(contour, contour * np.exp(0.06j) + 3j)
    assert np.angle(rotation) == pytest.approx(-0.06, abs=0.01)


def test_joint_alignment_recovers_a_known_shift():
    profile = np.exp(-(((X + 20) / 6) ** 2)) + 2 * np.exp(-(((X - 25) / 8) ** 2))
    assert estimate_joint_shift(profile, np.roll(profile, 9)) == -9
