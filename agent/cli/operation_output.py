"""Prints an operation's result, whether it ran here or at a scanner."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from rich.cells import cell_len, set_cell_size

from agent.audit.csv_export import write_csv
from agent.cli.console import escape_text, print_diagnostic, stdout_console
from agent.messages.people import (
    Conflict,
    FrozenModel,
    GroupSchedule,
    ImportReport,
    MemberStatus,
    PersonSummary,
)
from agent.messages.requests import Operation, OperationResult

_MAX_COLUMN_WIDTH = 40
_CONFLICT_SUBJECTS = {
    "finger": "the same finger",
    "name": "the same name",
    "credential": "the same credential number",
}


def print_line(text: str) -> None:
    stdout_console.print(escape_text(text))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_diagnostic(f"note: {note}")


def print_json_list(models: Iterable[FrozenModel]) -> None:
    print(json.dumps([model.model_dump() for model in models]))


def print_table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns, omitting those that are empty. No cell is wrapped or cut."""
    escaped_rows = [[cell if cell.isprintable() else escape_text(cell).plain for cell in row] for row in rows]
    columns = [(title, *cells) for title, *cells in zip(titles, *escaped_rows, strict=True) if any(cells)]
    widths = [min(max(map(cell_len, column)), _MAX_COLUMN_WIDTH) for column in columns]
    lines = [
        "  ".join(
            set_cell_size(cell, max(width, cell_len(cell))) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in zip(*columns, strict=True)
    ]
    if lines:
        stdout_console.print(lines[0], style="bold")
        print("\n".join(lines[1:]))


def format_time(iso_time: str | None) -> str:
    """Return `iso_time` in local time, to the minute."""
    return datetime.fromisoformat(iso_time).astimezone().strftime("%Y-%m-%d %H:%M") if iso_time else ""


def describe_fingers(person: PersonSummary) -> str:
    fingers = ", ".join(f"{finger} ({count})" for finger, count in person.fingers.items()) or "none"
    return f"{fingers}; {person.unusable_captures} unusable" if person.unusable_captures else fingers


def describe_validity(person: PersonSummary) -> str:
    limits = (("from", person.valid_from), ("until", person.valid_until))
    return " ".join(f"{word} {format_time(limit)}" for word, limit in limits if limit)


def describe_access(person: PersonSummary) -> str:
    flags = ("suspended" * person.suspended, "conflict" * person.has_conflict, describe_validity(person))
    return ", ".join(filter(None, flags))


def print_people(people: Sequence[PersonSummary]) -> None:
    print_table(
        ("Person", "Id", "Fingers (captures)", "Groups", "Enrolled", "Last visit", "Access"),
        (
            (
                *(person.person, person.person_id[:8], describe_fingers(person), ", ".join(person.groups)),
                *(
                    format_time(person.enrolled_at)[:10],
                    format_time(person.last_visit),
                    describe_access(person),
                ),
            )
            for person in people
        ),
    )
    if any(person.has_conflict for person in people):
        print_notes(["`crossvein people conflicts` explains each conflict."])


def print_person(person: PersonSummary) -> None:
    fields = {
        "Person": person.person,
        "Id": person.person_id,
        "Fingers": describe_fingers(person),
        "Groups": ", ".join(person.groups) or "none",
        "Access": describe_access(person) or "no limit",
        "Credential": "none" if person.credential_number is None else person.credential_number,
        "Enrolled": format_time(person.enrolled_at),
        "Last visit": format_time(person.last_visit) or "none",
    }
    for title, value in fields.items():
        print_line(f"{title:12}{value}")


def describe_conflict(conflict: Conflict) -> list[str]:
    """Return a line that states `conflict`, and one for each command that resolves it."""
    parties = " and ".join(
        f"{party.person!r} (id {party.person_id[:8]}{f', finger {party.finger!r}' if party.finger else ''})"
        for party in conflict.people
    )
    (first, second), lines = conflict.people[:2], [f"{parties} have {_CONFLICT_SUBJECTS[conflict.kind]}."]
    first_id, second_id = first.person_id[:8], second.person_id[:8]
    if conflict.kind == "finger":
        lines.append(f"  If it is {first.person!r}: crossvein people resolve {first_id} {second_id}")
        lines.append(f"  If it is {second.person!r}: crossvein people resolve {second_id} {first_id}")
    elif conflict.kind == "name":
        lines.append(f"  To tell them apart: crossvein people rename {second_id} NEW_NAME")
    else:
        return [*lines, f"  Neither reaches the panel until: crossvein people credential {second_id} NUMBER"]
    return [*lines, f"  If they are two people: crossvein people resolve {first_id} {second_id} --distinct"]


def print_conflicts(conflicts: Iterable[Conflict]) -> None:
    for conflict in conflicts:
        for line in describe_conflict(conflict):
            print_line(line)


def print_schedules(schedules: Sequence[GroupSchedule]) -> None:
    if not schedules:
        print_line("No group has a schedule.")
    print_table(
        ("Group", "Scanner", "Hours", "Time zone"),
        (
            (schedule.group, schedule.scanner or "all", schedule.hours, schedule.timezone)
            for schedule in schedules
        ),
    )


def print_members(members: Sequence[MemberStatus]) -> None:
    def describe_lag(lag_s: float | None) -> str:
        return "unknown" if lag_s is None else f"up to {timedelta(seconds=lag_s)}" if lag_s else "none"

    print_table(
        ("Scanner", "Version", "People", "Last report", "Lag"),
        (
            (
                *(
                    member.scanner,
                    member.version or "0.1, or never connected",
                    "" if member.people is None else str(member.people),
                ),
                *(format_time(member.synchronised_at), describe_lag(member.lag_s)),
            )
            for member in members
        ),
    )


def print_import_report(report: ImportReport) -> None:
    print_notes(report.notes)
    for error in report.errors:
        print_diagnostic(f"error: {error}")
    counts = f"{report.people} people, {report.captures} captures"
    if report.errors:
        print_diagnostic("Nothing was imported.")
    else:
        print_line(
            f"Imported {counts}." if report.stored else f"Every row is valid: {counts}. Nothing was stored."
        )


def print_operation_result(operation: Operation, result: OperationResult) -> None:
    if result.people:
        print_people(result.people)
    elif result.people is not None:
        print_line("Nobody is enrolled.")
    elif result.conflicts:
        print_conflicts(result.conflicts)
    elif result.conflicts is not None:
        print_line("No conflicts.")
    elif result.schedules is not None:
        print_schedules(result.schedules)
    elif result.members is not None:
        print_members(result.members)
    elif result.import_report:
        print_import_report(result.import_report)
    elif result.audit:
        write_csv(reversed(result.audit.entries), sys.stdout)
        if (next_offset := operation.offset + len(result.audit.entries)) < result.audit.total:
            print_notes(
                [f"{result.audit.total} entries match; for earlier ones give --offset {next_offset}."]
            )
    elif result.person and operation.verb == "show":
        print_person(result.person)
    else:
        print_line(_describe_change(operation, result))
    print_notes(result.notes)


def _describe_change(operation: Operation, result: OperationResult) -> str:
    person = result.person
    name = person.person if person else operation.person
    match operation.verb:
        case "cancel":
            return (
                "Nothing was cancelled."
                if "cancelled" in result.model_fields_set and not result.cancelled
                else "Cancelled."
            )
        case "retention":
            return f"Audit entries are kept for {result.retention_days} days."
        case "enroll":
            return f"Enrolled {name}; captures: {result.capture_count}"
        case "remove":
            subject = f"the finger {result.finger} of {name}" if result.finger else name
            return f"Removed {subject}; captures erased: {result.capture_count}"
        case "rename":
            return f"Renamed {operation.person} to {name}"
        case "groups" if person:
            return f"{name} is now in: {', '.join(person.groups) or 'no group'}"
        case "validity" if person:
            return f"{name} is valid {describe_validity(person) or 'without limit'}"
        case "credential":
            return f"{name} has {'no' if operation.credential_number is None else 'a new'} credential number"
        case "resolve":
            return (
                f"{name} and {operation.other} are two people"
                if operation.distinct
                else f"The finger stays with {name}"
            )
    return {"suspend": "Suspended", "resume": "Resumed", "export": "Exported"}[operation.verb] + f" {name}"
