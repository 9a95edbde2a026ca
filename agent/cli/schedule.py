"""The `schedule` commands."""

from typing import Annotated

from typer import Argument

from agent.cli.console import create_app
from agent.cli.local_operations import create_operation, execute_locally, run_operation
from agent.cli.operation_output import print_json_list, print_schedules
from agent.cli.options import AsJson, ConfigFile, DataDirectory
from agent.cli.people_options import ScannerFilter, Timezone
from agent.config import load_config

app = create_app("Limit a group's access to weekly hours.")


@app.command("set")
def set_schedule(
    group: str,
    hours: Annotated[
        list[str], Argument(metavar="HOURS", help="Such as 'mon-fri 08:00-18:00, sat 09:00-12:00'.")
    ],
    scanner: ScannerFilter = None,
    timezone: Timezone = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Admit a group only during these hours, at one scanner or at all."""
    config = load_config(config_file, data_directory)
    run_operation(
        config, verb="schedule", group=group, hours=" ".join(hours), scanner=scanner, timezone=timezone
    )


@app.command("remove")
def remove_schedule(
    group: str,
    scanner: ScannerFilter = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Delete a group's schedule."""
    run_operation(
        load_config(config_file, data_directory), verb="schedule", group=group, hours=None, scanner=scanner
    )


@app.command("list")
def list_schedules(
    data_directory: DataDirectory = None, config_file: ConfigFile = None, as_json: AsJson = False
) -> None:
    """List the schedules."""
    result = execute_locally(load_config(config_file, data_directory), create_operation(verb="schedules"))
    (print_json_list if as_json else print_schedules)(result.schedules or [])
