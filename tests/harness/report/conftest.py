import numpy as np
import pytest

from harness.evaluation.protocols import build_all_pairs, is_mated
from harness.evaluation.result import Evaluation
from harness.evaluation.scoring import Scores
from tests.harness.support import build_dataset


@pytest.fixture
def evaluation(tmp_path):
    """Seeded scores on a simulated data set without image files. The first pair is unusable."""
    (tmp_path / "simulated.json").touch()
    dataset = build_dataset(2, 6, 2, 3, tmp_path)
    pairs = build_all_pairs(dataset)
    score = np.random.RandomState(0).normal(2.5 * is_mated(dataset, pairs), 1)
    score[0] = np.nan
    return Evaluation(dataset, "all", pairs, [Scores("a&b", score, 2.0, {"<script>.png": "no_finger"})])
