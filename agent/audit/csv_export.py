"""Writes audit entries as CSV."""

import csv
import io
from collections.abc import Iterable
from operator import attrgetter
from typing import IO, TextIO

from agent.messages.audit import AuditEntry
from agent.storage.csv_escape import escape_formula

COLUMNS = (
    *("time", "event", "by", "person", "finger", "outcome", "reason"),
    *("score", "threshold", "origin", "id", "scanner", "person_id"),
)


def write_csv(entries: Iterable[AuditEntry], output: TextIO) -> None:
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(COLUMNS)
    for cells in map(attrgetter(*COLUMNS), entries):
        writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in cells])


def write_csv_file(entries: Iterable[AuditEntry], file: IO[bytes]) -> None:
    """Write UTF-8 with a byte order mark, without which a spreadsheet assumes another encoding."""
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    try:
        write_csv(entries, text)
    finally:
        text.detach()
