"""Runs an operation on the data directory, and passes its changes on to the site."""

from pathlib import Path

from pydantic import ValidationError

from agent.cli.console import print_diagnostic, run_until_signal
from agent.cli.operation_output import describe_conflict, print_notes, print_operation_result
from agent.cli.progress import load_templates
from agent.config import FILE_NAME, Config
from agent.gallery.commands import execute_command
from agent.gallery.conflicts import list_conflicts
from agent.gallery.gallery import Gallery
from agent.messages.people import Conflict
from agent.messages.requests import Operation, OperationResult, describe_validation_error
from crossvein.errors import InputError

_READING_VERBS = ("list", "show", "conflicts", "schedules", "status", "audit")
_RESERVED_PREFIXES = ("gallery.db", "gallery.key", "audit.db", FILE_NAME, "page-")


def create_operation(**claims: object) -> Operation:
    """Raises `InputError`."""
    try:
        return Operation.model_validate(claims)
    except ValidationError as error:
        raise InputError(describe_validation_error(error)) from None


def execute_locally(config: Config, operation: Operation) -> OperationResult:
    gallery = Gallery.from_config(config)
    result = execute_command(gallery, config.recognition.matcher, operation, "command")
    if operation.verb not in _READING_VERBS and (operation.verb != "retention" or operation.days):
        publish_changes(config, gallery, is_removal=operation.verb in ("remove", "resolve"))
    return result


def run_operation(config: Config, **claims: object) -> None:
    operation = create_operation(**claims)
    print_operation_result(operation, execute_locally(config, operation))


def publish_changes(config: Config, gallery: Gallery, is_removal: bool = False) -> None:
    """Synchronise with the site, if there is one, in case no agent is running. A failure is only printed."""
    try:
        if gallery.load_membership():
            synchronise_site(config, gallery)
    except (InputError, OSError) as error:
        consequence = (
            "the other scanners and the broker keep what was removed"
            if is_removal
            else "the other scanners lack this change"
        )
        print_notes(
            [
                f"The site was not reached ({error}), so {consequence} until the"
                " agent here or `crossvein site sync` reaches it."
            ]
        )


def synchronise_site(config: Config, gallery: Gallery, broker: str | None = None) -> None:
    """Exchange all changes with the site, and report new conflicts. Raises `InputError`."""
    from agent.mqtt.connection import BrokerConnector
    from agent.site.membership import resolve_broker
    from agent.site.replicator import Replicator

    if not (membership := gallery.load_membership()):
        raise InputError(f"{config.data} has joined no site")
    connector = BrokerConnector(resolve_broker(config, broker).mqtt)
    known_conflicts = list_conflicts(gallery.load_catalog())

    async def run_session(replicator: Replicator) -> None:
        async with connector.connect_once() as client:
            await replicator.run_session(client, once=True)
        if replicator.status != "in_step":
            raise InputError(f"not synchronised with the site: {replicator.error or replicator.status}")

    replicator = Replicator(gallery, membership, config.recognition.matcher)
    run_until_signal(run_session(replicator))
    if report_new_conflicts(config, gallery, known_conflicts):
        run_until_signal(run_session(replicator))


def report_new_conflicts(config: Config, gallery: Gallery, known_conflicts: list[Conflict]) -> bool:
    """Search the merged captures for conflicts, print those not in `known_conflicts`, and return if any."""
    with gallery.open_store() as store:
        has_unchecked = bool(store.list_unchecked_captures(1))
    if has_unchecked:
        # Imported here, because loading a matcher takes longer than most commands.
        from agent.gallery.cache import GalleryCache
        from agent.gallery.duplicates import check_all_captures

        load_templates(cache := GalleryCache(gallery, config.recognition.matcher))
        check_all_captures(cache, config.recognition.false_accept_rate)
    conflicts = [
        conflict for conflict in list_conflicts(gallery.load_catalog()) if conflict not in known_conflicts
    ]
    for first_line, *commands in map(describe_conflict, conflicts):
        for line in (f"conflict: {first_line}", *commands):
            print_diagnostic(line)
    return bool(conflicts)


def check_output_path(path: Path, data_directory: Path, replaceable_suffix: str | None = None) -> None:
    """Raise `InputError` if writing `path` could destroy data.

    An existing file is replaced only if it has `replaceable_suffix` or is empty.
    """
    is_in_data_directory = path.parent.resolve() == data_directory.resolve()
    if is_in_data_directory and path.name.casefold().startswith(_RESERVED_PREFIXES):
        raise InputError(f"{path}: this name belongs to the data directory's own files")
    if path.exists() and not (
        replaceable_suffix
        and path.is_file()
        and (path.suffix.casefold() == replaceable_suffix or not path.stat().st_size)
    ):
        raise InputError(f"{path}: exists already")
