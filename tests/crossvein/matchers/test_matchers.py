"""The contract that every bundled matcher meets."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from crossvein import Profile, compare, extract
from crossvein.explanation import draw_explanation
from crossvein.matchers.loader import load_matcher
from crossvein.matchers.spec import BUILT_IN_MATCHERS
from crossvein.preprocessing.finger import find_finger
from crossvein.preprocessing.unwrap import unwrap_surface
from crossvein.recognition import compute_similarities
from sim.anatomy import create_finger
from sim.pose import Pose
from sim.render import render_finger
from sim.scanner import load_scanner
from tests.support.samples import render_sample

PUBLISHED_VARIANTS = [
    "miura@arican2024",
    "pcae@arican2024",
    "miura-gabor@prommegger2022",
    "dfvr@prommegger2022",
]


@cache
def extract_reference(name, person):
    return extract(render_sample(person, 0, "plus-led"), name)


@pytest.mark.parametrize("quarter_turns", [0, 2])
@pytest.mark.parametrize("name", [*BUILT_IN_MATCHERS, *PUBLISHED_VARIANTS])
def test_the_mated_reference_ranks_first_in_both_tip_directions(name, quarter_turns):
    references = [extract_reference(name, person) for person in (1, 2, 3)]
    probe = extract(np.rot90(render_sample(1, 2, "plus-led"), quarter_turns), name)
    assert compute_similarities(references, probe).argmax() == 0


@pytest.mark.parametrize("name", [*BUILT_IN_MATCHERS, *PUBLISHED_VARIANTS])
def test_an_explanation_has_panels_below_the_outlines(name):
    fingers = [find_finger(render_sample(1, 2, scanner)) for scanner in ("utfv", "plus-led")]
    assert draw_explanation(*fingers, load_matcher(name)).height > 400


@pytest.mark.parametrize("name", BUILT_IN_MATCHERS)
def test_the_bundled_calibration_separates_identical_from_non_mated_samples(name):
    first, second = extract_reference(name, 1), extract_reference(name, 2)
    assert compare(first, first).match
    assert not compare(first, second).match


@pytest.mark.parametrize(
    ("name", "expected"), [("miura", 0.5), ("miura-gabor", 0.5), ("cnn", 0), ("pcae", 1)]
)
def test_identical_samples_get_the_raw_score_that_the_paper_defines(name, expected):
    template = extract_reference(name, 1)
    assert compare(template, template).raw_score == pytest.approx(expected, abs=0.01)


def test_cropped_regions_match_without_segmentation():
    regions = [render_sample(person, sample)[125:215, 120:480] for person, sample in ((1, 0), (1, 2), (2, 0))]
    reference, mated, non_mated = (extract(region, profile=Profile(cropped=True)) for region in regions)
    assert compare(reference, mated).score > 4 > compare(reference, non_mated).score


@cache
def render_rolled_finger(person, roll_deg):
    finger, rng = create_finger(7, person, "right-index"), np.random.default_rng(person)
    return find_finger(render_finger(load_scanner("plus-fr"), finger, Pose(roll_deg=roll_deg), rng).image)


@pytest.mark.parametrize("name", ["miura", "miura-gabor", "pcae", "cnn", "triplet"])
def test_a_roll_of_40_degrees_leaves_mated_above_non_mated_pairs(name):
    matcher = load_matcher(name)
    references, probes = (
        [matcher.describe(render_rolled_finger(person, roll_deg)) for person in range(1, 5)]
        for roll_deg in (-20, 20)
    )
    similarities = np.array([matcher.compute_similarities(references, probe) for probe in probes])
    assert similarities.diagonal().min() > similarities[~np.eye(4, dtype=bool)].max()


@pytest.mark.parametrize("name", [*BUILT_IN_MATCHERS[1:], *PUBLISHED_VARIANTS])
def test_regions_of_very_different_lengths_have_a_finite_similarity(name):
    matcher, finger = load_matcher(name), find_finger(render_sample(1))
    outline = replace(
        finger.outline, centre=finger.outline.centre[20:28], radius=finger.outline.radius[20:28]
    )
    short_finger = replace(finger, outline=outline, surface=unwrap_surface(finger.picture, outline))
    short, long = matcher.describe(short_finger), matcher.describe(finger)
    assert np.isfinite([matcher.similarity(short, long), matcher.similarity(long, short)]).all()


@pytest.mark.parametrize("name", ["miura", "miura-gabor", "pcae", "cnn", "triplet"])
def test_a_published_variant_has_none_of_the_added_searches(name):
    additions = {"score", "stretch_percent", "local_search", "weight_by_overlap", "shift_across"}
    assert additions & set(load_matcher(name).spec.parameters)
    assert not additions & set(load_matcher(f"{name}@arican2024").spec.parameters)
