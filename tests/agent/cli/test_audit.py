import csv
import io

import pytest

from tests.support.gallery import enroll_placeholders


@pytest.fixture(autouse=True)
def enroll_people(tmp_path):
    enroll_placeholders(tmp_path / "d", "=Alice", "Bob")


def read_people(cli, options):
    return [row["person"] for row in csv.DictReader(io.StringIO(cli(f"audit {options} --data d").stdout))]


def test_person_filter_follows_a_rename(cli):
    cli("people rename Bob Robert --data d")
    assert read_people(cli, "--person robert") == ["Bob", "Robert"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--since yesterday --until tomorrow", ["'=Alice", "Bob"]),
        ("--until 2020-01-01", []),
        ("--scanner other", []),
    ],
)
def test_filters(cli, options, expected):
    assert read_people(cli, options) == expected


def test_invalid_time_gives_no_output(cli):
    assert cli("audit --since 03/04/2027 --data d", 2).stdout == ""


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"audit --out {path}"
            for path in ("d/gallery.key", "d/../d/gallery.db", "link/audit.db", "d/crossvein.toml", "X.png")
        ),
        "backup d/crossvein.toml",
        "people export Bob --out d/gallery.db-journal",
    ],
)
def test_output_never_replaces_data(cli, tmp_path, line):
    (tmp_path / "link").symlink_to("d")
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    cli(f"{line} --data d", 2)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == files


def test_earlier_export_is_replaced(cli, tmp_path):
    (tmp_path / "log.csv").write_text("old")
    cli("audit --out log.csv --data d")
    assert (tmp_path / "log.csv").read_text().startswith("\ufefftime,event,by,")
