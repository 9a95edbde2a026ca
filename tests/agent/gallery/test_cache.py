import numpy as np
import pytest

from agent.gallery.capture import CachedTemplate, SerializedCapture, encode_png
from agent.gallery.gallery import Gallery
from tests.support.gallery import (
    create_sample,
    execute_sql,
    flip_bit,
    get_person,
    identify_person,
    open_cache,
    run_operation,
)


def test_cache_follows_changes_of_other_processes(config, enrolled):
    cache = open_cache(config.data)
    enrolled("a", 1)
    cache.load_all()
    assert len(cache.get_references().references) == 3
    run_operation(config.data, "remove", "a")
    cache.load_cached()
    assert not cache.get_references().references


def test_corrupt_template_is_rebuilt(config, enrolled):
    enrolled("a", 1, [0])
    flip_bit(config.data / "gallery.db", "templates", "template")
    assert identify_person(config.data, 1) == "a"


@pytest.mark.parametrize("is_current_version", [False, True])
def test_template_of_another_version_or_a_malformed_one_is_rebuilt(config, enrolled, is_current_version):
    enrolled("a", 1, [0])
    gallery, other = Gallery(config.data), create_sample(2).template
    template = CachedTemplate(
        "elastic", *((other.version, b"junk") if is_current_version else ("older", other.to_bytes()))
    )
    with gallery.open_store(write=True) as store:
        store.put_template(store.list_capture_ids()[0], template)
    assert [identify_person(config.data, person) for person in (1, 2)] == ["a", None]


def test_rebuilt_templates_are_cached(config, enrolled):
    enrolled("a", 1)
    execute_sql(config.data / "gallery.db", "DELETE FROM templates")
    open_cache(config.data)
    assert execute_sql(config.data / "gallery.db", "SELECT count(*) FROM templates") == [(3,)]


def test_unusable_capture_is_kept_and_counted(config, enrolled):
    enrolled("a", 1)
    blank, gallery = np.full((50, 60), 3000, np.uint16), Gallery(config.data)
    with gallery.edit("test") as transaction:
        metadata = next(iter(gallery.catalog.captures.values()))
        transaction.add_capture(SerializedCapture("blank", metadata, encode_png(blank)))
    assert identify_person(config.data, 1) == "a"
    person = get_person(config.data, "a")
    assert (person.captures, person.unusable_captures) == (4, 1)
    assert np.array_equal(gallery.load_capture("blank")[0], blank)
