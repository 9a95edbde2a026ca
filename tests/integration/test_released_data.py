"""Everything that release 0.1 stored opens whole. tests/stored/release-0.1/expected.json lists it."""

import asyncio
import base64
import csv
import hashlib
import io
import json
import shutil
import tomllib

import pytest

import crossvein
from tests.support.broker import read_retained_messages, subscribe_to
from tests.support.environment import ROOT
from tests.support.gallery import load_images
from tests.support.released import (
    PROBE_DIRECTORY,
    RELEASE_DIRECTORY,
    copy_data_directory,
    read_released_json,
    run_in_process,
    run_json_command,
    select_released_fields,
)

EXPECTED = read_released_json("expected.json")
DATA_DIRECTORIES = EXPECTED["data_directories"]
RETAINED_MESSAGES = read_released_json("retained-messages.json")
CALIBRATION_DIRECTORY = RELEASE_DIRECTORY / "calibration"
SITE_PROBES = {"alice-right-index", "alice-left-index", "zoe", "darcy-u2019", "darcy-u0027", "carol"}
OFFLINE_PROBES = {"bob-removed", "carol-removed", "erin"}
RELEASED_DESCRIPTOR_SHA256 = "cc431fccb953da42fcc680fb12b783e24b159903365f223aed9bc2e72b4c87be"


def list_people(data_directory):
    return run_json_command("people", "list", "--data", data_directory)[0]


def assert_same_gallery(data_directory, stored_name):
    """Assert that the people, and every pixel of their captures, equal those of `stored_name`."""
    expected = DATA_DIRECTORIES[stored_name]
    assert select_released_fields(list_people(data_directory), expected["people"]) == expected["people"]
    digests = [hashlib.sha256(image.tobytes()).hexdigest() for image in load_images(data_directory)]
    assert sorted(digests) == sorted(capture["pixels_sha256"] for capture in expected["captures"])


def identify_probes(data_directory):
    """Return the result for each stored probe, keyed by its file's stem."""
    paths = [PROBE_DIRECTORY / name for name in EXPECTED["probes"]]
    results = run_json_command("identify", *paths, "--data", data_directory, exit_code=1)
    return {path.stem: result for path, result in zip(paths, results, strict=True)}


def assert_matches_only(data_directory, probe_names):
    matches = {
        name: {"person": result["person"], "finger": result["finger"]}
        for name, result in identify_probes(data_directory).items()
        if result["outcome"] == "match"
    }
    assert matches == {name: EXPECTED["probes"][f"{name}.png"] for name in probe_names}


def sync_site(data_directory, broker, exit_code=0):
    return run_in_process(
        "site", "sync", "--broker", broker.url, "--data", data_directory, exit_code=exit_code
    )


def join_site(data_directory, invitation=RELEASE_DIRECTORY / "new-door.invitation"):
    run_in_process("site", "join", invitation, "--data", data_directory)


def restore_backup(data_directory):
    passphrase_file = data_directory.with_name("passphrase")
    passphrase_file.write_text(EXPECTED["backup_passphrase"], encoding="utf-8")
    backup = RELEASE_DIRECTORY / "gallery.backup"
    run_in_process("restore", backup, "--passphrase-file", passphrase_file, "--data", data_directory)


@pytest.fixture
def site_broker(mosquitto):
    """A broker that holds the released site's retained messages."""

    async def publish_messages():
        async with subscribe_to(mosquitto, "unused") as client:
            for topic, payload in RETAINED_MESSAGES.items():
                await client.publish(topic, base64.b64decode(payload), qos=1, retain=True)

    asyncio.run(publish_messages())
    return mosquitto


@pytest.fixture
def operator_key(tmp_path):
    return shutil.copy(RELEASE_DIRECTORY / "operator.key", tmp_path)


@pytest.mark.parametrize("name", DATA_DIRECTORIES)
def test_gallery_keeps_people_and_captures(tmp_path, name):
    assert_same_gallery(copy_data_directory(name, tmp_path), name)


@pytest.mark.parametrize(
    ("name", "probe_names"),
    [("front-door", SITE_PROBES), ("back-door", SITE_PROBES), ("side-door", OFFLINE_PROBES)],
)
def test_gallery_matches_only_its_enrolled_fingers(tmp_path, name, probe_names):
    assert_matches_only(copy_data_directory(name, tmp_path), probe_names)


@pytest.mark.parametrize("name", DATA_DIRECTORIES)
def test_signing_key_is_unchanged(tmp_path, name):
    result = run_in_process("key", "--data", copy_data_directory(name, tmp_path))
    assert result.stdout == DATA_DIRECTORIES[name]["public_key"]


@pytest.mark.parametrize("name", DATA_DIRECTORIES)
def test_audit_log_keeps_every_entry(tmp_path, name):
    expected = DATA_DIRECTORIES[name]["audit"]
    output = run_in_process("audit", "--data", copy_data_directory(name, tmp_path)).stdout
    rows = list(csv.DictReader(io.StringIO(output)))
    assert select_released_fields(rows[: len(expected)], expected) == expected


@pytest.mark.parametrize(
    ("person", "own_probe", "other_probe"),
    [("D’Arcy", "darcy-u2019", "darcy-u0027"), ("D'Arcy", "darcy-u0027", "darcy-u2019")],  # noqa: RUF001
)
class TestConfusableNames:
    def test_verification_distinguishes_them(self, tmp_path, person, own_probe, other_probe):
        data_directory = copy_data_directory("front-door", tmp_path)
        for probe, exit_code in ((own_probe, 0), (other_probe, 1)):
            path = PROBE_DIRECTORY / f"{probe}.png"
            run_in_process("verify", person, path, "--data", data_directory, exit_code=exit_code)

    def test_removal_keeps_the_other_person(self, tmp_path, person, own_probe, other_probe):
        data_directory = copy_data_directory("front-door", tmp_path)
        run_in_process("people", "remove", person, "--data", data_directory)
        assert_matches_only(data_directory, SITE_PROBES - {own_probe})


