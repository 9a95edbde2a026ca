from agent.access.window_monitor import WindowMonitor
from agent.gallery.gallery import Gallery
from crossvein import compare
from tests.agent.access.test_window_monitor import present_image, render_dirty
from tests.support.gallery import create_sample, open_cache


def test_enrolment_through_a_dirty_window_uses_the_learned_pattern(cli, saved, tmp_path):
    def enroll_and_score(directory_name):
        cli(f"enroll Alice dirty.png --data {directory_name}")
        (reference,) = open_cache(tmp_path / directory_name).get_references().references
        return compare(reference.template, create_sample(13, 1).template).raw_score

    saved("dirty.png", render_dirty(13))
    monitor = WindowMonitor(Gallery(tmp_path / "learned").create().directory)
    for person in range(1, 13):
        present_image(monitor, render_dirty(person))
    assert enroll_and_score("learned") > 1.05 * enroll_and_score("new")
