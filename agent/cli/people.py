"""The `people` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agent.cli.console import ExitCode, create_app
from agent.cli.local_operations import (
    check_output_path,
    create_operation,
    execute_locally,
    publish_changes,
    run_operation,
)
from agent.cli.operation_output import (
    print_import_report,
    print_json_list,
    print_line,
    print_notes,
    print_operation_result,
    print_people,
)
from agent.cli.options import AsJson, ConfigFile, DataDirectory, MatcherName, ProfileFile
from agent.cli.people_options import (
    AddFinger,
    Distinct,
    DryRun,
    KeepAudit,
    OptionalFinger,
    ValidFrom,
    ValidUntil,
)
from agent.cli.progress import show_progress
from agent.config import load_config
from agent.gallery import people
from agent.gallery.gallery import Gallery
from agent.messages.names import normalize_name
from agent.messages.people import parse_credential_number
from agent.storage.atomic_file import write_atomic

app = create_app("List, change or remove enrolled people.")
Person = Annotated[str, Argument(help="The person's name or id.")]


@app.command("list")
def list_people(
    search: Annotated[str, Option(metavar="TEXT", help="Only names that contain these words.")] = "",
    group: Annotated[str | None, Option(metavar="NAME", help="Only this group.")] = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List who is enrolled."""
    config, summaries = load_config(config_file, data_directory), []
    if (gallery := Gallery.from_config(config)).exists():
        group = group and normalize_name(group).casefold()
        summaries = people.list_people(gallery, config.recognition.matcher, search, group=group).people
    if as_json:
        print_json_list(summaries)
    elif summaries:
        print_people(summaries)
    elif gallery.catalog.people:
        print_line("Nobody matches.")
    else:
        print_line(f"Nobody is enrolled in {config.data}. Try: crossvein enroll NAME IMAGE...")


@app.command("show")
def show_person(
    person: Person,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show one person."""
    operation = create_operation(verb="show", person=person)
    result = execute_locally(load_config(config_file, data_directory), operation)
    if as_json and result.person:
        print(result.person.model_dump_json())
    else:
        print_operation_result(operation, result)


@app.command("remove")
def remove_person(
    person: Person,
    finger: OptionalFinger = None,
    keep_audit: KeepAudit = False,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Erase a person and anonymise their audit entries. With --finger, erase only that finger."""
    operation = create_operation(verb="remove", person=person, finger=finger, keep_audit=keep_audit)
    result = execute_locally(load_config(config_file, data_directory), operation)
    if as_json and result.person:
        identity = result.person.model_dump(include={"person", "person_id"})
        print(json.dumps(identity | {"removed": result.capture_count, "finger": result.finger}))
        print_notes(result.notes)
    else:
        print_operation_result(operation, result)


@app.command("rename")
def rename_person(
    person: Person, new_name: str, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """Change a person's name."""
    run_operation(load_config(config_file, data_directory), verb="rename", person=person, new_name=new_name)


@app.command("groups")
def set_groups(
    person: Person,
    groups: Annotated[
        list[str] | None, Argument(metavar="[GROUP]...", help="These replace any others.")
    ] = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Set the groups that a person is in."""
    run_operation(load_config(config_file, data_directory), verb="groups", person=person, groups=groups or [])


@app.command("suspend")
def suspend_person(
    person: Person, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """Refuse a person at every scanner, and keep their enrolment."""
    run_operation(load_config(config_file, data_directory), verb="suspend", person=person)


@app.command("resume")
def resume_person(
    person: Person, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """End a person's suspension."""
    run_operation(load_config(config_file, data_directory), verb="resume", person=person)


@app.command("validity")
def set_validity(
    person: Person,
    valid_from: ValidFrom = None,
    valid_until: ValidUntil = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Limit a person's access to a period. A limit that is not given stays as it is."""
    config = load_config(config_file, data_directory)
    if valid_from is None and valid_until is None:
        run_operation(config, verb="show", person=person)
    else:
        run_operation(config, verb="validity", person=person, valid_from=valid_from, valid_until=valid_until)


@app.command("credential")
def set_credential_number(
    person: Person,
    number: Annotated[str, Argument(help="A whole number, or none.")],
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Set the number that an OSDP reader reports to its panel for this person."""
    config = load_config(config_file, data_directory)
    run_operation(config, verb="credential", person=person, credential_number=parse_credential_number(number))


@app.command("conflicts")
def list_conflicts(
    data_directory: DataDirectory = None, config_file: ConfigFile = None, as_json: AsJson = False
) -> None:
    """List the people who share a finger, a name or a credential number."""
    operation = create_operation(verb="conflicts")
    result = execute_locally(load_config(config_file, data_directory), operation)
    if as_json:
        print_json_list(result.conflicts or [])
    else:
        print_operation_result(operation, result)


@app.command("resolve")
def resolve_conflict(
    person: Annotated[str, Argument(help="Who keeps the finger.")],
    other: Annotated[str, Argument(help="Who loses it, and is removed if it is their only one.")],
    distinct: Distinct = False,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Resolve a conflict between two people."""
    run_operation(
        load_config(config_file, data_directory),
        verb="resolve",
        person=person,
        other=other,
        distinct=distinct,
    )


@app.command("import")
def import_people(
    path: Annotated[Path, Argument(metavar="FILE.csv")],
    dry_run: DryRun = False,
    add_finger: AddFinger = False,
    matcher: MatcherName = None,
    profile: ProfileFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Enrol all people of a spreadsheet, or none.

    Its columns are person, finger and path, and optionally groups, valid_from, valid_until and
    credential_number. Each row is one image.
    """
    from agent.gallery.importer import PeopleImporter

    config = load_config(config_file, data_directory, matcher, profile)
    gallery = Gallery.from_config(config)
    with show_progress("Checking" if dry_run else "Importing") as update_bar:
        importer = PeopleImporter(
            gallery, config.recognition, path, add_finger=add_finger, on_progress=update_bar
        )
        report = importer.import_people("command", dry_run)
    if report.stored:
        publish_changes(config, gallery)
    if as_json:
        print(report.model_dump_json())
    else:
        print_import_report(report)
    raise typer.Exit(ExitCode.BAD_INPUT if report.errors else ExitCode.DONE)


@app.command("export")
def export_person(
    person: Person,
    path: Annotated[Path, Option("--out", metavar="FILE.zip")],
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Write everything that is held about one person: attributes, images and audit entries."""
    config = load_config(config_file, data_directory)
    check_output_path(path, config.data)
    write_atomic(path, execute_locally(config, create_operation(verb="export", person=person)).archive or b"")
    print_line(f"Wrote {path}. It is not encrypted.")
