import numpy as np
import pytest

from crossvein import InputError
from crossvein.matchers import base
from crossvein.matchers.loader import build_matcher, load_matcher
from crossvein.matchers.miura import MiuraMatcher
from crossvein.matchers.spec import MatcherSpec, resolve_spec
from tests.support import stored_features


@pytest.mark.parametrize("name", stored_features.ENTRY_NAMES)
def test_a_template_version_always_gives_the_stored_features(name):
    version, expected_arrays = stored_features.read_entry(name)
    assert stored_features.get_version(name) == version, "run python -m tests.support.stored_features"
    arrays = stored_features.compute_arrays(name)
    advice = "the output changed: increment algorithm_version or PREPROCESSING_VERSION"
    assert arrays.keys() == expected_arrays.keys(), advice
    for key, expected in expected_arrays.items():
        assert arrays[key].shape == expected.shape, advice
        # Another processor rounds differently, which flips a few quantised values.
        rtol = 0.02 if key == "similarity" else 0
        assert np.isclose(arrays[key], expected, rtol, atol=2e-3).mean() > 0.99, advice


def test_the_digest_of_a_released_matcher_file_is_unchanged():
    assert build_matcher("miura", MatcherSpec(method="miura")).config_digest == "aba16c467c99c49b"


def test_a_new_algorithm_version_invalidates_templates_and_calibration(monkeypatch):
    previous_version = load_matcher("miura").version
    monkeypatch.setattr(MiuraMatcher, "algorithm_version", MiuraMatcher.algorithm_version + 1)
    matcher = build_matcher("miura", resolve_spec("miura"))
    assert matcher.version != previous_version
    with pytest.raises(InputError, match="has changed since it was calibrated"):
        matcher.get_calibration()


def test_a_new_preprocessing_version_invalidates_only_templates(monkeypatch):
    previous_version = load_matcher("miura").version
    monkeypatch.setattr(base, "get_preprocessing_version", lambda: "next")
    matcher = build_matcher("miura", resolve_spec("miura"))
    assert matcher.version != previous_version
    assert matcher.is_calibrated
