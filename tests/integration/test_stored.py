"""Every stored format opens whole. Never regenerate a sample: add one for each new format.

The samples hold the simulated fingers 1 and 2, in 8 and 16 bits.
"""

import base64
import json
import shutil

import pytest

from agent.gallery.backup import restore_backup
from agent.gallery.gallery import Gallery
from agent.gallery.pattern_file import PATTERN_FILE_NAME, read_fixed_pattern
from agent.site.operator import OperatorKey
from tests.support.environment import ROOT
from tests.support.gallery import (
    get_person,
    identify_person,
    list_people,
    load_images,
    read_audit,
    run_operation,
)
from tests.support.site import MemorySite

STORED_DIRECTORY = ROOT / "tests/stored"
CURRENT_SAMPLES = ("format-3", "backup-2", "site-2.json")


def open_sample(name, data_directory):
    if name.startswith("site"):
        sample, site = json.loads((STORED_DIRECTORY / name).read_text()), MemorySite(data_directory.parent)
        site.operator_key = OperatorKey.model_validate(sample["operator_key"])
        site.messages = {topic: base64.b64decode(content) for topic, content in sample["messages"].items()}
        site.synchronise(site.add_scanner(data_directory.name))
    elif name.startswith("backup"):
        restore_backup(Gallery(data_directory), STORED_DIRECTORY / name, "a stored sample")
    else:
        shutil.copytree(STORED_DIRECTORY / name, data_directory)


@pytest.mark.parametrize(
    ("name", "groups"),
    [("format-1", ()), *((name, ("staff",)) for name in ("format-2", "backup-1", *CURRENT_SAMPLES))],
)
def test_sample_opens_whole_and_matches(config, enrolled, name, groups):
    open_sample(name, config.data)
    assert [identify_person(config.data, person) for person in (1, 2, 3)] == ["Zoë", "b", None]
    people = {summary.person: (summary.fingers, summary.groups) for summary in list_people(config.data)}
    assert people == {"Zoë": ({"index": 1}, groups), "b": ({"index": 1}, groups)}
    assert sorted(image.max() for image in load_images(config.data)) == [171, 2768]
    assert enrolled("c", 3) == 3


@pytest.mark.parametrize("name", CURRENT_SAMPLES)
def test_sample_keeps_attributes_settings_and_tombstones(config, name):
    open_sample(name, config.data)
    person, (schedule,) = get_person(config.data, "b"), run_operation(config.data, "schedules").schedules
    assert (person.credential_number, person.valid_until) == (7, "2999-01-01T00:00:00+00:00")
    assert (schedule.group, schedule.hours, schedule.timezone) == ("staff", "daily 0-24", "Europe/Berlin")
    assert run_operation(config.data, "retention").retention_days == 36_500
    assert sum(bool(state.removal) for state in Gallery(config.data).load_catalog().states.values()) == 1


@pytest.mark.parametrize("name", ["format-3", "site-2.json"])
def test_sample_keeps_its_audit_entries(config, name):
    open_sample(name, config.data)
    entries = read_audit(config.data, scanner="sample", event="enroll")
    assert [entry.person for entry in entries] == ["Zoë", "a", "(removed)"]


def test_fixed_pattern_sample_opens(config):
    open_sample("format-3", config.data)
    shutil.copy(STORED_DIRECTORY / "fixed-pattern-1.bin", config.data / PATTERN_FILE_NAME)
    pattern = read_fixed_pattern(config.data)
    assert (pattern.log_gain.tolist(), pattern.radius_px, pattern.contrast) == ([[0.25] * 8] * 6, 12, 0.01)
