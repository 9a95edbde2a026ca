"""The `request` command."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agent.cli.console import ExitCode, print_diagnostic, run_until_signal
from agent.cli.formatting import EXIT_CODES, print_progress, print_result
from agent.cli.local_operations import check_output_path, create_operation
from agent.cli.operation_output import print_operation_result
from agent.cli.options import AsJson, BrokerUrl, ConfigFile, Groups, OperatorKeyFile
from agent.cli.people_options import (
    AddFinger,
    Distinct,
    DryRun,
    KeepAudit,
    OptionalFinger,
    ScannerFilter,
    Since,
    Timezone,
    ValidFrom,
    ValidUntil,
)
from agent.messages.people import parse_credential_number
from agent.messages.requests import VERB_CLAIMS, Operation, Response
from agent.mqtt.connection import BrokerConnector
from agent.requests.client import read_result, send_request
from agent.site.membership import load_operator_config
from agent.site.operator import OperatorKey
from agent.storage.atomic_file import write_atomic
from crossvein.errors import InputError

# Besides a verb's required claims, these are given as arguments.
_OPTIONAL_ARGUMENTS = {"audit": ("person",), "retention": ("days",)}


def submit_request(
    scanner_id: Annotated[str, Argument(metavar="ID", help="The scanner to ask.")],
    verb: Annotated[str, Argument(help=f"One of: {', '.join(VERB_CLAIMS)}.")],
    key_file: OperatorKeyFile,
    arguments: Annotated[
        list[str] | None, Argument(metavar="[PERSON] [VALUE]...", help="As for the command of that name.")
    ] = None,
    finger: OptionalFinger = None,
    add_finger: AddFinger = False,
    groups: Groups = None,
    valid_from: ValidFrom = None,
    until: ValidUntil = None,
    since: Since = None,
    offset: Annotated[int, Option(metavar="N", help="For audit: skip the N newest entries.")] = 0,
    scanner: ScannerFilter = None,
    timezone: Timezone = None,
    keep_audit: KeepAudit = False,
    distinct: Distinct = False,
    dry_run: DryRun = False,
    path: Annotated[Path | None, Option("--out", metavar="FILE.zip", help="For export.")] = None,
    broker: BrokerUrl = None,
    config_file: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Send a signed request to a scanner, and wait for its response."""
    claims = {
        **{"finger": finger, "add_finger": add_finger, "groups": groups, "valid_from": valid_from},
        **{"until" if verb == "audit" else "valid_until": until, "since": since, "offset": offset},
        **{
            "scanner": scanner,
            "timezone": timezone,
            "keep_audit": keep_audit,
            "distinct": distinct,
            "dry_run": dry_run,
        },
    }
    operation = create_operation(verb=verb, **claims | _parse_arguments(verb, arguments or [], groups or []))
    if (path is None) == (verb == "export"):
        raise InputError("--out goes with export, and only with it")
    operator_key = OperatorKey.read_file(key_file)
    config = load_operator_config(config_file, broker, operator_key.broker).apply_overrides(id=scanner_id)
    if path:
        check_output_path(path, config.data)
    response = run_until_signal(
        send_request(BrokerConnector(config.mqtt), operator_key, scanner_id, operation, print_progress)
    )
    raise typer.Exit(_report_response(operation, response, path, as_json))


def _parse_arguments(verb: str, arguments: list[str], groups: list[str]) -> dict[str, object]:
    """Return the claims that `arguments` stand for."""
    if verb not in VERB_CLAIMS:
        raise InputError(f"{verb!r} is not a verb; use one of: {', '.join(VERB_CLAIMS)}")
    names = (*VERB_CLAIMS[verb].required, *_OPTIONAL_ARGUMENTS.get(verb, ()))
    claims: dict[str, object] = dict(zip(names, arguments, strict=False))
    if verb == "groups":
        claims["groups"] = [*arguments[1:], *groups]
    elif verb == "schedule" and len(arguments) > 1:
        hours = " ".join(arguments[1:])
        claims["hours"] = None if hours.casefold() == "none" else hours
    elif len(arguments) > len(names):
        raise InputError(
            f"{verb} takes {' and '.join(names) or 'no person'}; {arguments[len(names)]!r} is extra"
        )
    elif verb == "credential" and len(arguments) > 1:
        claims["credential_number"] = parse_credential_number(arguments[1])
    return claims


def _report_response(operation: Operation, response: Response, path: Path | None, as_json: bool) -> ExitCode:
    if path and response.ok:
        write_atomic(path, read_result(response).archive or b"")
        del response.private["archive"]
    if as_json:
        print(json.dumps(response.model_dump(exclude={"sealed", "signature"}) | response.private))
    if response.error:
        message = response.private["message"]
        if "Extra inputs are not permitted" in message:
            message = (
                f"the scanner's release does not support this request, and has changed nothing ({message})"
            )
        if not as_json:
            print_diagnostic(f"error: {response.error}: {message}")
        return (
            ExitCode.NO_USABLE_FINGER
            if response.error in ("timeout", "unusable_finger")
            else ExitCode.BAD_INPUT
        )
    result = read_result(response)
    if result.decision and not as_json:
        print_result(result.decision)
    elif not as_json:
        print_operation_result(operation, result)
    if result.decision:
        return EXIT_CODES[result.decision.outcome]
    return ExitCode.BAD_INPUT if result.import_report and result.import_report.errors else ExitCode.DONE
