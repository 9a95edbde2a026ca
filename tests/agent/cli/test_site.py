import asyncio
import json
import re

import pytest

from tests.support.gallery import count_captures, flip_bit, get_person


@pytest.fixture(autouse=True)
def create_site(cli, mosquitto):
    cli(f"site create site.key --broker {mosquitto.url}")
    for name in "ab":
        cli(f"site invite {name} --key site.key")
    cli("site join a.invitation --data a")


@pytest.fixture
def conflict_output(cli):
    """Join with Bob's finger enrolled as Robert, and return the output of the first synchronisation."""
    cli("enroll Bob X.png --group staff --data a")
    cli("enroll Robert X2.png --group vault --data b")
    cli("site join b.invitation --data b")
    return cli("site sync --data b")


def test_conflict_is_reported_with_a_command_that_resolves_it(cli, tmp_path, conflict_output):
    assert "Unresolved conflicts: 1" in conflict_output.stdout
    assert "ambiguous" in cli("identify X2.png --json --data b", 1).stdout
    cli("site sync --data a")
    assert json.loads(cli("people conflicts --json --data a").stdout)[0]["kind"] == "finger"
    cli(re.search("If it is 'Bob': crossvein (.*)", conflict_output.stderr)[1] + " --data a")
    cli("site sync --data b")
    cli("verify Bob X2.png --data b")
    assert (count_captures(tmp_path / "b"), get_person(tmp_path / "b", "Bob").groups) == (
        {"Bob": 1},
        ("staff",),
    )


@pytest.mark.usefixtures("conflict_output")
def test_people_declared_distinct_are_both_kept(cli, tmp_path):
    cli("people resolve Bob Robert --distinct --data b")
    assert "same finger" not in cli("check --fingers --data b").stdout
    assert count_captures(tmp_path / "b") == {"Bob": 1, "Robert": 1}


def test_removal_erases_a_capture_whose_record_is_missing(cli, site, mosquitto):
    cli("enroll Bob X.png --data a")
    (topic,) = site.list_payload_topics()
    asyncio.run(site.publish_retained({topic.replace("/payload/", "/record/"): b""}))
    cli("people remove Bob --data a")
    assert site.list_payload_topics() == []


def test_removal_without_the_broker_says_what_remains(cli, mosquitto):
    cli("enroll Bob X.png --data a")
    mosquitto.stop()
    assert "the broker keep what was removed" in cli("people remove Bob --data a").stderr


def test_repair_fetches_a_corrupt_image_from_the_site(cli, tmp_path):
    cli("enroll Bob X.png --data a")
    flip_bit(tmp_path / "a/gallery.db", "captures", "image")
    assert "1 people, 1 captures" in cli("check --repair --data a").stdout


def test_status_lists_members_on_a_scanner_and_every_invitation_for_the_operator(cli):
    (member,) = json.loads(cli("site status --json --data a").stdout)
    assert (member["scanner"], member["lag_s"], bool(member["version"])) == ("a", 0, True)
    assert re.search(
        r"\na .* none\nb +0\.1, or never connected +unknown", cli("site status --key site.key").stdout
    )


def test_excluded_scanner_reports_it(cli, tmp_path):
    cli("site exclude a --key site.key")
    assert "excluded" in cli("site sync --data a", 2).stderr
    assert (tmp_path / "site.key").stat().st_mode & 0o077 == 0
