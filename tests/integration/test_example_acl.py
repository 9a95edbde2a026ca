"""examples/mosquitto.acl, in a Mosquitto with TLS and passwords."""

import asyncio
import json
import subprocess

import pytest
from typer.testing import CliRunner

from agent.cli import app
from agent.config import MqttConfig
from agent.errors import BrokerError
from agent.messages.requests import Operation
from agent.mqtt.client import PublishDeniedError
from agent.mqtt.connection import BrokerConnector
from agent.requests.client import send_request
from agent.site.operator import OperatorKey
from tests.support.broker import Mosquitto, receive_message
from tests.support.environment import ROOT, find_program
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import wait_until

USERS = ("front-door", "operator", "door-controller", "homeassistant")


@pytest.fixture
def create_login(tmp_path):
    """Return a function that gives a user's `[mqtt]` table."""
    certificate, key, passwords = (tmp_path / name for name in ("cert.pem", "key.pem", "passwords"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run([find_program("openssl"), *request.split()], cwd=tmp_path, check=True, capture_output=True)
    passwords.write_text("".join(f"{user}:s3cret-{user}\n" for user in USERS))
    subprocess.run([find_program("mosquitto_passwd"), "-U", passwords], check=True)
    settings = f"user root\ncertfile {certificate}\nkeyfile {key}\npassword_file {passwords}\n"

    def create(user, password=None):
        (tmp_path / user).write_text(f"{password or f's3cret-{user}'}\r\n")
        url = broker.url.replace("mqtt", "mqtts")
        return {"broker": url, "username": user, "password_file": tmp_path / user, "ca_file": certificate}

    with Mosquitto(tmp_path, f"{settings}acl_file {ROOT / 'examples/mosquitto.acl'}") as broker:
        yield create


def create_connector(login):
    return BrokerConnector(MqttConfig(**login))


async def test_each_user_has_the_rights_that_it_needs(config, create_login, enrolled, tmp_path):
    enrolled("a", 1)
    key_file, invitation = str(tmp_path / "operator.key"), str(tmp_path / "invitation")
    for arguments in (
        ["create", key_file],
        ["invite", "front-door", "--key", key_file, "--out", invitation],
        ["join", invitation, "--data", str(config.data)],
    ):
        assert CliRunner().invoke(app, ["site", *arguments], catch_exceptions=False).exit_code == 0
    config = config.apply_overrides(mqtt=create_login("front-door") | {"decision_lifetime_s": 100})
    async with (
        create_connector(create_login("door-controller")).open_client() as door,
        create_connector(create_login("homeassistant")).open_client() as home_assistant,
    ):
        for client in (door, home_assistant):
            await client.subscribe("#", qos=1)
        async with ScriptedScanner(config, scanner_id="front-door").run() as scanner:
            await wait_until(lambda: scanner.application.state.site == "in_step")
            await receive_message(home_assistant, "config")
            await scanner.present_finger(1)
            assert json.loads((await asyncio.wait_for(anext(door.messages), 30)).payload)["person"] == "a"
            await receive_message(home_assistant, "event", lambda event: event["outcome"] == "match")
            operator = OperatorKey.model_validate_json((tmp_path / "operator.key").read_text())
            connector = create_connector(create_login("operator"))
            assert (await send_request(connector, operator, "front-door", Operation(verb="list"), print)).ok
            assert scanner.application.state.fault is None
        assert not len(door.messages)


@pytest.mark.parametrize("user", USERS[1:])
async def test_only_the_scanner_may_publish_its_decisions(create_login, user):
    async with create_connector(create_login(user)).open_client() as client:
        for topic in ("crossvein/front-door/decision", "crossvein/front-door/event"):
            with pytest.raises(PublishDeniedError):
                await client.publish_checked(topic, "{}")


async def test_a_wrong_password_is_named_but_not_shown(create_login):
    with pytest.raises(BrokerError, match="Not authorized") as raised:
        async with create_connector(create_login("front-door", "s3cret-wrong")).connect_once():
            pass
    assert "s3cret" not in str(raised.value)
