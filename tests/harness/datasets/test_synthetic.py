import numpy as np
import pytest

from agent.storage.manifest import MANIFEST_NAME, RECORDED_COLUMNS, SIMULATED_MARKER_NAME
from crossvein import InputError
from harness.datasets.loader import load_dataset
from harness.datasets.synthetic import SyntheticDatasetSpec, choose_scanners, generate_dataset
from sim.scanner import Optics, Scanner, Sensor

SMALL_SCANNER = {"small": Scanner(optics=Optics(pixels=(160, 120)), sensor=Sensor(bits=12))}


def generate_small_dataset(directory, truth=False):
    return generate_dataset(SyntheticDatasetSpec(directory, SMALL_SCANNER, 1, 3, truth), 1, 1)


def test_image_does_not_depend_on_the_rest_of_its_dataset(tmp_path):
    generate_small_dataset(tmp_path / "a")
    scanners = choose_scanners(["random-1"], 3) | SMALL_SCANNER
    generate_dataset(SyntheticDatasetSpec(tmp_path / "b", scanners, 2, 3, False), 2, 1)
    small, large = load_dataset(tmp_path / "a"), load_dataset(tmp_path / "b")
    assert (len(small.samples), len(large.samples), large.simulated) == (6, 48, True)
    for sample in small.samples:
        assert (small.root / sample.path).read_bytes() == (large.root / sample.path).read_bytes()


def test_truth_is_written_beside_each_image(tmp_path):
    generate_small_dataset(tmp_path, truth=True)
    with np.load(tmp_path / "small/0001/left-ring-1.npz") as truth:
        assert truth["mask"].shape == (120, 160)


def test_earlier_output_can_be_regenerated(tmp_path):
    assert [generate_small_dataset(tmp_path) for _ in range(2)] == [6, 6]


def test_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="contains other files"):
        generate_small_dataset(tmp_path)


def test_manifest_recorded_from_the_simulator_is_not_overwritten(tmp_path):
    (tmp_path / SIMULATED_MARKER_NAME).write_text("{}")
    (tmp_path / MANIFEST_NAME).write_text(header := ",".join(RECORDED_COLUMNS))
    with pytest.raises(InputError, match="contains other files"):
        generate_small_dataset(tmp_path)
    assert (tmp_path / MANIFEST_NAME).read_text() == header
