import logging

import pytest

from crossvein import InputError
from crossvein.matchers.loader import load_matcher
from harness.calibration.tuning import tune_matcher
from harness.datasets.loader import load_dataset
from tests.harness.support import run_evaluation


def test_each_reference_device_is_tuned_on_other_subjects(simulated_directory, tmp_path, caplog):
    caplog.set_level(logging.INFO, "harness")
    arguments = ["--protocol", "prommegger2022", "--matcher", "miura@prommegger2022", "--tune"]
    assert run_evaluation(simulated_directory, tmp_path, *arguments)["images"] == 72
    assert caplog.text.count("tuned miura") == 2


def test_tuning_needs_non_mated_pairs(simulated_directory):
    dataset = load_dataset(simulated_directory)
    with pytest.raises(InputError, match="one non-mated pair"):
        tune_matcher(load_matcher("miura"), dataset.select_samples(dataset.finger_ids == 0), 1)
