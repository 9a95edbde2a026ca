from agent.door.command import DoorCommand
from tests.support.decisions import create_decision


async def run_command(command, person="a", **options):
    async with DoorCommand(command, **options) as door_command:
        door_command.start(create_decision(person))


async def test_a_name_reaches_the_command_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await run_command('sleep 0.1; printf %s "$CROSSVEIN_PERSON" > name', name := "$(touch x); `touch y` 'Zoë")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("name", name)]


async def test_the_broker_s_password_is_not_passed_on(capfd, monkeypatch):
    monkeypatch.setenv("CROSSVEIN_MQTT_PASSWORD", "secret")
    await run_command("echo ${CROSSVEIN_MQTT_PASSWORD-unset}")
    assert capfd.readouterr().out == "unset\n"


async def test_a_failure_is_logged(caplog):
    await run_command("exit 7")
    assert caplog.messages == ["the command failed with exit status 7"]


async def test_a_hung_command_is_terminated(caplog):
    await run_command("sleep 1000", timeout_s=0.05)
    assert "sending SIGTERM" in caplog.text
