import pytest

from crossvein import InputError
from tests.harness.support import invoke_harness


def test_training_never_overwrites_its_matcher_file(simulated_directory, tmp_path):
    (tmp_path / "matcher.toml").write_text('method = "miura"')
    with pytest.raises(InputError, match="would be overwritten"):
        invoke_harness("train", tmp_path / "matcher.toml", simulated_directory, "--out", tmp_path)


def test_training_never_overwrites_its_initial_weights(tmp_path):
    (tmp_path / "outline.onnx").touch()
    with pytest.raises(InputError, match="would be overwritten"):
        invoke_harness("train", "outline", "--start", tmp_path / "outline.onnx", "--out", tmp_path)


@pytest.mark.parametrize(
    ("arguments", "name", "message"),
    [([], "matcher.csv", "must end in .toml"), (["--matcher", "miura"], "matcher.toml", "elastic")],
)
def test_elastic_calibration_rejects_invalid_arguments(tmp_path, arguments, name, message):
    with pytest.raises(InputError, match=message):
        invoke_harness("calibrate-elastic", *arguments, "--out", tmp_path / name)
