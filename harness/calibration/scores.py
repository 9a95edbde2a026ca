"""Fits a matcher's calibration to non-mated similarities."""

import os
from pathlib import Path

import numpy as np
import tomli_w

from crossvein import InputError, Matcher
from crossvein.arrays import Array
from crossvein.calibration import Calibration
from crossvein.matchers.loader import build_matcher
from crossvein.matchers.spec import MatcherSpec
from crossvein.onnx_model import BUNDLED_MODEL_DIRECTORY
from harness.datasets.dataset import Dataset
from harness.evaluation.protocols import sample_pairs
from harness.evaluation.scoring import Scorer

MIN_SCORE_COUNT = 2000
PAIRS_PER_DEVICE = 60_000
# A rate counts as measured while at least this many similarities exceed its quantile.
_MIN_EXCEEDANCE_COUNT = 20
_SCORE_STEP = 0.25
_EXTRAPOLATION_MARGIN = 1.25


def calibrate_matcher(
    matcher: Matcher, dataset: Dataset, scorer: Scorer, pairs_per_device: int = PAIRS_PER_DEVICE
) -> Matcher:
    """Return `matcher` calibrated on `dataset`, from same-device pairs, which are the most similar."""
    groups = []
    for device in dataset.device_names:
        subset = dataset.select_device(device)
        if subset.finger_ids.max() > 0:
            groups.append(
                scorer.compute_similarities(subset, sample_pairs(subset, 0, pairs_per_device), matcher)[0]
            )
    kind = "simulated images" if dataset.simulated else "images"
    finger_count = dataset.finger_ids.max(initial=0) + 1
    description = f"{len(dataset.samples)} {kind} of {finger_count} fingers on {len(groups)} devices"
    calibration = fit_calibration(groups)
    if matcher.is_calibrated:
        # The similarities above already include these offsets.
        offsets = matcher.get_calibration().model_dump(include={"overlap", "overlap_offset"})
        calibration = calibration.model_copy(update=offsets)
    return attach_calibration(matcher, calibration, description)


def attach_calibration(matcher: Matcher, calibration: Calibration, description: str) -> Matcher:
    """Return a copy of `matcher` with `calibration`, fitted on the data that `description` names."""
    calibration = calibration.model_copy(
        update={"fitted_on": description, "fitted_for": matcher.config_digest}
    )
    return build_matcher(matcher.name, matcher.spec.model_copy(update={"calibration": calibration}))


def fit_calibration(groups: list[Array]) -> Calibration:
    """Fit the maximum quantile over `groups`, each of which holds one scanner's non-mated similarities."""
    groups = [group[~np.isnan(group)] for group in groups]
    groups = [group for group in groups if len(group) >= MIN_SCORE_COUNT]
    if not groups:
        raise InputError(
            f"calibration needs {MIN_SCORE_COUNT:,} usable pairs of different fingers from one device"
        )
    scores = list_knot_scores(np.log10(min(map(len, groups)) / _MIN_EXCEEDANCE_COUNT))
    return build_calibration(
        scores, np.max([np.quantile(group, 1 - 10.0**-scores) for group in groups], axis=0)
    )


def list_knot_scores(max_score: float) -> Array:
    """Return the scores, up to `max_score`, at which a calibration has knots."""
    return np.concatenate(
        [[0, 0.001, 0.01, 0.05, 0.125], np.arange(_SCORE_STEP, max_score + 1e-9, _SCORE_STEP)]
    )


def build_calibration(scores: Array, knots: Array) -> Calibration:
    """Return the calibration that maps the similarities `knots` to `scores`, and extrapolates beyond them."""
    # Extrapolate with the mean slope of the last 1.5 decades. The margin keeps that conservative for a
    # tail that decays slightly more slowly than an exponential.
    tail = scores >= scores[-1] - 1.5
    per_decade = _EXTRAPOLATION_MARGIN * np.polyfit(scores[tail], knots[tail], 1)[0]
    if knots[tail].min() == knots[tail].max():
        raise InputError("the highest non-mated scores are all equal, so they cannot be calibrated")
    # The first knot is far below the data, so that low similarities keep their order.
    knots = np.concatenate([[knots[0] - 10 * np.ptp(knots)], knots[1:], [knots[-1] + per_decade]])
    knots = (knots + np.arange(len(knots)) * 2e-6).round(6)
    return Calibration(similarity=tuple(knots.tolist()), score=(*scores.tolist(), float(scores[-1] + 1)))


def write_spec(method: MatcherSpec, path: Path) -> None:
    """Write `method` as a matcher file, with the model path relative to `path`."""
    table = method.model_dump(exclude_defaults=True)
    if method.model and method.model_path.parent != BUNDLED_MODEL_DIRECTORY:
        table["model"] = os.path.relpath(method.model_path, path.resolve().parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomli_w.dumps(table), encoding="utf-8")
