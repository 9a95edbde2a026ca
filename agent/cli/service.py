"""The `run` command."""

import asyncio
import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from agent.app import Application, create_application
from agent.cli.console import ExitCode, print_diagnostic, run_until_signal
from agent.cli.formatting import print_result
from agent.cli.options import AsJson, BrokerUrl, ConfigFile, DataDirectory, MatcherName, ProfileFile
from agent.config import load_config
from agent.devices import create_capture_device, get_scanner_id
from agent.errors import BrokerError
from agent.messages.broker_address import BrokerAddress
from agent.mqtt.publisher import MqttPublisher
from agent.site.membership import resolve_broker
from crossvein.errors import InputError

_BROKER_TIMEOUT_S = 15


def run_agent(
    scanner_id: Annotated[
        str | None, Option("--id", metavar="ID", help="The scanner's name in its topics.")
    ] = None,
    broker: BrokerUrl = None,
    replay_directory: Annotated[
        Path | None, Option("--replay", metavar="DIR", help="Present these images in place of a camera.")
    ] = None,
    once: Annotated[
        bool, Option("--once", help="Exit when the replay's last decision has reached the broker.")
    ] = False,
    matcher: MatcherName = None,
    profile: ProfileFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run the scanner, and publish a decision for each finger."""
    if once and not replay_directory:
        raise InputError("--once needs --replay DIR")
    config = load_config(config_file, data_directory, matcher, profile).apply_overrides(id=scanner_id)
    config = resolve_broker(config, broker)
    device, population = create_capture_device(config, replay_directory, once)
    resolved_id, on_decision = (
        scanner_id or get_scanner_id(config, device.origin),
        partial(print_result, as_json=as_json),
    )

    async def run_application() -> None:
        async with create_application(
            config, device, population, resolved_id, on_decision, with_page=not once
        ) as (application, page_address):
            _print_addresses(application, page_address)
            if once and application.publisher:
                await _run_until_delivered(application, application.publisher)
            else:
                await application.run()

    run_until_signal(run_application(), ExitCode.DONE)


async def _run_until_delivered(application: Application, publisher: MqttPublisher) -> None:
    """Run a replay to its end. Raises `BrokerError` unless the broker has taken every decision."""
    async with asyncio.TaskGroup() as task_group:
        replay, deadline = task_group.create_task(application.run()), time.monotonic() + _BROKER_TIMEOUT_S
        while not replay.done():
            await asyncio.wait([replay], timeout=0.1)
            fault = publisher.fault
            if fault and publisher.denied_decision_count:
                raise BrokerError(fault.message)
            if fault is None or fault.code != "broker_unreachable":
                deadline = time.monotonic() + _BROKER_TIMEOUT_S
            elif time.monotonic() > deadline:
                raise BrokerError(f"no connection for {_BROKER_TIMEOUT_S} s to {fault.message}")
    if lost_count := publisher.expired_decision_count + publisher.denied_decision_count:
        raise BrokerError(f"{lost_count} decisions did not reach {application.config.mqtt.broker} in time")


def _print_addresses(application: Application, page_address: str | None) -> None:
    if (url := application.config.mqtt.broker) and application.publisher:
        host, port, _ = BrokerAddress.parse(url)
        topic_filter = application.publisher.topics.format_topic("#")
        print_diagnostic(f"Watch with: mosquitto_sub -h {host} -p {port} -v -t '{topic_filter}'")
    else:
        print_diagnostic("No broker is configured, so nothing is published.")
    if page_address:
        # The address contains the token, which must not be logged.
        print_diagnostic(
            f"Page: {page_address}" if sys.stderr.isatty() else "`crossvein page` prints the page's address."
        )
    elif not application.config.page.enabled and application.config.monitoring.port is None:
        print_diagnostic("The page is disabled, so /health and /metrics are not served; set monitoring.port.")
