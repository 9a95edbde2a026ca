"""The `enroll` command."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from agent.cli.console import ExitCode, escape_text, print_diagnostic, run_until_signal, stdout_console
from agent.cli.formatting import print_progress
from agent.cli.local_operations import create_operation, publish_changes
from agent.cli.operation_output import print_notes
from agent.cli.options import (
    AsJson,
    ConfigFile,
    DataDirectory,
    FingerName,
    Groups,
    MatcherName,
    PersonName,
    ProfileFile,
)
from agent.cli.people_options import AddFinger, ValidFrom, ValidUntil
from agent.cli.progress import load_templates
from agent.config import Config, load_config
from agent.gallery.cache import GalleryCache
from agent.gallery.capture import CaptureSource
from agent.gallery.enrolment import EnrolmentSample, check_capture_count, enroll_finger, resolve_target
from agent.gallery.gallery import Gallery
from agent.gallery.pattern_file import read_fixed_pattern
from agent.messages.limits import DEFAULT_FINGER
from agent.messages.names import normalize_name
from agent.messages.requests import Operation, OperationResult
from crossvein.errors import UnusableImage
from crossvein.image import read_image


def enroll_person(
    person: PersonName,
    images: Annotated[
        list[Path] | None, Argument(metavar="[IMAGE]...", help="Without any, use the scanner.")
    ] = None,
    finger: FingerName = DEFAULT_FINGER,
    add_finger: AddFinger = False,
    groups: Groups = None,
    valid_from: ValidFrom = None,
    valid_until: ValidUntil = None,
    matcher: MatcherName = None,
    profile: ProfileFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Enrol one finger of a person, or add captures to it. --group adds to the person's groups."""
    operation = create_operation(
        verb="enroll",
        person=normalize_name(person),
        finger=normalize_name(finger),
        add_finger=add_finger,
        groups=groups,
        valid_from=valid_from,
        valid_until=valid_until,
    )
    config = load_config(config_file, data_directory, matcher, profile)
    gallery = Gallery.from_config(config)
    # A refused name must not cost the time of a capture, nor create a gallery.
    resolve_target(gallery.load_catalog() if gallery.exists() else gallery.catalog, operation)
    if images:
        result, added_count = _enroll_from_files(config, gallery, operation, images), len(images)
    else:
        result, added_count = (
            run_until_signal(_enroll_from_scanner(config, operation)),
            config.capture.enrolment_captures,
        )
    publish_changes(config, gallery)
    _print_enrolment(result, added_count, as_json)


def _enroll_from_files(
    config: Config, gallery: Gallery, operation: Operation, paths: list[Path]
) -> OperationResult:
    check_capture_count(len(paths))
    cache, samples = GalleryCache(gallery, config.recognition.matcher), []
    profile, pattern = config.recognition.load_profile(), read_fixed_pattern(config.data)
    for path in paths:
        try:
            samples.append(
                EnrolmentSample.from_image(str(path), read_image(path), cache.matcher, profile, pattern)
            )
        except UnusableImage as error:
            print_diagnostic(f"retry: {path}: {error}")
    if len(samples) < len(paths):
        print_diagnostic("Nothing was enrolled.")
        raise typer.Exit(ExitCode.NO_USABLE_FINGER)
    gallery.create()
    load_templates(cache)
    rate = config.recognition.false_accept_rate
    return enroll_finger(cache, operation, samples, CaptureSource(), false_accept_rate=rate)


async def _enroll_from_scanner(config: Config, operation: Operation) -> OperationResult:
    from agent.devices import open_capture_device
    from agent.gallery.worker import GalleryWorker
    from agent.guided_enrolment import GuidedEnrolment

    with GalleryWorker(config) as gallery:
        target = await gallery.resolve_target(operation)
        async with open_capture_device(config, target.simulation_key, target.finger) as (device, source):
            enrolment = GuidedEnrolment(config, device, gallery)
            return await enrolment.enroll_finger(
                operation, target, "command", source.next_presentation, print_progress
            )


def _print_enrolment(result: OperationResult, added_count: int, as_json: bool) -> None:
    assert result.person
    name, person_id = result.person.person, result.person.person_id
    if as_json:
        counts = {"added": added_count, "captures": result.capture_count}
        print(json.dumps({"person": name, "finger": result.finger, **counts, "person_id": person_id}))
    else:
        stdout_console.print(
            escape_text("Enrolled ", "green")
            + escape_text(name, "bold")
            + escape_text(f" ({result.finger}): {added_count} added, {result.capture_count} in all")
        )
    print_notes(result.notes)
