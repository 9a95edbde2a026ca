import numpy as np
import pytest

from crossvein import InputError
from crossvein.matchers.elastic.comparison import Probe
from harness.calibration.elastic import (
    PairSample,
    Population,
    fit_overlap_calibration,
    sample_non_mated_pairs,
)
from tests.support.patterns import extract_sample


def sample_gaussian_pairs(count):
    """Return unit-variance similarities whose mean is 1 per 1,000 of overlap, and 0.5 more on scanner 0."""
    rng = np.random.default_rng(0)
    overlap, scanner_id = rng.uniform(2000, 6000, count), rng.choice([-1, 0, 1], count, p=[0.8, 0.1, 0.1])
    return PairSample(
        rng.normal(overlap / 1000 + 0.5 * (scanner_id == 0)), overlap, np.ones(count), scanner_id
    )


def test_worst_scanner_has_the_nominal_rate_at_every_overlap():
    calibration = fit_overlap_calibration(sample_gaussian_pairs(400_000))
    overlap = np.array([2500, 4000, 5500])
    similarity = (
        overlap / 1000 + 0.5 + 3.09 - np.interp(overlap, calibration.overlap, calibration.overlap_offset)
    )
    assert calibration(similarity) == pytest.approx([3, 3, 3], abs=0.25)


def test_too_few_pairs_are_refused():
    with pytest.raises(InputError, match="more people"):
        fit_overlap_calibration(sample_gaussian_pairs(5000))


def test_weighted_sample_estimates_the_exhaustive_distribution():
    fingers = [extract_sample(person).features for person in range(1, 13)]
    features = [np.roll(cells, -8 * start, axis=1)[:, :32].copy() for cells in fingers for start in range(12)]
    finger_ids = np.arange(12).repeat(12)
    pairs = sample_non_mated_pairs(Population(features, finger_ids, np.arange(144) % 4), 1)
    exhaustive = np.concatenate(
        [
            Probe(probe).compare_references(features[: 12 * finger_id])[0]
            for probe, finger_id in zip(features, finger_ids, strict=True)
        ]
    )
    assert len(pairs.weight) < len(exhaustive) / 2
    assert pairs.weight.sum() == pytest.approx(len(exhaustive), rel=0.1)
    assert pairs.weight[pairs.similarity > np.quantile(exhaustive, 0.95)].sum() == pytest.approx(
        0.05 * len(exhaustive), rel=0.2
    )
