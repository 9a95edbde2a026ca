import csv

import pytest

from crossvein import InputError
from harness.datasets.loader import load_dataset


@pytest.fixture
def record_sample(tmp_path, invoke_command):
    (tmp_path / "crossvein.toml").write_text('simulation.scanner = "plus-fr"\ncapture.settle_timeout_s = 30')
    return lambda subject: invoke_command(
        "capture",
        tmp_path / "set",
        "--subject",
        subject,
        "--finger",
        "left",
        "--samples",
        1,
        "--data",
        tmp_path,
    )


def test_capture_records_a_data_set_that_the_harness_reads(tmp_path, record_sample):
    for subject in ("../=x", "../=x", "b"):
        assert record_sample(subject).exit_code == 0
    dataset = load_dataset(tmp_path / "set")
    assert dataset.simulated
    assert [sample.sample for sample in dataset.samples] == ["1", "2", "1"]
    assert all(".." not in sample.path for sample in dataset.samples)
    with (tmp_path / "set/manifest.csv").open() as file:
        assert all(row["levels"] and float(row["exposure_ms"]) for row in csv.DictReader(file))


def test_foreign_manifest_is_left_unchanged(tmp_path, record_sample):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/manifest.csv").write_text("path,subject\n")
    with pytest.raises(InputError, match="choose another directory"):
        record_sample("a")
    assert (tmp_path / "set/manifest.csv").read_text() == "path,subject\n"
