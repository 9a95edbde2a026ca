import numpy as np
import pytest

from agent.access.mirror_detector import MirrorDetector
from crossvein import Index, Profile
from crossvein.preprocessing.finger import prepare_frame
from tests.support.patterns import extract_sample
from tests.support.samples import render_sample


def observe_rejections(people):
    """Return a detector that has seen mirrored images of `people`, of whom 1 and 2 are enrolled."""
    detector, index = MirrorDetector(Profile(), "elastic"), Index([extract_sample(1), extract_sample(2)])
    for person in people:
        frame = prepare_frame(np.flipud(render_sample(person, 1, "plus-fr")))
        detector.observe_rejection(frame, lambda probe: index.search(probe)[0].match)
    return detector


@pytest.mark.parametrize(("people", "expected"), [((1, 3, 2), True), ((1, 3), False), ((3, 4, 5), False)])
def test_two_mirrored_matches_raise_the_warning(people, expected, caplog):
    assert observe_rejections(people).is_mirrored == expected
    assert ("mirrored = true" in caplog.text) == expected


def test_warning_expires_after_many_acceptances():
    detector = observe_rejections([1, 2])
    for _ in range(50):
        detector.observe_acceptance()
    assert not detector.is_mirrored
