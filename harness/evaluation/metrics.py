"""The metrics of one matcher, in the structure of `metrics.json`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crossvein import threshold_for
from crossvein.arrays import Array
from harness.datasets.dataset import Dataset
from harness.evaluation.error_rates import DetCurve, compute_intervals
from harness.evaluation.protocols import Pairs, is_mated
from harness.evaluation.scoring import Scores

Metrics = dict[str, Any]


def group_by_device_pair(dataset: Dataset, pairs: Pairs) -> Iterator[tuple[str, str, Array]]:
    """Yield each reference device, probe device, and the row indices of their pairs."""
    names = dataset.device_names
    keys = dataset.device_ids[pairs.reference] * len(names) + dataset.device_ids[pairs.probe]
    for key in np.unique(keys):
        yield names[key // len(names)], names[key % len(names)], np.flatnonzero(keys == key)


def compute_metrics(dataset: Dataset, pairs: Pairs, scores: Scores, is_identification: bool) -> Metrics:
    """Return the pooled metrics, with those of each device pair under `device_pairs`."""

    def compute_for_rows(rows: Array) -> Metrics:
        arguments = dataset, pairs.select_rows(rows), scores.score[rows], scores.threshold
        metrics = _compute_verification_metrics(*arguments)
        return metrics | (_compute_identification_metrics(*arguments) if is_identification else {})

    pooled = compute_for_rows(np.flatnonzero(pairs.pooled))
    device_pairs: list[Metrics] = [
        {"reference": reference, "probe": probe}
        | (pooled if len(rows) == len(pairs) else compute_for_rows(rows))
        for reference, probe, rows in group_by_device_pair(dataset, pairs)
    ]
    cross_device_eers = [
        entry["eer"]
        for entry in device_pairs
        if entry["reference"] != entry["probe"] and entry["eer"] is not None
    ]
    return pooled | {
        "threshold": scores.threshold,
        "mean_cross_device_eer": float(np.mean(cross_device_eers)) if cross_device_eers else None,
        "unusable_images": scores.unusable_images,
        "device_pairs": device_pairs,
    }


def compute_rate(mask: Array) -> float | None:
    """Return the fraction of true values in `mask`, or None if it is empty."""
    return float(mask.mean()) if len(mask) else None


def _compute_verification_metrics(
    dataset: Dataset, pairs: Pairs, score: Array, threshold: float | None
) -> Metrics:
    mated = is_mated(dataset, pairs)
    subject_ids = dataset.subject_ids[pairs.reference], dataset.subject_ids[pairs.probe]
    curve = DetCurve.from_scores(score, mated) if mated.any() and not mated.all() else None
    accepted = None if threshold is None else score >= threshold
    return {
        "mated": int(mated.sum()),
        "non_mated": int((~mated).sum()),
        "unusable_pairs": int(np.isnan(score).sum()),
        "eer": curve and curve.eer,
        "fmr100": curve and curve.get_fnmr(1e-2),
        "fmr1000": curve and curve.get_fnmr(1e-3),
        "intervals": curve and compute_intervals(score, mated, subject_ids),
        "false_matches": None if accepted is None else int(accepted[~mated].sum()),
        "false_non_matches": None if accepted is None else int((~accepted[mated]).sum()),
        "fmr": None if accepted is None else compute_rate(accepted[~mated]),
        "fnmr": None if accepted is None else compute_rate(~accepted[mated]),
    }


def _compute_identification_metrics(
    dataset: Dataset, pairs: Pairs, score: Array, threshold: float | None
) -> Metrics:
    """Treat one probe against one device's gallery as a search, at the threshold for the gallery's size."""
    mated, score = is_mated(dataset, pairs), np.nan_to_num(score, nan=-np.inf)
    search_ids = dataset.device_ids[pairs.reference].astype(np.int64) * len(dataset.samples) + pairs.probe
    # A non-mated candidate sorts first among equal scores, so that a tie counts as an error.
    order = np.lexsort((mated, -score, search_ids))
    _, starts, gallery_sizes = np.unique(search_ids[order], return_index=True, return_counts=True)
    best_rows = order[starts]
    is_enrolled = np.add.reduceat(mated[order], starts) > 0
    is_correct = mated[best_rows] & np.isfinite(score[best_rows])
    metrics = {
        "mated_searches": int(is_enrolled.sum()),
        "non_mated_searches": int((~is_enrolled).sum()),
        "rank1": compute_rate(is_correct[is_enrolled]),
    }
    if threshold is None:
        return metrics | {"fpir": None, "fnir": None}
    accepted = score[best_rows] >= [threshold_for(size) for size in gallery_sizes]
    return metrics | {
        "fpir": compute_rate(accepted[~is_enrolled]),
        "fnir": compute_rate(~(accepted & is_correct)[is_enrolled]),
    }
