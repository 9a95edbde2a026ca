from contextlib import contextmanager

import pytest

from agent.setup.doctor import run_checks
from tests.support.broker import Mosquitto
from tests.support.cli import parse_json_lines, run_cli


@contextmanager
def run_broker_with_acl(directory, allowed_topic):
    (directory / "acl").write_text(f"topic readwrite {allowed_topic}\n")
    broker = Mosquitto(directory, f"allow_anonymous true\nuser root\nacl_file {directory / 'acl'}")
    broker.start()
    try:
        yield broker
    finally:
        broker.stop()


def write_missing_camera_config(directory):
    (directory / "crossvein.toml").write_text(
        f'camera = {{driver = "v4l2", device = "{directory}/none"}}\nlights.driver = "always-on"'
    )


def test_simulation_passes_on_the_topic_that_it_uses(tmp_path, invoke_command, monkeypatch):
    # The simulator's frame rate depends on the machine's load.
    monkeypatch.setattr("agent.setup.device_checks.MIN_FPS", 0)
    with run_broker_with_acl(tmp_path, "crossvein/door-simulated/#") as broker:
        (tmp_path / "crossvein.toml").write_text(f'id = "door"\nmqtt.broker = "{broker.url}"')
        process = invoke_command("doctor", "--data", tmp_path, "--json")
    results = {line["check"]: line["result"] for line in parse_json_lines(process.stdout)}
    assert process.exit_code == 0
    assert results["hardware"] == "warning"
    assert {
        results[name] for name in ("onnxruntime", "camera", "light 8 of 8", "banding", "exposure", "broker")
    } == {"ok"}


async def test_denied_topic_is_a_problem(tmp_path, config):
    with run_broker_with_acl(tmp_path, "crossvein/door-simulated/#") as broker:
        live_config = config.model_validate(
            {
                "id": "door",
                "data": config.data,
                "mqtt": {"broker": broker.url},
                "camera": {"driver": "v4l2", "device": str(tmp_path / "none")},
                "lights": {"driver": "always-on"},
            }
        )
        results = {result.check: result async for result in run_checks(live_config)}
    assert results["broker"].result == "problem"
    assert "crossvein/door/" in results["broker"].message


@pytest.mark.parametrize("command", [["doctor"], ["enroll", "a"]])
def test_missing_camera_is_an_error_and_never_simulated(tmp_path, command):
    write_missing_camera_config(tmp_path)
    process = run_cli(*command, "--data", tmp_path)
    assert process.returncode == 2
    assert "cannot open the camera" in process.stdout + process.stderr
