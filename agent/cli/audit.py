"""The `audit` and `retention` commands."""

import itertools
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.audit.csv_export import write_csv, write_csv_file
from agent.cli.local_operations import check_output_path, create_operation, run_operation
from agent.cli.operation_output import print_notes
from agent.cli.options import ConfigFile, DataDirectory
from agent.cli.people_options import ScannerFilter, Since
from agent.config import load_config
from agent.errors import StorageError
from agent.gallery.gallery import Gallery
from agent.gallery.people import resolve_audit_query
from agent.messages.audit import AuditQuery
from agent.storage.atomic_file import open_atomic


def export_audit(
    person: Annotated[str | None, Option("--person", metavar="PERSON", help="Only this name or id.")] = None,
    scanner: ScannerFilter = None,
    since: Since = None,
    until: Annotated[str | None, Option("--until", metavar="TIME", help="A date includes that day.")] = None,
    path: Annotated[
        Path | None, Option("--out", metavar="FILE.csv", help="By default it is printed.")
    ] = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Export the whole site's log of decisions and changes as CSV."""
    config = load_config(config_file, data_directory)
    if path:
        check_output_path(path, config.data, ".csv")
    operation = create_operation(verb="audit", person=person, scanner=scanner, since=since, until=until)
    gallery, query = Gallery.from_config(config), AuditQuery.model_validate(operation, from_attributes=True)
    if person:
        query = resolve_audit_query(gallery.load_catalog(), query)
    with suppress(StorageError):
        gallery.expire_audit_entries()
    entries = gallery.open_audit_log().iterate_entries(query)
    # Reading the first entry raises any error in the query before there is output.
    first_entries = list(itertools.islice(entries, 1))
    if path:
        with open_atomic(path, replace=True) as file:
            write_csv_file(itertools.chain(first_entries, entries), file)
    else:
        write_csv(itertools.chain(first_entries, entries), sys.stdout)
    if not first_entries and query != AuditQuery():
        print_notes(["No entry matches."])


def set_retention(
    days: Annotated[int | None, Argument(help="Without it, print the period.")] = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Set how many days the whole site keeps audit entries. Older ones are deleted at once."""
    run_operation(load_config(config_file, data_directory), verb="retention", days=days)
