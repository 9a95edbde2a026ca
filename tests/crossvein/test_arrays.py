import numpy as np
import pytest

from crossvein.arrays import compute_median, compute_row_medians


@pytest.mark.parametrize("column_count", [1, 2, 7, 48])
def test_medians_equal_those_of_numpy(column_count):
    values = np.random.default_rng(column_count).normal(size=(5, column_count))
    assert compute_row_medians(values) == pytest.approx(np.median(values, axis=1))
    assert compute_median(values) == pytest.approx(np.median(values))
