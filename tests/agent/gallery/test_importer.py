import numpy as np
import pytest

from agent.config import RecognitionConfig
from agent.gallery.gallery import Gallery
from agent.gallery.importer import PeopleImporter
from crossvein import InputError
from tests.support.gallery import count_captures, execute_sql, get_person, identify_person
from tests.support.samples import render_sample

HEADER = "person,finger,path,groups,valid_from,valid_until,credential_number\n"


@pytest.fixture
def run_import(config, saved, tmp_path):
    for person in (1, 2, 3):
        for sample in (0, 1):
            saved(f"sheet/images/{person}-{sample}.png", render_sample(person, sample))
    saved("sheet/blank.png", np.full((240, 320), 120, np.uint8))

    def import_text(text, dry_run=False, **options):
        (path := tmp_path / "sheet/people.csv").write_text(text)
        return PeopleImporter(Gallery(config.data), RecognitionConfig(), path, **options).import_people(
            "test", dry_run
        )

    return import_text


def test_spreadsheet_as_saved_is_imported(config, run_import):
    report = run_import(
        "\ufeffStaff list;;\r\n\r\nPerson;Finger;Path;Groups;Valid Until;Credential number\r\n"
        'Zoë;Index;images\\1-0.png;"Staff; gym";31.12.2999;7\r\n;;;;;\r\n'
        "Zoë;index;images/1-1.png;;;\r\nZoë;ring;images/2-0.png;;;\r\nBob;index;images/3-0.png;staff;;\r\n"
    )
    zoe = get_person(config.data, "Zoë")
    assert (report.stored, report.people, report.captures, report.errors) == (True, 2, 4, [])
    assert (zoe.fingers, zoe.groups, zoe.credential_number) == ({"Index": 2, "ring": 1}, ("gym", "staff"), 7)
    assert zoe.valid_until.startswith("2999-12-31T23:59:59")
    assert [identify_person(config.data, person) for person in (1, 2, 3)] == ["Zoë", "Zoë", "Bob"]
    assert report.notes == ["line 4: Nobody else is in the group 'gym'."]


def test_every_bad_row_is_named_and_nothing_is_stored(config, run_import, enrolled):
    enrolled("Old", 3, [0])
    rows = {
        "Good,index,images/1-0.png,staff": None,
        "Missing,index,none.png": "no such file",
        "Blank,index,blank.png": "no finger",
        "NoFinger,,images/2-0.png": "no finger",
        "Date,index,images/2-0.png,,03/04/2027": "ambiguous",
        "GOOD,index,images/1-1.png": "too like 'Good'",
        "Good,ring,images/2-0.png,vault": "groups differs",
        "Old,ring,images/2-0.png": "--add-finger",
        "Copy,index,images/3-1.png": "already enrolled, for 'Old'",
        "Number,index,images/2-0.png,,,,1.2E+11": "not a whole number",
    }
    report = run_import(HEADER + "\n".join(rows))
    expected = [(f"line {line}: ", text) for line, text in enumerate(rows.values(), 2) if text]
    assert len(report.errors) == len(expected)
    assert all(
        error.startswith(prefix) and text in error
        for error, (prefix, text) in zip(report.errors, expected, strict=True)
    )
    assert (report.stored, count_captures(config.data)) == (False, {"Old": 1})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,index,images/1-0.png\nb,index,images/1-1.png", "same finger as 1-1.png (line 3), of 'b'"),
        ("a,index,images/1-0.png\na,index,images/2-0.png", "disagree: 2-0.png (line 3)"),
        ("a,index,images/1-0.png,,,,5\nb,index,images/2-0.png,,,,5", "line 2 has the credential number 5"),
    ],
)
def test_rows_are_checked_against_each_other(config, run_import, rows, message):
    assert message in run_import(HEADER + rows).errors[0]
    assert (
        not config.data.exists() or execute_sql(config.data / "gallery.db", "SELECT id FROM captures") == []
    )


def test_dry_run_reports_progress_and_creates_nothing(config, run_import):
    progress = []
    report = run_import(
        HEADER + "a,index,images/1-0.png", dry_run=True, on_progress=lambda *step: progress.append(step)
    )
    assert (report.errors, report.stored, progress, config.data.exists()) == (
        [],
        False,
        [(1, 2), (2, 2)],
        False,
    )


def test_add_finger_extends_an_enrolled_person(config, run_import, enrolled):
    enrolled("a", 1, [0], groups=["staff"])
    assert run_import(HEADER + "a,ring,images/2-0.png,gym\nb,ring,images/3-0.png", add_finger=True).stored
    assert (count_captures(config.data), get_person(config.data, "a").groups) == (
        {"a": 2, "b": 1},
        ("gym", "staff"),
    )


def test_confined_import_reads_no_file_outside_its_directory(run_import, saved):
    outside = saved("outside.png", render_sample(1))
    report = run_import(f"{HEADER}a,index,../outside.png\nb,index,{outside}", is_confined=True)
    assert ["no such file" in error for error in report.errors] == [True, True]


def test_file_without_rows_is_refused(run_import):
    with pytest.raises(InputError, match="no rows"):
        run_import(HEADER)
