import csv
import random

import pytest

from agent.storage.csv_reader import read_table
from crossvein import InputError

TABLE = "person,path,valid_from\nAda,a.png,2027-01-01\npat,b.png,\n"
EXPECTED_CELLS = [("Ada", "a.png", "2027-01-01", ""), ("pat", "b.png", "", "")]


@pytest.fixture
def read_content(tmp_path):
    def read_rows(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_table(tmp_path / name, ["person", "path"], ["valid_from", "groups"], **options))

    return read_rows


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(",", "|"),
        TABLE.replace(",", "\t").replace("\n", "\r\n"),
        TABLE.replace(",\n", "\n"),
        TABLE.replace("person,path,valid_from", " Person , PATH,Valid From"),
        "\ufeffStaff, 2027\n\n" + TABLE + ",,\n\n",
        "sep=;\n" + TABLE.replace(",", ";").replace("\n", ";;\r"),
        TABLE + "Person,Path,Valid-From\n",
        "note,valid_from,path,person\nx,2027-01-01,a.png,Ada\ny,,b.png,pat",
    ],
)
def test_saved_variants_give_the_same_cells(read_content, text):
    assert [cells for _, cells in read_content(text)] == EXPECTED_CELLS


def test_line_numbers_count_skipped_lines(read_content):
    assert [line for line, _ in read_content("Title\n" + TABLE.replace("pat,", "\npat,"))] == [3, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named person, path"),
        (TABLE.replace("person", "name"), "no column named person;"),
        (TABLE.replace("Ada", ""), "line 2: no person"),
        (TABLE.replace("Ada", "Lovelace, Ada"), "line 2: more cells than columns"),
        (TABLE.replace("valid_from", "valid_from,Valid from"), "two columns are named valid_from"),
        (TABLE.replace("pat,", '"pat,'), "line 3: invalid CSV"),
        (TABLE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_content_is_named(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_workbook_is_named_as_such(read_content):
    with pytest.raises(InputError, match="a workbook"):
        read_content(b"PK\x03\x04", "staff.XLSX")


def test_size_limit(read_content):
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_content(TABLE + "\n" * 2**20, max_bytes=2**20)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_random_cells_round_trip(tmp_path, delimiter):
    rng = random.Random(0)
    rows = [tuple(f"<{''.join(rng.choices(',;|\t\n" aé', k=6))}>" for _ in range(2)) for _ in range(200)]
    with (tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("a", "b"), *rows])
    assert [cells for _, cells in read_table(tmp_path / "table.csv", ["a", "b"])] == rows


def test_error_callback_receives_every_invalid_row(read_content):
    errors = {}
    rows = read_content("person,path\n,a.png\nAda,b.png\nBo,c,d\nCy", on_error=errors.__setitem__)
    assert [line for line, _ in rows] == [3]
    assert errors == {2: "no person", 4: "more cells than columns; quote any ',' in a cell", 5: "no path"}
