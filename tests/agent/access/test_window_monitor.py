import pytest

from agent.access.window_monitor import WindowMonitor
from agent.gallery.key import create_key
from agent.gallery.pattern_file import PATTERN_FILE_NAME
from crossvein import Profile, compare, extract
from crossvein.preprocessing.finger import find_fingers, prepare_frame
from crossvein.recognition import create_template
from tests.support.patterns import apply_pattern
from tests.support.samples import render_sample


def render_dirty(person, sample=0):
    return apply_pattern(render_sample(person, sample))


def present_image(monitor, image):
    frame = prepare_frame(image)
    finger = find_fingers(monitor.correct_frame(frame), Profile(), [2])[2]
    template = create_template(finger, "elastic")
    monitor.observe_presentation(frame, finger, template)
    return template


@pytest.fixture
def monitor(tmp_path):
    create_key(tmp_path)
    return WindowMonitor(tmp_path)


@pytest.fixture
def dirty_monitor(monitor):
    for person in range(1, 13):
        present_image(monitor, render_dirty(person))
    return monitor


def test_dirty_window_is_reported_and_corrected(dirty_monitor):
    reference, image = extract(render_sample(13)), render_dirty(13, 1)
    assert dirty_monitor.needs_cleaning
    corrected = compare(reference, present_image(dirty_monitor, image))
    assert corrected.raw_score > 1.15 * compare(reference, extract(image)).raw_score


def test_capture_enrolled_through_the_dirt_matches_only_its_finger(dirty_monitor):
    reference = dirty_monitor.correct_reference("id", "elastic", lambda: (render_dirty(13), Profile()))
    assert compare(reference, present_image(dirty_monitor, render_dirty(13, 1))).score > 8
    assert not compare(reference, present_image(dirty_monitor, render_dirty(1, 1)))


def test_clean_capture_needs_no_correction(dirty_monitor):
    assert dirty_monitor.correct_reference("id", "elastic", lambda: (render_sample(13), Profile())) is None


def test_pattern_survives_a_restart_and_is_stored_encrypted(dirty_monitor, tmp_path):
    assert (WindowMonitor(tmp_path).pattern.log_gain == dirty_monitor.pattern.log_gain).all()
    assert b"log_gain" not in (tmp_path / PATTERN_FILE_NAME).read_bytes()


def test_cleaning_clears_the_warning_and_the_file(dirty_monitor, tmp_path):
    for person in range(1, 4):
        present_image(dirty_monitor, render_sample(person))
    assert (dirty_monitor.needs_cleaning, (tmp_path / PATTERN_FILE_NAME).exists()) == (False, False)


@pytest.mark.parametrize("person_count", [1, 3, 12])
def test_clean_window_gives_no_pattern(monitor, person_count):
    for index in range(12):
        present_image(monitor, render_sample(1 + index % person_count, index // person_count % 2))
    assert monitor.pattern is None


def test_corrupt_file_is_ignored(monitor, tmp_path, caplog):
    (tmp_path / PATTERN_FILE_NAME).write_bytes(b"corrupt" * 9)
    assert WindowMonitor(tmp_path).pattern is None
    assert "learned again" in caplog.text
