"""The `backup` and `restore` commands."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from agent.cli.local_operations import check_output_path, publish_changes, report_new_conflicts
from agent.cli.operation_output import print_line, print_notes
from agent.cli.options import ConfigFile, DataDirectory
from agent.config import load_config
from agent.gallery import backup
from agent.gallery.conflicts import list_conflicts
from agent.gallery.gallery import Gallery
from crossvein.errors import InputError

_PASSPHRASE_VARIABLE = "CROSSVEIN_PASSPHRASE"
BackupFile = Annotated[Path, Argument(metavar="FILE")]
PassphraseFile = Annotated[
    Path | None, Option(metavar="FILE", help=f"Or set {_PASSPHRASE_VARIABLE}, or type it.")
]


def create_backup(
    path: BackupFile,
    passphrase_file: PassphraseFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Write the gallery to one file, under a passphrase."""
    config = load_config(config_file, data_directory)
    check_output_path(path, config.data)
    (gallery := Gallery.from_config(config)).load_catalog()
    capture_count = backup.write_backup(gallery, path, _read_passphrase(passphrase_file, confirm=True))
    print_line(f"Wrote {capture_count} captures to {path}")


def restore_backup(
    path: BackupFile,
    passphrase_file: PassphraseFile = None,
    data_directory: DataDirectory = None,
    config_file: ConfigFile = None,
) -> None:
    """Add a backup's people to the gallery. Nobody is replaced, and nobody who was removed comes back."""
    config = load_config(config_file, data_directory)
    gallery = Gallery.from_config(config)
    known_conflicts = list_conflicts(gallery.load_catalog()) if gallery.path.exists() else []
    report = backup.restore_backup(gallery, path, _read_passphrase(passphrase_file, confirm=False))
    print_line(
        f"Restored {report.added_count} captures;"
        f" {report.skipped_count} were here already, or have been removed since."
    )
    print_notes(report.notes)
    report_new_conflicts(config, gallery, known_conflicts)
    publish_changes(config, gallery)
    if gallery.load_catalog().awaited_captures:
        print_notes(
            [
                "The restored people belong to a site, which may have removed some of them. They are not"
                " admitted until this scanner has joined it and synchronised, or you run"
                " `crossvein site leave`."
            ]
        )


def _read_passphrase(path: Path | None, confirm: bool) -> str:
    if path:
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape").rstrip("\r\n")
    if _PASSPHRASE_VARIABLE in os.environ:
        return os.environ[_PASSPHRASE_VARIABLE]
    if not sys.stdin.isatty():
        raise InputError(f"give the passphrase with --passphrase-file or {_PASSPHRASE_VARIABLE}")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=confirm))