def test_backup_restores_people_and_captures(tmp_path):
    restore_backup(tmp_path / "data")
    assert_same_gallery(tmp_path / "data", "front-door")


def test_restored_backup_matches_only_after_leaving_the_site(tmp_path):
    restore_backup(tmp_path / "data")
    assert_matches_only(tmp_path / "data", set())
    run_in_process("site", "leave", "--data", tmp_path / "data")
    assert_matches_only(tmp_path / "data", SITE_PROBES)


def test_backup_carries_its_removals(tmp_path):
    data_directory = copy_data_directory("side-door", tmp_path)
    restore_backup(data_directory)
    run_in_process("site", "leave", "--data", data_directory)
    assert_matches_only(data_directory, SITE_PROBES | {"erin"})


def test_restored_gallery_still_awaits_its_site(tmp_path):
    result = identify_probes(copy_data_directory("restored", tmp_path))["bob-removed"]
    assert (result["outcome"], result["reason"]) == ("no_match", "awaiting_site")


def test_restored_gallery_receives_removals_on_joining(tmp_path, site_broker):
    data_directory = copy_data_directory("restored", tmp_path)
    join_site(data_directory)
    sync_site(data_directory, site_broker)
    assert_matches_only(data_directory, SITE_PROBES)


def test_invited_scanner_imports_the_retained_messages(tmp_path, site_broker):
    invitation = tmp_path / "new-door.invitation"
    invitation.write_text(json.dumps(read_released_json(invitation.name) | {"broker": site_broker.url}))
    join_site(tmp_path / "data", invitation)
    run_in_process("site", "sync", "--data", tmp_path / "data")
    assert_same_gallery(tmp_path / "data", "front-door")
    assert_matches_only(tmp_path / "data", SITE_PROBES)


def test_member_refills_an_empty_broker_under_the_released_topics(tmp_path, mosquitto):
    # Each topic is the HMAC of a record's JSON, so this pins the record's field names and order.
    sync_site(copy_data_directory("front-door", tmp_path), mosquitto)
    assert asyncio.run(read_retained_messages(mosquitto)).keys() >= RETAINED_MESSAGES.keys()


def test_synchronised_member_is_unchanged_by_the_retained_messages(tmp_path, site_broker):
    data_directory = copy_data_directory("back-door", tmp_path)
    sync_site(data_directory, site_broker)
    assert_same_gallery(data_directory, "back-door")


def test_offline_member_receives_the_new_key_and_merges_both_ways(tmp_path, site_broker):
    for name in ("side-door", "back-door"):
        data_directory = copy_data_directory(name, tmp_path)
        sync_site(data_directory, site_broker)
        assert_matches_only(data_directory, SITE_PROBES | {"erin"})


def test_removal_of_a_released_person_reaches_another_member(tmp_path, site_broker):
    front_door, back_door = (copy_data_directory(name, tmp_path) for name in ("front-door", "back-door"))
    run_in_process("people", "remove", "Carol", "--data", front_door)
    sync_site(front_door, site_broker)
    sync_site(back_door, site_broker)
    assert_matches_only(back_door, SITE_PROBES - {"carol"})


def test_operator_key_invites_a_scanner(tmp_path, site_broker, operator_key):
    invitation = tmp_path / "gate.invitation"
    run_in_process("site", "invite", "gate", "--key", operator_key, "--out", invitation)
    join_site(tmp_path / "data", invitation)
    sync_site(tmp_path / "data", site_broker)
    assert_same_gallery(tmp_path / "data", "front-door")


def test_operator_key_excludes_only_the_named_member(tmp_path, site_broker, operator_key):
    run_in_process("site", "exclude", "back-door", "--key", operator_key, "--broker", site_broker.url)
    sync_site(copy_data_directory("front-door", tmp_path), site_broker)
    assert "excluded" in sync_site(copy_data_directory("back-door", tmp_path), site_broker, 2).stderr


def compare_probes(matcher_file, exit_code):
    paths = (PROBE_DIRECTORY / name for name in ("carol.png", "erin.png"))
    return run_in_process("compare", *paths, "--matcher", matcher_file, "--json", exit_code=exit_code)


@pytest.mark.parametrize("name", ["miura.toml", "embedding.toml"])
def test_matcher_file_is_still_calibrated(name):
    # miura.toml sets every preprocessing field, so its `fitted_for` pins their names and order.
    result = json.loads(compare_probes(CALIBRATION_DIRECTORY / name, exit_code=1).stdout)
    assert result["outcome"] == "no_match"
    assert 0 <= result["score"] < result["threshold"]


def test_elastic_calibration_is_valid_exactly_while_its_model_is_unchanged():
    path = CALIBRATION_DIRECTORY / "elastic.toml"
    model = (ROOT / "exported_models/descriptor.onnx").read_bytes()
    if hashlib.sha256(model).hexdigest() == RELEASED_DESCRIPTOR_SHA256:
        assert json.loads(compare_probes(path, exit_code=1).stdout)["outcome"] == "no_match"
    else:
        assert "fit-scores" in compare_probes(path, exit_code=2).stderr


def test_scanner_profile_keeps_every_value():
    path = CALIBRATION_DIRECTORY / "profile.toml"
    expected, profile = tomllib.loads(path.read_text()), crossvein.read_profile(path)
    assert {key: getattr(profile, key) for key in expected} == expected
