"""The `crossvein` command."""

from typing import Annotated

import typer

from agent.cli.console import create_app, run_app
from agent.cli.lazy_group import LazyGroup

_PANELS = {
    "Recognition": {
        "demo": ("agent.cli.demo:start_demo", "Enrol and recognise synthetic people on simulated scanners."),
        "compare": ("agent.cli.compare:compare_images", "Say whether two images show the same finger."),
        "enroll": ("agent.cli.enrolment:enroll_person", "Enrol one finger of a person."),
        "verify": ("agent.cli.recognition:verify_image", "Compare an image with one person's fingers."),
        "identify": ("agent.cli.recognition:identify_images", "Say whose finger each image shows."),
        "people": ("agent.cli.people:app", "List, change or remove enrolled people."),
        "schedule": ("agent.cli.schedule:app", "Limit a group's access to weekly hours."),
    },
    "Operation": {
        "run": ("agent.cli.service:run_agent", "Run the scanner, and publish a decision for each finger."),
        "page": ("agent.cli.page:print_page_address", "Print the address of the running agent's page."),
        "accounts": ("agent.cli.accounts:app", "Manage who can sign in to the page."),
        "watch": (
            "agent.cli.dashboard:watch_scanners",
            "Show all scanners on a broker, and their decisions.",
        ),
        "request": ("agent.cli.requests:submit_request", "Send a signed request to a scanner."),
        "door": ("agent.cli.door:run_door", "Open a door for a scanner's signed matches."),
        "key": (
            "agent.cli.door:print_public_key",
            "Print the key that verifies this scanner's decisions.",
        ),
        "schemas": ("agent.cli.schemas:write_schemas", "Write the JSON Schema of each MQTT payload."),
    },
    "Set-up": {
        "init": ("agent.cli.setup:create_config", "Write a configuration for the attached devices."),
        "doctor": ("agent.cli.setup:check_scanner", "Check the camera, lights, broker and clock."),
        "capture": ("agent.cli.setup:record_dataset", "Record a labelled data set."),
        "site": ("agent.cli.site:app", "Share one gallery between scanners."),
    },
    "Data": {
        "backup": ("agent.cli.backup:create_backup", "Write the gallery to one file, under a passphrase."),
        "restore": ("agent.cli.backup:restore_backup", "Add a backup's people to the gallery."),
        "audit": ("agent.cli.audit:export_audit", "Export the log of decisions and changes as CSV."),
        "retention": ("agent.cli.audit:set_retention", "Set how many days audit entries are kept."),
        "check": ("agent.cli.check:check_data", "Find, or repair, corrupt rows of the gallery and the log."),
    },
}


class _Commands(LazyGroup):
    panels = _PANELS


app = create_app(
    "Finger-vein recognition. Exit status: 0 match or done, 1 no match, 2 bad input, 3 no usable finger.",
    _Commands,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"crossvein {version('crossvein')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    run_app(app)
