import numpy as np
import pytest

from harness.evaluation.mislabels import find_mislabelled_images
from harness.evaluation.protocols import build_all_pairs
from harness.evaluation.scoring import Scores
from tests.harness.support import build_dataset


def find_images(sample_count, true_fingers, threshold=4.0):
    """Score 30 fingers, where `true_fingers` maps sample indices to the finger that they really show."""
    dataset = build_dataset(1, 30, 1, sample_count)
    pairs, truth = build_all_pairs(dataset), dataset.finger_ids.copy()
    truth[list(true_fingers)] = list(true_fingers.values())
    noise = np.random.default_rng(0).uniform(0, 3, len(pairs))
    score = noise + 9 * (truth[pairs.reference] == truth[pairs.probe])
    entries = find_mislabelled_images(dataset, pairs, Scores("test", score, threshold, {}))
    return {dataset.find_sample_index(entry["image"]): int(entry["matched"]["subject"]) for entry in entries}


@pytest.mark.parametrize("threshold", [4.0, None])
@pytest.mark.parametrize(
    ("sample_count", "true_fingers"),
    [(2, {}), (2, {59: 3}), (4, {0: 1, 4: 0}), (6, {0: 7, 1: 7})],
    ids=["correct labels", "one image", "swapped images", "two images that match each other"],
)
def test_exactly_the_mislabelled_images_are_listed(sample_count, true_fingers, threshold):
    assert find_images(sample_count, true_fingers, threshold) == true_fingers


def test_image_that_matches_nothing_is_not_listed():
    assert find_images(3, {5: 99}) == {}


def test_single_image_labels_of_one_finger_are_listed():
    assert find_images(1, {0: 1}) == {0: 1, 1: 0}
