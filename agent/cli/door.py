"""The `door` and `key` commands."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Option

from agent.cli.console import ExitCode, escape_text, print_diagnostic, run_until_signal
from agent.cli.options import AsJson, BrokerUrl, ConfigFile, DataDirectory
from agent.config import FILE_NAME, load_config
from agent.door.command import DoorCommand
from agent.door.controller import DoorController
from agent.door.scanner_key import ScannerKey, SiteReference
from agent.door.service import DoorService
from agent.gallery.gallery import Gallery
from agent.identity import ScannerIdentity
from agent.messages.decision import Decision
from agent.monitoring.systemd import SystemdNotifier
from agent.mqtt.connection import BrokerConnector
from agent.site.membership import load_membership, resolve_broker
from crossvein.errors import InputError
from device_drivers.registry import create_door_devices


def run_door(
    scanner_id: Annotated[str, Option("--scanner", metavar="ID", help="The scanner at this door.")],
    key_file: Annotated[
        Path, Option("--public-key", metavar="FILE", help="The output of `crossvein key` on that scanner.")
    ],
    command: Annotated[
        str | None,
        Option("--exec", metavar="COMMAND", help="A shell command. The name is in $CROSSVEIN_PERSON."),
    ] = None,
    lock_pin: Annotated[int | None, Option(metavar="GPIO", help="Pulse this pin, as door.lock_pin.")] = None,
    broker: BrokerUrl = None,
    data_directory: Annotated[
        Path | None, Option("--data", metavar="DIR", help="The directory for the ids of used decisions.")
    ] = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Open a door once for each fresh, signed, live match of a scanner."""
    config = load_config(config_file, data_directory).apply_overrides(
        id=scanner_id, door={"lock_pin": lock_pin}
    )
    config, key = resolve_broker(config, broker), ScannerKey.read_file(key_file)
    devices = create_door_devices(config.door)

    def print_match(decision: Decision) -> None:
        line = decision.model_dump_json() if as_json else escape_text(f"open for {decision.person}").plain
        print(line, flush=True)

    service = DoorService(
        BrokerConnector(config.mqtt),
        scanner_id,
        key,
        config.data,
        DoorController(devices, config.door, scanner_id, "live"),
        DoorCommand(command) if command else None,
        print_match,
    )
    if not (command or devices.lock):
        print_diagnostic("Neither --exec nor --lock-pin is given, so matches are only printed.")
    if not key.site:
        print_diagnostic(
            "This key follows no site's exclusions; `crossvein key --site` prints one that does."
        )
    run_until_signal(_run_with_watchdog(service), ExitCode.DONE)


async def _run_with_watchdog(service: DoorService) -> None:
    notifier = SystemdNotifier()
    async with asyncio.TaskGroup() as task_group:
        task_group.create_task(service.run(), name="door service")
        while True:
            notifier.report_progress("subscribed" if service.subscriber.is_subscribed else "no broker")
            await asyncio.sleep(1)


def print_public_key(
    with_site: Annotated[
        bool, Option("--site", help="Print JSON, with which `crossvein door` also follows exclusions.")
    ] = False,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Print the public key with which a door verifies this scanner's decisions."""
    config = load_config(config_file, data_directory)
    gallery = Gallery.from_config(config)
    # Only `init` shows that a directory without a gallery is not a typing error.
    if (config.data / FILE_NAME).exists():
        gallery.create()
    public_key = ScannerIdentity(gallery).public_key
    if not with_site:
        print(public_key, end="")
    elif membership := load_membership(config.data):
        print(
            ScannerKey(
                public_key=public_key, site=SiteReference.from_membership(membership)
            ).model_dump_json()
        )
    else:
        raise InputError(f"--site: the scanner of {config.data} is in no site")
