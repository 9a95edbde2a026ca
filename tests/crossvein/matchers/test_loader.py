"""A user's own model, class and matcher file."""

import sys

import onnx
import pytest
from onnx import TensorProto, helper

from crossvein import InputError, compare, extract
from crossvein.matchers.loader import build_matcher, load_matcher
from crossvein.matchers.spec import resolve_spec
from crossvein.recognition import compute_similarities
from tests.support.cli import run_harness
from tests.support.samples import render_sample

INCOMPLETE_CLASS = """
import crossvein

class Width(crossvein.Matcher):
    def describe(self, finger):
        return finger.outline.radius[:1]
"""
COMPLETE_CLASS = f"""{INCOMPLETE_CLASS}
    def similarity(self, reference, probe):
        return -abs(reference - probe)[0]
"""


def write_matcher_file(directory, batch_size="n", parameters=""):
    """Write an uncalibrated embedding whose model is an average pool."""
    graph = helper.make_graph(
        [helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[4, 8], strides=[4, 8])],
        "custom",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch_size, 1, 48, 96])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, directory / "custom.onnx")
    path = directory / "custom.toml"
    path.write_text(
        f'method = "embedding"\nmodel = "custom.onnx"\npreprocessing.contrast = "local"\n{parameters}'
    )
    return path


@pytest.fixture(scope="module")
def matcher_file(tmp_path_factory):
    return write_matcher_file(tmp_path_factory.mktemp("custom"))


@pytest.fixture(scope="module")
def calibrated_file(matcher_file):
    dataset, path = matcher_file.parent / "dataset", matcher_file.parent / "calibrated/custom.toml"
    run_harness("simulate", dataset, "--scanner", "ntnu", "--people", 12, "--samples", 1, "--jobs", 1)
    result = run_harness("fit-scores", dataset, "--matcher", matcher_file, "--out", path, "--jobs", 1)
    assert result.returncode == 0, result.stderr
    return path


@pytest.fixture
def module_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_an_uncalibrated_model_cannot_decide(matcher_file):
    template = extract(render_sample(1), str(matcher_file))
    with pytest.raises(InputError, match="not calibrated"):
        compare(template, template)


def test_a_calibrated_model_decides(calibrated_file):
    first, second = (extract(render_sample(person), str(calibrated_file)) for person in (1, 2))
    assert compare(first, first).match
    assert not compare(first, second).match


def test_changing_a_setting_invalidates_the_calibration(calibrated_file):
    path = calibrated_file.with_stem("edited")
    path.write_text(calibrated_file.read_text().replace('"local"', '"clahe"'))
    with pytest.raises(InputError, match="has changed"):
        build_matcher("edited", resolve_spec(str(path))).get_calibration()


def test_a_class_in_the_working_directory_is_a_matcher(module_directory):
    (module_directory / "complete.py").write_text(COMPLETE_CLASS)
    first, second = (extract(render_sample(person), "complete:Width") for person in (1, 2))
    assert compute_similarities([first, second], second).argmax() == 1


def test_an_abstract_class_is_rejected(module_directory):
    (module_directory / "incomplete.py").write_text(INCOMPLETE_CLASS)
    with pytest.raises(InputError, match="similarity"):
        load_matcher("incomplete:Width")


def test_model_with_a_fixed_batch_size_of_one_supports_a_search_range(tmp_path_factory):
    paths = [
        write_matcher_file(tmp_path_factory.mktemp("batch"), batch_size, "parameters.shift_across = 12")
        for batch_size in ("n", 1)
    ]
    expected, actual = (extract(render_sample(1, 1), str(path)).features for path in paths)
    assert expected.shape[1] > 1
    assert actual == pytest.approx(expected)
