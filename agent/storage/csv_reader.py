"""Reads CSV files as spreadsheets and people save them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from crossvein.errors import InputError

MAX_FILE_BYTES = 2 << 30
_MAX_HEADER_LINE = 100
_DELIMITERS = ",;\t|"
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    max_bytes: int = MAX_FILE_BYTES,
    on_error: Callable[[int, str], None] | None = None,
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield each data row's line number and its stripped cells, ordered as `required` then `optional`.

    Column names are given in snake case; the header may vary their order, letter case and word separator.
    An absent optional cell is "". Other columns, empty rows, repeated headers and lines above the header are
    skipped. Raises `InputError` if the file exceeds `max_bytes`, is not UTF-8 CSV, or lacks a required
    column or cell. With `on_error`, an invalid row's line number and cause go there, and reading continues.
    """

    def raise_row_error(line: int, cause: str) -> None:
        raise InputError(f"{path}, line {line}: {cause}")

    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: a workbook, not a CSV file; save it as 'CSV UTF-8'")
    if path.stat().st_size > max_bytes:
        limit = f"{max_bytes / 2**30:g} GiB" if max_bytes >= 2**30 else f"{max_bytes / 2**20:g} MiB"
        raise InputError(f"{path}: larger than the limit of {limit}")
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            yield from _read_rows(path, file, required, optional, on_error or raise_row_error)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise InputError(f"{path}: invalid CSV: {error}") from None


def _read_rows(
    path: Path,
    file: io.TextIOBase,
    required: Sequence[str],
    optional: Sequence[str],
    on_error: Callable[[int, str], None],
) -> Iterator[tuple[int, tuple[str, ...]]]:
    header_line, delimiter, header = _find_header(path, file, required)
    columns, column_count = (*required, *optional), len(header)
    if duplicates := [name for name in columns if header.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: two columns are named {duplicates[0]}")
    # Rows are padded with an empty cell at `column_count`, which absent columns read. Selecting it once more
    # makes `itemgetter` return a tuple for a single column too.
    indices = [header.index(name) if name in header else column_count for name in columns]
    select_cells, padding = itemgetter(*indices, column_count), [""] * (column_count + 1)
    first_letters = {required[0][0], required[0][0].upper()}
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw_row in reader:
            row = [*map(str.strip, raw_row), *padding[len(raw_row) :]]
            cells, line = select_cells(row)[:-1], header_line + reader.line_num
            if any(row[column_count:]):
                on_error(line, f"more cells than columns; quote any {delimiter!r} in a cell")
            elif not all(cells[: len(required)]):
                if any(row):
                    on_error(line, f"no {required[cells.index('')]}")
            elif cells[0][0] not in first_letters or not _is_header(cells, required):
                yield line, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {header_line + reader.line_num}: invalid CSV: {error}") from None


def _is_header(cells: Sequence[str], required: Sequence[str]) -> bool:
    return all(_normalize_column_name(cell) == name for cell, name in zip(cells, required, strict=False))


def _normalize_column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold())


def _find_header(path: Path, file: io.TextIOBase, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Consume `file` up to its header, and return the header's line number, delimiter and column names."""
    best_match: list[str] = []
    for line_number, line in enumerate(itertools.islice(file, _MAX_HEADER_LINE), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [_normalize_column_name(cell) for cell in cells]
            present = [name for name in required if name in header]
            if len(present) == len(required):
                return line_number, delimiter, header
            best_match = max(best_match, present, key=len)
    missing = ", ".join(name for name in required if name not in best_match)
    raise InputError(f"{path}: no column named {missing}; the header needs {','.join(required)}")
