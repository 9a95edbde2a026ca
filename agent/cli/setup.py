"""The commands that commission a scanner's hardware: `init`, `doctor` and `capture`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agent.cli.console import ExitCode, escape_text, run_until_signal, stdout_console
from agent.cli.formatting import print_progress
from agent.cli.options import AsJson, ConfigFile, DataDirectory
from agent.config import FILE_NAME, Config, load_config
from agent.devices import get_scanner_id, open_capture_device
from agent.guided_enrolment import acquire_samples
from agent.messages.names import normalize_name
from agent.setup.check_result import CheckResult
from agent.setup.config_template import render_config_template
from agent.setup.dataset_recorder import DatasetRecorder
from agent.setup.doctor import run_checks
from agent.storage.atomic_file import create_if_missing
from crossvein import InputError
from device_drivers.discovery import find_cameras, find_inaccessible_cameras, find_lights

_RESULT_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def create_config(data: DataDirectory = None, config: ConfigFile = None) -> None:
    """Find the attached devices, and write a configuration for them."""
    path = config or (data or Config().data).resolve() / FILE_NAME
    if path.exists():
        raise InputError(f"{path}: exists already; edit it, or name another file with --config")
    cameras, lights = find_cameras(), find_lights()
    if not cameras and (inaccessible_paths := find_inaccessible_cameras()):
        raise InputError(f"{inaccessible_paths[0]}: permission denied; add this account to the group `video`")
    for device in cameras + lights:
        stdout_console.print(escape_text(f"Found {device.description}"))
    if not cameras:
        stdout_console.print("No camera was found, so the scanner will be simulated.")
    create_if_missing(path, render_config_template(cameras, lights).encode())
    stdout_console.print(escape_text(f"Wrote {path}. Review it, then run: crossvein doctor"))


def check_scanner(data: DataDirectory = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Check the camera, lights, focus, door, broker and clock. Put a finger on the scanner first."""
    settings = load_config(config, data)

    async def print_results() -> ExitCode:
        exit_code = ExitCode.DONE
        async for result in run_checks(settings):
            _print_check_result(result, as_json)
            if result.result == "problem":
                exit_code = ExitCode.BAD_INPUT
        return exit_code

    raise typer.Exit(run_until_signal(print_results()))


def _print_check_result(result: CheckResult, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result._asdict()), flush=True)
        return
    status = escape_text(f"{result.result:9}", _RESULT_STYLES[result.result])
    stdout_console.print(status + escape_text(f"{result.check:15}", "bold") + escape_text(result.message))


def record_dataset(
    output_directory: Annotated[Path, Argument(metavar="OUT", help="The data set to create or extend.")],
    subject: Annotated[str, Option(metavar="NAME", help="Whose finger it is.")],
    finger: Annotated[str, Option(metavar="NAME", help="Such as right-index.")],
    device: Annotated[
        str | None, Option(metavar="NAME", help="The scanner's label; by default its id.")
    ] = None,
    samples: Annotated[int, Option(min=1, max=1000, metavar="N", help="The number of presentations.")] = 5,
    session: Annotated[str, Option(metavar="NAME", help="The capture session's label.")] = "1",
    data: DataDirectory = None,
    config: ConfigFile = None,
) -> None:
    """Record labelled images, with their manifest and settings."""
    settings = load_config(config, data)
    device = device or (
        get_scanner_id(settings, "live") if settings.camera else Path(settings.simulation.scanner).stem
    )
    recorder = DatasetRecorder(output_directory, *map(normalize_name, (device, subject, finger, session)))
    # Reject a foreign manifest before asking for a finger.
    recorder.read_last_sample_number()

    async def record_samples() -> None:
        async with open_capture_device(settings, recorder.subject, recorder.finger) as (scanner, source):
            async for _, presentation in acquire_samples(
                source.next_presentation, settings, samples, print_progress
            ):
                path = recorder.add_sample(presentation, scanner.origin, settings)
                stdout_console.print(escape_text(f"Wrote {path}"))

    run_until_signal(record_samples())
