"""A site whose scanners are upgraded one at a time, with the code of release 0.1 from the git history."""

import asyncio
import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support.broker import receive_message, subscribe_to
from tests.support.environment import ROOT
from tests.support.gallery import count_captures, get_person, list_people
from tests.support.site import cli, site
from tests.support.tasks import wait_until

__all__ = ["cli", "site"]
pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]
RELEASED_COMMIT = "73c1dd9"
COMMAND = [sys.executable, "-c", "from agent.cli import main; main()"]


@pytest.fixture(scope="module")
def released_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(directory)}


@pytest.fixture
def old(cli, released_environment):
    """Like `cli`, with release 0.1."""

    def run_released(line, exit_code=0):
        environment = os.environ | released_environment
        result = subprocess.run(
            [*COMMAND, *shlex.split(line)], env=environment, capture_output=True, text=True
        )
        assert result.returncode == exit_code, result.stderr
        return result

    return run_released


@pytest.fixture(autouse=True)
def create_released_site(old, mosquitto):
    """Scanners `new` and `old` of release 0.1, which both know Alice, with two fingers."""
    old(f"site create site.key --broker {mosquitto.url}")
    for name in ("new", "old"):
        old(f"site invite {name} --key site.key")
        old(f"site join {name}.invitation --data {name}")
    old("enroll Alice X.png --finger left --group staff --data new")
    old("enroll Alice Y.png --finger right --data new")
    old("site sync --data old")


def synchronise_old(old):
    old("site sync --data old")
    return {
        person["person"]: person["groups"]
        for person in json.loads(old("people list --json --data old").stdout)
    }


def test_changes_cross_both_ways_and_the_last_upgrade_converges(cli, old, tmp_path):
    cli("people groups Alice gym lab --data new")
    assert synchronise_old(old) == {"Alice": ["gym", "lab"]}
    old("enroll Bob Z.png --data old")
    cli("site sync --data new")
    cli("verify Bob Z2.png --data new")
    cli("people remove Alice --data new")
    assert synchronise_old(old) == {"Bob": []}
    old("enroll Alice X.png --data old")
    old("people remove Bob --data old")
    assert "release 0.1" in cli("enroll Carol Y.png --data new").stderr
    assert count_captures(tmp_path / "new") == {"Alice": 1, "Carol": 1}
    assert synchronise_old(old) == {"Alice": []}

    for name in ("old", "new"):
        cli(f"site sync --data {name}")
    assert list_people(tmp_path / "old") == list_people(tmp_path / "new")
    cli("site finish-upgrade --data old")
    cli("site sync --data new")
    assert cli("people suspend Alice --data new").stderr == ""


def test_old_scanner_accepts_captures_that_an_upgraded_one_refills(cli, old, mosquitto):
    mosquitto.stop()
    mosquitto.start()
    cli("site invite third --key site.key")
    cli("site exclude old --key site.key")
    cli("site sync --data new")
    old("site join third.invitation --data third")
    old("site sync --data third")
    old("verify Alice X2.png --data third")


def test_offline_changes_of_an_old_scanner_do_not_undo_a_revocation(cli, old, mosquitto, tmp_path):
    mosquitto.stop()
    old("people groups Alice staff gym --data old")
    old("people groups Alice staff vault --data old")
    mosquitto.start()
    cli("people groups Alice --data new")
    synchronise_old(old)
    cli("site sync --data new")
    assert (get_person(tmp_path / "new", "Alice").groups, synchronise_old(old)) == ((), {"Alice": []})


async def test_running_scanners_of_both_releases_come_to_rest(cli, site, released_environment, tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "old/crossvein.toml").write_text("page.enabled = false\nsimulation.replay_pause_s = 3600")
    (tmp_path / "X.png").copy(tmp_path / "images/X.png")
    arguments = ("run", "--id", "old", "--replay", "images", "--data", "old")
    agent = await asyncio.create_subprocess_exec(*COMMAND, *arguments, env=os.environ | released_environment)

    def run_command(line):
        return subprocess.run([*COMMAND, *shlex.split(line)], capture_output=True, text=True)

    try:
        async with subscribe_to(site.mosquitto, "crossvein/old/state") as client:
            await receive_message(client, "state", lambda state: state["site"] == "in_step")
        assert "0.1" in (await asyncio.to_thread(run_command, "site status --data new")).stdout
        result = await asyncio.to_thread(run_command, "request old remove Alice --finger left --key site.key")
        assert (result.returncode, "has changed nothing" in result.stderr) == (2, True)
        async with site.run_replicator(replicator := site.create_replicator(tmp_path / "new")):
            result = await asyncio.to_thread(run_command, "people remove Alice --finger left --data new")
            assert "release 0.1 will not apply" in result.stderr
            await wait_until(lambda: replicator.status == "in_step")
            await asyncio.sleep(3)
            async with subscribe_to(site.mosquitto, "crossvein-site/#") as client:
                await asyncio.sleep(3)
                messages = [await anext(client.messages) for _ in range(len(client.messages))]
        assert [message.topic for message in messages if not message.retain] == []
        assert sum("/capture/" in message.topic.value for message in messages) == 1
    finally:
        agent.terminate()
        await agent.wait()
