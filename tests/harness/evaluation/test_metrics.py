import numpy as np

from harness.evaluation.metrics import compute_metrics
from harness.evaluation.protocols import PROTOCOLS, is_mated
from harness.evaluation.scoring import Scores
from tests.harness.support import build_dataset


def compute_for_scores(dataset, protocol, compute_scores):
    pairs = PROTOCOLS[protocol](dataset)
    scores = Scores("test", compute_scores(pairs, is_mated(dataset, pairs)), 4.0, {})
    return compute_metrics(dataset, pairs, scores, protocol == "identification")


def test_each_device_pair_has_its_own_metrics():
    dataset = build_dataset(2, 3, 1, 2)

    def fail_across_devices(pairs, mated):
        return 9.0 * (mated & (dataset.device_ids[pairs.reference] == dataset.device_ids[pairs.probe]))

    metrics = compute_for_scores(dataset, "all", fail_across_devices)
    rates = {(entry["reference"], entry["probe"]): entry["fnmr"] for entry in metrics["device_pairs"]}
    assert rates == {("0", "0"): 0, ("0", "1"): 1, ("1", "1"): 0}
    assert (metrics["false_non_matches"], metrics["mean_cross_device_eer"]) == (12, 0.5)


def test_tie_is_an_identification_error():
    metrics = compute_for_scores(
        build_dataset(1, 4, 1, 2), "identification", lambda _, mated: mated * 0 + 9.0
    )
    assert (metrics["rank1"], metrics["fnir"], metrics["fpir"]) == (0, 1, 1)


def test_identification_threshold_grows_with_the_gallery():
    dataset = build_dataset(1, 20, 1, 2)
    metrics = compute_for_scores(dataset, "identification", lambda _, mated: np.where(mated, 4.9, 0))
    assert (metrics["rank1"], metrics["fnmr"], metrics["fnir"]) == (1, 0, 1)
