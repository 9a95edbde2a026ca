import pytest

from crossvein import InputError, read_profile
from tests.harness.support import invoke_harness
from tests.support.cli import run_cli

MIRRORED_SCANNER = (
    "[optics]\nmirrored = true\npixels = [400, 200]\nfield_mm = 70\n[sensor]\nauto_exposure = 0.5"
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A data set in `set`, and the estimated profile of its mirrored scanner."""
    directory = tmp_path_factory.mktemp("mirrored")
    (directory / "mirrored.toml").write_text(MIRRORED_SCANNER)
    scanners = ["--scanner", "plus-fr", "--scanner", directory / "mirrored.toml"]
    invoke_harness("simulate", directory / "set", *scanners, "--people", 1, "--samples", 1, "--jobs", 1)
    devices = ["--device", "mirrored", "--reference", "plus-fr"]
    invoke_harness("calibrate", directory / "set", *devices, "--out", directory / "profile.toml")
    return directory


def test_mirroring_and_scale_are_estimated(directory):
    profile = read_profile(directory / "profile.toml")
    assert (profile.mirrored, profile.fingers, profile.finger_px) == (True, 1, pytest.approx(97, rel=0.15))


def test_agent_matches_a_mirrored_image_only_with_the_profile(directory, tmp_path):
    run_cli("enroll", "Ada", directory / "set/plus-fr/0001/left-index-1.png", "--data", tmp_path / "data")
    command = ["identify", directory / "set/mirrored/0001/left-index-1.png", "--data", tmp_path / "data"]
    assert run_cli(*command).returncode == 1
    assert run_cli(*command, "--profile", directory / "profile.toml").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "--device is required"), (["--device", "x"], "no device is named 'x'")]
)
def test_missing_or_unknown_device_is_an_error(directory, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        invoke_harness("calibrate", directory / "set", *arguments, "--out", tmp_path / "profile.toml")
