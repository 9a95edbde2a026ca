"""Helpers for the harness's tests."""

import csv
import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from harness.cli import app
from harness.datasets.dataset import Dataset, Sample


def invoke_harness(*arguments):
    """Run `crossvein-harness` in this process, and return its standard output. `InputError` propagates."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_evaluation(source, output_directory, *arguments):
    return json.loads(invoke_harness("evaluate", source, "--out", output_directory, "--json", *arguments))


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def create_empty_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def build_dataset(device_count, subject_count, finger_count, sample_count, root=Path("missing")):
    """Return labels without image files. A sample's path is DEVICE-SUBJECT-FINGER-SAMPLE.png."""
    labels = np.ndindex(device_count, subject_count, finger_count, sample_count)
    samples = [Sample("{}-{}-{}-{}.png".format(*row), *map(str, row), str(row[3] % 2)) for row in labels]
    return Dataset(root, samples)
