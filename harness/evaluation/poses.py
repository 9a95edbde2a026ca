"""Breaks errors down by the relative roll and overlap of a pair, as `elastic` estimates them."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from crossvein.arrays import Array
from crossvein.matchers.loader import load_matcher
from harness.datasets.dataset import Dataset
from harness.evaluation.error_rates import find_threshold
from harness.evaluation.metrics import Metrics, compute_rate
from harness.evaluation.protocols import Pairs, is_mated
from harness.evaluation.scoring import Scorer, Scores, compare_pairs
from harness.parallel import map_in_threads

if TYPE_CHECKING:
    from crossvein.matchers.elastic.matcher import Elastic

MAX_MATED_PAIRS, MAX_FALSE_MATCHES = 20_000, 2000
UNCALIBRATED_FMR = 0.01
# One non-mated pair in a hundred reaches this score. Below it, the best alignment may be chance.
MIN_ALIGNMENT_SCORE = 2
_ROLL_EDGES_DEG = (0, 10, 20, 30, 45, 60, 180)
_OVERLAP_EDGES_PERCENT = (0, 30, 45, 60, 75, 90, 100)


@dataclass(frozen=True)
class PoseEstimates:
    """Estimates for a subset of an evaluation's pairs. The roll and overlap are NaN without an alignment."""

    rows: Array
    roll_deg: Array
    overlap: Array
    is_usable: Array


def estimate_poses(dataset: Dataset, pairs: Pairs, runs: list[Scores], scorer: Scorer) -> PoseEstimates:
    """Align the pooled mated pairs and each run's false matches, sampling each past its limit."""
    mated = is_mated(dataset, pairs)
    subsets = [_sample_rows(mated & pairs.pooled, MAX_MATED_PAIRS)]
    subsets += [_select_false_matches(run, pairs, mated) for run in runs]
    rows = np.unique(np.concatenate(subsets))
    selected, elastic = pairs.select_rows(rows), cast("Elastic", load_matcher("elastic"))
    features, _ = scorer.load_features(dataset, selected, elastic)
    similarities = compare_pairs(features, selected, elastic, scorer.worker_count, scorer.cluster)
    aligned = np.flatnonzero(elastic.get_calibration()(similarities) >= MIN_ALIGNMENT_SCORE)

    def estimate_pose(index: int) -> tuple[float, float]:
        return elastic.estimate_pose(features[selected.reference[index]], features[selected.probe[index]])

    poses = np.full((len(rows), 2), np.nan)
    estimates = map_in_threads(estimate_pose, aligned.tolist(), "Estimating poses", scorer.worker_count)
    poses[aligned] = np.reshape(list(estimates), (-1, 2))
    return PoseEstimates(rows, np.abs(poses[:, 0]), poses[:, 1], ~np.isnan(similarities))


def count_errors_by_pose(poses: PoseEstimates, pairs: Pairs, mated: Array, run: Scores) -> Metrics:
    """Return the `threshold` used, and the error counts in each bin of `roll_deg` and `overlap_percent`."""
    threshold = _choose_threshold(run, pairs, mated)
    is_mated_row, accepted = mated[poses.rows], run.score[poses.rows] >= threshold
    is_false_match = np.isin(poses.rows, _select_false_matches(run, pairs, mated))

    def count_errors(label: str, mask: Array) -> Metrics:
        rejected = ~accepted[mask & is_mated_row]
        return {
            "range": label,
            "mated": len(rejected),
            "false_non_matches": int(rejected.sum()),
            "fnmr": compute_rate(rejected),
            "false_matches": int(is_false_match[mask].sum()),
        }

    def count_errors_per_bin(values: Array, edges: tuple[int, ...]) -> list[Metrics]:
        bins = np.where(np.isnan(values), -1, np.digitize(values, edges[1:-1]))
        labels = [f"{low} to {high}" for low, high in itertools.pairwise(edges)]
        return [
            *(count_errors(label, bins == index) for index, label in enumerate(labels)),
            count_errors("no alignment", np.isnan(values) & poses.is_usable),
            count_errors("unusable image", ~poses.is_usable),
        ]

    return {
        "threshold": threshold if np.isfinite(threshold) else None,
        "roll_deg": count_errors_per_bin(poses.roll_deg, _ROLL_EDGES_DEG),
        "overlap_percent": count_errors_per_bin(100 * poses.overlap, _OVERLAP_EDGES_PERCENT),
    }


def _choose_threshold(run: Scores, pairs: Pairs, mated: Array) -> float:
    if run.threshold is not None:
        return run.threshold
    return find_threshold(run.score[pairs.pooled & ~mated], UNCALIBRATED_FMR)


def _select_false_matches(run: Scores, pairs: Pairs, mated: Array) -> Array:
    accepted = run.score >= _choose_threshold(run, pairs, mated)
    return _sample_rows(accepted & pairs.pooled & ~mated, MAX_FALSE_MATCHES)


def _sample_rows(mask: Array, max_count: int) -> Array:
    return np.random.default_rng(0).permutation(np.flatnonzero(mask))[:max_count]
