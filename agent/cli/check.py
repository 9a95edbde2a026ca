"""The `check` command."""

from typing import Annotated

import typer
from typer import Option

from agent.cli.console import ExitCode
from agent.cli.local_operations import publish_changes
from agent.cli.operation_output import print_conflicts, print_line
from agent.cli.options import ConfigFile, DataDirectory
from agent.cli.progress import load_templates
from agent.config import Config, load_config
from agent.gallery.check import check_storage
from agent.gallery.conflicts import list_conflicts
from agent.gallery.gallery import Gallery


def check_data(
    repair: Annotated[
        bool, Option("--repair", help="Delete corrupt rows, and fetch them from the site.")
    ] = False,
    compares_fingers: Annotated[
        bool, Option("--fingers", help="Also search all captures for a finger that two people have.")
    ] = False,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Check every row of the gallery and the audit log. The exit status is 2 while one is corrupt."""
    config = load_config(config_file, data_directory)
    gallery = Gallery.from_config(config)
    problems = check_storage(gallery, repair)
    for row, description, is_repaired in problems:
        print_line(f"{'deleted ' if is_repaired else ''}{row}: {description}")
    if not all(problem.is_repaired for problem in problems):
        if not repair:
            print_line("`crossvein check --repair` deletes the corrupt rows. Everything else keeps working.")
        raise typer.Exit(ExitCode.BAD_INPUT)
    if compares_fingers:
        _compare_all_fingers(config, gallery)
    if problems or compares_fingers:
        publish_changes(config, gallery)
    catalog = gallery.load_catalog()
    print_line(f"The data is intact: {len(catalog.people)} people, {len(catalog.captures)} captures.")
    print_conflicts(list_conflicts(catalog))


def _compare_all_fingers(config: Config, gallery: Gallery) -> None:
    from agent.gallery.cache import GalleryCache
    from agent.gallery.duplicates import check_all_captures

    load_templates(cache := GalleryCache(gallery, config.recognition.matcher))
    with gallery.open_store(write=True) as store:
        store.mark_unchecked(gallery.catalog.captures)
    check_all_captures(cache, config.recognition.false_accept_rate)
