"""Tunes a matcher's parameters on a data set by coordinate search."""

import logging

import numpy as np

from crossvein import Finger, InputError, Matcher, UnusableImage
from crossvein.matchers.loader import build_matcher
from harness.datasets.dataset import Dataset, Sample
from harness.evaluation.error_rates import DetCurve
from harness.evaluation.protocols import Pairs, is_mated, sample_pairs
from harness.evaluation.scoring import Scorer, Scores, compare_pairs
from harness.parallel import map_in_threads

log = logging.getLogger(__name__)

type ParameterGrid = dict[str, tuple[float, ...]]

_SHIFT_GRID: ParameterGrid = {"shift_across": (6, 10, 15, 20, 28), "shift_along": (12, 20, 27, 36)}
_PARAMETER_GRIDS: dict[str, ParameterGrid] = {
    "miura": {"sigma": (1, 1.5, 2, 2.7), **_SHIFT_GRID},
    "dfvr": _SHIFT_GRID,
    "pcae": _SHIFT_GRID,
}
_MAX_IMAGE_COUNT, _MIN_FINGER_COUNT, _PAIRS_PER_CLASS = 400, 8, 600


def tune_matcher(matcher: Matcher, dataset: Dataset, worker_count: int) -> Matcher:
    """Return an uncalibrated copy of `matcher` with tuned parameters, or `matcher` if it has none to tune.

    Each parameter in turn takes the value with the lowest EER; ties go to the widest score separation.
    Raises `InputError` unless `dataset` has both mated and non-mated pairs.
    """
    grid = _PARAMETER_GRIDS.get(matcher.spec.method)
    if not grid:
        return matcher
    if matcher.spec.parameters.get("rotation_deg"):
        grid = grid | {"rotation_deg": (2, 4, 6)}
    samples_per_finger = max(len(dataset.samples) / (dataset.finger_ids.max(initial=0) + 1), 1)
    finger_count = max(_MAX_IMAGE_COUNT / samples_per_finger, _MIN_FINGER_COUNT)
    dataset = dataset.select_samples(dataset.finger_ids < finger_count)
    pairs = sample_pairs(dataset, _PAIRS_PER_CLASS, _PAIRS_PER_CLASS)
    fingers, mated = _load_usable_fingers(dataset, worker_count), is_mated(dataset, pairs)
    if mated.all() or not mated.any():
        raise InputError("tuning needs at least one mated and one non-mated pair")

    def compute_loss(candidate: Matcher) -> tuple[float, float]:
        features = map_in_threads(candidate.describe, list(fingers.values()), "Tuning", worker_count)
        scores = compare_pairs(dict(zip(fingers, features, strict=True)), pairs, candidate, worker_count)
        mean_difference = np.nanmean(scores[mated]) - np.nanmean(scores[~mated])
        separation = float(mean_difference / (np.nanstd(scores[~mated]) + 1e-9))
        return round(DetCurve.from_scores(scores, mated).eer, 3), -separation

    for name, values in grid.items():
        matcher = min([_replace_parameter(matcher, name, value) for value in values], key=compute_loss)
    log.info("tuned %s: %s", matcher.name, matcher.spec.parameters)
    return matcher


def score_with_tuning(
    scorer: Scorer, tuning_set: Dataset, test_set: Dataset, pairs: Pairs, matcher: Matcher
) -> Scores:
    """Score each of `pairs` with parameters tuned on `tuning_set`'s images from its reference device."""
    if matcher.spec.method not in _PARAMETER_GRIDS:
        return scorer.score_pairs(test_set, pairs, matcher)
    similarities, unusable_images = np.full(len(pairs), np.nan), dict[str, str]()
    for device_id, device in enumerate(test_set.device_names):
        if (mask := test_set.device_ids[pairs.reference] == device_id).any():
            tuned = tune_matcher(matcher, tuning_set.select_device(device), scorer.worker_count)
            similarities[mask], failures = scorer.compute_similarities(
                test_set, pairs.select_rows(mask), tuned
            )
            unusable_images |= failures
    return Scores(matcher.name, similarities, None, unusable_images)


def _replace_parameter(matcher: Matcher, name: str, value: float) -> Matcher:
    changes = {"parameters": matcher.spec.parameters | {name: value}, "calibration": None}
    return build_matcher(matcher.name, matcher.spec.model_copy(update=changes))


def _load_usable_fingers(dataset: Dataset, worker_count: int) -> dict[int, Finger]:
    def try_load_finger(sample: Sample) -> Finger | None:
        try:
            return dataset.load_finger(sample)
        except UnusableImage:
            return None

    fingers = map_in_threads(try_load_finger, dataset.samples, "Preprocessing", worker_count)
    return {index: finger for index, finger in enumerate(fingers) if finger}
