import numpy as np
import pytest

from crossvein import InputError, compare, extract, read_image
from crossvein.matchers.elastic.comparison import Probe
from crossvein.matchers.loader import build_matcher, load_matcher
from crossvein.matchers.spec import MatcherSpec
from sim.scanner import load_scanner
from tests.support.environment import get_real_data_directory
from tests.support.patterns import create_near_scanner, extract_sample, render_rolled


@pytest.mark.parametrize(
    ("scanner", "roll_deg"), [("pfv-c", 70), (create_near_scanner(), 55)], ids=["far", "near"]
)
def test_strongly_rolled_fingers_match(scanner, roll_deg):
    pairs = [
        (
            render_rolled(person, scanner, 0),
            render_rolled(person, scanner, roll_deg * (-1) ** person, visit=2),
        )
        for person in range(6)
    ]
    assert sum(compare(*map(extract, pair)).match for pair in pairs) >= 5


def compare_reported_pair(name):
    paths = sorted((get_real_data_directory().parent / "failing-inputs").glob(f"{name}-*.png"))
    return compare(*(extract(read_image(path)) for path in paths))


@pytest.mark.parametrize(
    ("name", "expected"), [("far-roll-75", True), ("near-roll-55", True), ("dirty-window", False)]
)
def test_reported_pair_is_decided_correctly(name, expected):
    assert compare_reported_pair(name).match == expected


def test_near_and_distant_cameras_match():
    pairs = [
        (render_rolled(person, "utfv", 0), render_rolled(person, create_near_scanner(), 0, visit=2))
        for person in range(6)
    ]
    assert sum(compare(*map(extract, pair)).match for pair in pairs) >= 5


def test_pose_estimate_follows_the_true_roll():
    reference, *probes = (extract(render_rolled(1, "utfv", roll_deg)).features for roll_deg in (0, 10, 50))
    (small_roll, large_overlap), (large_roll, small_overlap) = (
        load_matcher("elastic").estimate_pose(reference, probe) for probe in probes
    )
    assert np.abs([small_roll, large_roll]) == pytest.approx([10, 50], abs=10)
    assert 0.5 < small_overlap < 0.8 < large_overlap <= 1


def test_calibration_offsets_the_similarity_by_overlap():
    spec, features = load_matcher("elastic").spec, [extract_sample(1, sample).features for sample in (0, 1)]
    similarities, overlaps = Probe(features[1]).compare_references(features[:1])
    calibration = spec.calibration.model_copy(
        update={"overlap": (0, 2 * overlaps[0]), "overlap_offset": (0, 6)}
    )
    matcher = build_matcher("offset", spec.model_copy(update={"calibration": calibration}))
    assert matcher.similarity(*features) == pytest.approx(similarities[0] - 3)


def test_model_with_another_input_is_refused():
    with pytest.raises(InputError, match="train elastic"):
        build_matcher("outdated", MatcherSpec(method="elastic", model="outline.onnx"))


def test_scanners_that_show_different_parts_of_a_finger_match():
    def create_scanner(centre_mm):
        scanner = load_scanner("utfv")
        optics = {"pixels": (320, 240), "field_mm": 42, "centre_mm": centre_mm}
        return scanner.model_copy(update={"optics": scanner.optics.model_copy(update=optics)})

    pairs = [
        (render_rolled(person, create_scanner(29), 0), render_rolled(person, create_scanner(43), 0, visit=2))
        for person in range(6)
    ]
    assert sum(compare(*map(extract, pair)).match for pair in pairs) >= 5
