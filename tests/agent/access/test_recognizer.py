import numpy as np

from agent.access.authenticator import Authenticator
from agent.config import Config
from agent.gallery.capture import CaptureSource
from agent.gallery.enrolment import EnrolmentSample, enroll_finger
from agent.messages.requests import Operation
from tests.support.gallery import enroll_samples, open_cache
from tests.support.patterns import apply_pattern
from tests.support.samples import render_sample


def present_images(authenticator, gallery, images):
    results = []
    for image in images:
        results.append(authenticator.authenticate_image(gallery, image))
        authenticator.recognizer.observe_last_attempt()
    return results


def test_enrolment_through_a_dirty_window_admits_only_its_owner(tmp_path):
    dirty_sample = EnrolmentSample.from_image("dirty", apply_pattern(render_sample(13)), "elastic")
    operation = Operation(verb="enroll", person="owner")
    enroll_finger(open_cache(tmp_path), operation, [dirty_sample], CaptureSource("file"))
    authenticator, gallery = Authenticator(Config(data=tmp_path)), open_cache(tmp_path)
    probe = apply_pattern(render_sample(13, 1))
    initial_score = authenticator.authenticate_image(gallery, probe).score
    impostors = [apply_pattern(render_sample(person)) for person in (*range(1, 13), 1, 2)]
    assert {result.outcome for result in present_images(authenticator, gallery, impostors)} == {"no_match"}
    assert authenticator.recognizer.list_warnings() == ["dirty_window"]
    result = authenticator.authenticate_image(gallery, probe)
    assert result.person == "owner"
    assert result.score > initial_score + 2


def test_mirrored_scanner_is_reported_and_admits_nobody(tmp_path):
    enroll_samples(tmp_path, "owner", 1)
    authenticator, gallery = Authenticator(Config(data=tmp_path)), open_cache(tmp_path)
    results = present_images(
        authenticator, gallery, [np.flipud(render_sample(1, sample)) for sample in (3, 4)]
    )
    assert [result.outcome for result in results] == ["no_match"] * 2
    assert authenticator.recognizer.list_warnings() == ["mirrored_scanner"]
