import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.environment import ROOT
from tests.support.gallery import count_captures, enroll_placeholders, get_person


def identify(cli, image, data="d"):
    result = json.loads(cli(f"identify {image} --json --data {data}", None).stdout)
    return result["person"] or result["reason"]


def test_further_finger_needs_its_option(cli, tmp_path):
    cli("enroll Sam X.png --group staff --data d")
    assert "--add-finger" in cli("enroll Sam Y.png --finger right-index --data d", 2).stderr
    cli("enroll Sam Y.png --finger right-index --add-finger --group gym --data d")
    assert get_person(tmp_path / "d", "Sam").groups == ("gym", "staff")


def test_enrolment_uses_the_configured_false_accept_rate(cli, tmp_path, monkeypatch):
    rates = set()
    monkeypatch.setattr("agent.gallery.cache.threshold_for", lambda count, rate: rates.add(rate) or 99)
    (tmp_path / "c.toml").write_text("recognition.false_accept_rate = 1e-7")
    cli("enroll Sam X.png --config c.toml --data d")
    assert rates == {1e-7}


def test_commands_change_a_person_s_access(cli):
    cli("enroll Sam X.png --group staff --data d")
    steps = {
        "people suspend sam": "suspended",
        "people resume Sam": "Sam",
        "people validity Sam --until yesterday": "outside_validity",
        "people validity Sam --from today --until none": "Sam",
        "people rename Sam Samuel": "Samuel",
        "people remove Samuel --finger unnamed": "nobody_enrolled",
    }
    assert {line: cli(f"{line} --data d") and identify(cli, "X2.png") for line in steps} == steps


def test_schedule_is_set_listed_and_removed(cli, tmp_path):
    enroll_placeholders(tmp_path / "d", "Sam", groups=["staff"])
    result = cli("schedule set Staff mon-fri 8-18 --scanner frnt --timezone Asia/Tokyo --data d")
    assert "No scanner is known as 'frnt'" in result.stderr
    assert json.loads(cli("schedule list --json --data d").stdout) == [
        {"group": "staff", "scanner": "frnt", "hours": "mon-fri 8-18", "timezone": "Asia/Tokyo"}
    ]
    assert "no schedule" in cli("schedule remove staff --data d", 2).stderr
    assert "No group" in cli("schedule remove staff --scanner frnt --data d").stdout


def test_list_shows_names_as_text(cli, tmp_path):
    enroll_placeholders(tmp_path / "d", "[bold]Zoë :smile:", "right\u202eto left")
    output = cli("people list --data d").stdout
    assert ("[bold]Zoë :smile:" in output, "\u202e" in output) == (True, False)


def test_import_exits_with_2_and_names_each_bad_row(cli, tmp_path):
    (tmp_path / "bad.csv").write_text("person,finger,path\na,index,X.png\nb,index,none.png\nc,,Y.png")
    (tmp_path / "good.csv").write_text("person,finger,path\na,index,X.png")
    errors = cli("people import bad.csv --data d", 2).stderr
    assert ("line 3" in errors, "line 4" in errors) == (True, True)
    cli("people import good.csv --dry-run --data d")
    assert count_captures(tmp_path / "d") == {}
    cli("people import good.csv --data d")
    assert identify(cli, "X2.png") == "a"


def test_export_is_private_and_replaces_nothing(cli, tmp_path):
    cli("enroll Sam X.png --data d")
    cli("people export Sam --out sam.zip --data d")
    with zipfile.ZipFile(tmp_path / "sam.zip") as archive:
        assert json.loads(archive.read("person.json"))["person"] == "Sam"
    assert (tmp_path / "sam.zip").stat().st_mode & 0o077 == 0
    assert "exists already" in cli("people export Sam --out sam.zip --data d", 2).stderr


@pytest.mark.parametrize(
    "line",
    [
        "key",
        "audit",
        "check",
        "backup b",
        "retention",
        "people remove a",
        "people groups a",
        "site leave",
        "site sync",
        "schedule list",
    ],
)
def test_mistyped_data_directory_is_an_error_and_is_not_created(cli, tmp_path, line):
    cli(f"{line} --data typo", 2)
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize(
    ("line", "exit_code"),
    [("people list", 0), ("identify X.png", 1), ("verify a X.png", 2), ("enroll a none.png", 2)],
)
def test_command_that_stores_nothing_creates_nothing(cli, tmp_path, line, exit_code):
    cli(f"{line} --data new", exit_code)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("line", ["people list", "people suspend a", "people remove a", "audit", "check"])
def test_command_that_matches_nothing_loads_no_matcher(tmp_path, line):
    enroll_placeholders(tmp_path, "a")
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import agent.cli; agent.cli.main()"
    )
    command = [sys.executable, "-c", script, *line.split(), "--data", tmp_path]
    modules = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert {"numba", "cv2", "onnxruntime", "crossvein.matchers.loader"}.isdisjoint(modules)
