import numpy as np
import pytest

from crossvein import threshold_for
from crossvein.calibration import Calibration


def test_threshold_counts_every_comparison_of_an_attempt():
    assert (threshold_for(1), threshold_for(1000), threshold_for(10, 1e-6)) == pytest.approx((4, 7, 7))


def test_scores_are_interpolated_and_extrapolated():
    calibration = Calibration(similarity=(0, 10, 14), score=(0, 1, 3))
    assert calibration(np.array([-5, 5, 12, 20])) == pytest.approx([0, 0.5, 2, 6])


@pytest.mark.parametrize(
    "fields",
    [
        {"score": (1, 1)},
        {"overlap": (1, 2), "overlap_offset": (0,)},
        {"overlap": (2, 1), "overlap_offset": (0, 0)},
    ],
)
def test_inconsistent_tables_are_refused(fields):
    with pytest.raises(ValueError, match="increasing"):
        Calibration(**{"similarity": (0, 1), "score": (0, 1)} | fields)
