import asyncio
import signal

import pytest
from typer.testing import CliRunner

from agent.cli import app
from crossvein import InputError
from tests.support.cli import run_cli
from tests.support.decisions import DECISION_TOPIC, run_door_process, wait_for_line
from tests.support.scanner import ScriptedScanner


async def test_a_scanner_s_match_runs_the_command(online, enrolled, mosquitto, tmp_path):
    enrolled("a", 1)
    scanner = ScriptedScanner(online.apply_overrides(mqtt={"decision_lifetime_s": 100}))
    (tmp_path / "key.pem").write_text(scanner.read_public_key())
    options = ("--exec", 'echo "command for $CROSSVEIN_PERSON"')
    async with (
        run_door_process(mosquitto.url, tmp_path / "key.pem", tmp_path / "door", *options) as door,
        scanner.run(),
    ):
        await wait_for_line(door.stderr, "waiting for matches")
        await scanner.present_finger(1)
        assert await wait_for_line(door.stdout, "open") == "open for a\n"
        door.send_signal(signal.SIGTERM)
        assert (await door.stdout.read(), await door.wait()) == (b"command for a\n", 0)


async def test_site_exclude_stops_a_stolen_key_from_opening_the_door(config, enrolled, mosquitto, tmp_path):
    def run_command(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout

    enrolled("a", 1)
    operator_key, invitation, door_key = (tmp_path / name for name in ("operator", "invitation", "door.key"))
    run_command("site", "create", operator_key, "--broker", mosquitto.url)
    run_command("site", "invite", "door", "--key", operator_key, "--out", invitation)
    run_command("site", "join", invitation, "--data", config.data)
    door_key.write_text(run_command("key", "--site", "--data", config.data))
    # Without a broker the scanner never learns of its exclusion, as in a thief's hands.
    scanner = ScriptedScanner(config.apply_overrides(mqtt={"decision_lifetime_s": 100}))
    async with (
        run_door_process(mosquitto.url, door_key, tmp_path / "door") as door,
        scanner.run(),
        mosquitto.broker.open_client() as client,
    ):
        await wait_for_line(door.stderr, "waiting for matches")
        await client.publish(DECISION_TOPIC, (await scanner.present_finger(1)).model_dump_json(), 1)
        await wait_for_line(door.stdout, "open for a")
        await asyncio.to_thread(run_cli, "site", "exclude", "door", "--key", operator_key)
        await client.publish(DECISION_TOPIC, (await scanner.present_finger(1)).model_dump_json(), 1)
        await wait_for_line(door.stderr, "ignored a decision: the site has excluded")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--scanner", "#"], "an id is"),
        (["--scanner", "door", "--lock-pin", "2"], "GPIO 2 cannot be an output"),
        (["--scanner", "door"], "not a scanner's public key"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(app, ["door", "--public-key", __file__, *arguments], catch_exceptions=False)


def test_a_site_key_needs_a_site(config, enrolled):
    enrolled("a", 1)
    with pytest.raises(InputError, match="is in no site"):
        CliRunner().invoke(app, ["key", "--site", "--data", str(config.data)], catch_exceptions=False)
