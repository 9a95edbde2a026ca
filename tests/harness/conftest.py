import pytest

from harness.datasets.synthetic import SyntheticDatasetSpec, choose_scanners, generate_dataset


@pytest.fixture(scope="session")
def simulated_directory(tmp_path_factory):
    """A read-only data set of 4 subjects, 6 fingers, 2 scanners and 2 samples."""
    directory = tmp_path_factory.mktemp("simulated")
    scanners = choose_scanners(["plus-fr", "plus-led"], 0)
    generate_dataset(SyntheticDatasetSpec(directory, scanners, 2, 0, False), 4, 1)
    return directory


@pytest.fixture(scope="session")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("template-cache")
