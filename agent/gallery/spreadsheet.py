"""Reads the CSV file of `people import`, and validates what needs no image."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from agent.messages.names import fold_name, normalize_groups, normalize_name
from agent.messages.people import parse_credential_number
from agent.messages.times import parse_validity_limit
from agent.storage.csv_reader import read_table
from crossvein.errors import InputError

MAX_ROWS = 30_000
_MAX_FILE_BYTES = 64 << 20
_REQUIRED_COLUMNS = ("person", "finger", "path")
_OPTIONAL_COLUMNS = ("groups", "valid_from", "valid_until", "credential_number")


@dataclass(frozen=True)
class ImageRow:
    line: int
    path: Path


@dataclass
class PersonRows:
    """All rows of one person. An attribute may be given on any of them, and must not differ between them."""

    name: str
    first_line: int
    fingers: dict[str, list[ImageRow]] = field(default_factory=lambda: defaultdict(list))
    groups: tuple[str, ...] | None = None
    valid_from: str | None = None
    valid_until: str | None = None
    credential_number: int | None = None


@dataclass
class Spreadsheet:
    people: dict[str, PersonRows] = field(default_factory=dict)
    """By folded name."""
    errors: list[tuple[int, str]] = field(default_factory=list)
    """Each bad row's line number and message."""

    @property
    def image_count(self) -> int:
        return sum(len(rows) for person in self.people.values() for rows in person.fingers.values())

    def add_error(self, line: int, error: object) -> None:
        self.errors.append((line, str(error)))


def read_spreadsheet(path: Path, is_confined: bool = False) -> Spreadsheet:
    """Read `path`, whose image paths are relative to it and, if `is_confined`, cannot leave its directory.

    Raises `InputError` only if the file as a whole is unusable.
    """
    sheet, row_counter = Spreadsheet(), itertools.count(1)

    def check_row_count() -> None:
        if next(row_counter) > MAX_ROWS:
            raise InputError(f"{path}: more than {MAX_ROWS:,} rows; split it")

    def add_malformed_row(line: int, message: str) -> None:
        check_row_count()
        sheet.add_error(line, message)

    for line, cells in read_table(
        path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS, _MAX_FILE_BYTES, add_malformed_row
    ):
        check_row_count()
        try:
            _add_row(sheet, line, cells, _resolve_image_path(cells[2], path.parent, is_confined))
        except InputError as error:
            sheet.add_error(line, error)
    if not (sheet.people or sheet.errors):
        raise InputError(f"{path}: no rows below the header")
    return sheet


def _add_row(sheet: Spreadsheet, line: int, cells: tuple[str, ...], image_path: Path) -> None:
    name, finger, _, groups, valid_from, valid_until, credential_number = cells
    name, finger = normalize_name(" ".join(name.split())), normalize_name(finger)
    attributes = {
        "groups": normalize_groups(filter(str.strip, re.split(r"[,;|\r\n]", groups))) or None,
        "valid_from": parse_validity_limit(valid_from, is_end=False),
        "valid_until": parse_validity_limit(valid_until, is_end=True),
        "credential_number": parse_credential_number(credential_number.removesuffix(".0") or "none"),
    }
    person = sheet.people.setdefault(fold_name(name), PersonRows(name, line))
    if name != person.name:
        raise InputError(
            f"{name!r} is too like {person.name!r} on line {person.first_line}; spell one person alike on all"
            " rows, and give two people different names"
        )
    for column, value in attributes.items():
        if value is not None:
            if getattr(person, column) not in (None, value):
                raise InputError(f"{column} differs from an earlier row of {name!r}; are they two people?")
            setattr(person, column, value)
    finger = next((other for other in person.fingers if fold_name(other) == fold_name(finger)), finger)
    person.fingers[finger].append(ImageRow(line, image_path))


def _resolve_image_path(text: str, directory: Path, is_confined: bool) -> Path:
    windows_path = PureWindowsPath(text)
    candidates = [directory / text, directory / windows_path.as_posix()]
    try:
        if is_confined:
            # A browser uploads files without their directories.
            candidates.append(directory / windows_path.name)
            candidates = [path for path in candidates if path.resolve().is_relative_to(directory.resolve())]
        return next(path for path in candidates if path.is_file())
    except StopIteration, OSError, ValueError:
        raise InputError(f"{text}: no such file, relative to the CSV file") from None
