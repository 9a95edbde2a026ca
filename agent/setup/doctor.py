"""Checks each component of a scanner, and reports what to fix."""

import asyncio
import ctypes
import secrets
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

from agent.config import Config
from agent.devices import create_capture_device, get_scanner_id
from agent.messages.topics import ScannerTopics
from agent.mqtt.connection import BrokerConnector, publish_and_confirm
from agent.setup.check_result import CheckResult, create_result
from agent.setup.device_checks import check_device
from agent.setup.door_checks import check_door
from crossvein import InputError

# adjtimex(2)'s result while the clock is not synchronised.
_TIME_ERROR = 5
_SECONDS_PER_DAY = 86_400


async def run_checks(config: Config) -> AsyncIterator[CheckResult]:
    """Yield the result of each check as it finishes."""
    yield (runtime_result := await _check_runtime())
    if runtime_result.result == "ok":
        async for result in _check_capture_device(config):
            yield result
    if config.camera:
        async for result in check_door(config.door, config.osdp):
            yield result
    yield await _check_broker(config)
    yield _check_clock()


async def _check_runtime() -> CheckResult:
    """Load a model in a child process, because a build for another CPU crashes on import."""
    script = "from crossvein.onnx_model import load_bundled_model; load_bundled_model('outline')"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, stderr=asyncio.subprocess.DEVNULL
    )
    succeeded = await process.wait() == 0
    observation = "loads a model" if succeeded else f"fails with exit status {process.returncode}"
    return create_result("onnxruntime", succeeded, observation, "reinstall crossvein to upgrade it")


async def _check_capture_device(config: Config) -> AsyncIterator[CheckResult]:
    try:
        device, population = create_capture_device(config)
    except InputError as error:
        yield CheckResult("drivers", "problem", str(error))
        return
    if population:
        yield CheckResult("hardware", "warning", "none is configured, so these checks use a simulation")
        population.pin_motionless_finger()
    async for result in check_device(device, config.capture):
        yield result


async def _check_broker(config: Config) -> CheckResult:
    """A broker may deny a topic silently, so the check waits to receive its own message."""
    if config.mqtt.broker is None:
        return CheckResult("broker", "warning", "mqtt.broker is not set, so a real scanner publishes nothing")
    scanner_id = get_scanner_id(config, "live" if config.camera else "simulated")
    topic = ScannerTopics(scanner_id).format_echo(secrets.token_hex(4))
    try:
        async with BrokerConnector(config.mqtt).connect_once() as client:
            await publish_and_confirm(client, topic, b"?")
    except InputError as error:
        return CheckResult("broker", "problem", str(error))
    return CheckResult("broker", "ok", f"{config.mqtt.broker} delivers the messages of {scanner_id}")


def _check_clock() -> CheckResult:
    now = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    remedy = "the expiry of decisions and requests depends on it, so run `timedatectl set-ntp true`"
    if time.time() < Path(__file__).stat().st_mtime - _SECONDS_PER_DAY:
        return CheckResult("clock", "problem", f"{now} is before this program was installed: {remedy}")
    # With a zeroed structure, adjtimex only reads the state.
    if (
        sys.platform == "linux"
        and ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) == _TIME_ERROR
    ):
        return CheckResult("clock", "warning", f"{now}, but it is not synchronised: {remedy}")
    return CheckResult("clock", "ok", now)
