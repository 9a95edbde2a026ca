"""Each verb, from the `request` command to a running scanner."""

import asyncio
import json
import zipfile

import jwt
import pytest

from agent.messages.requests import Operation
from agent.requests.client import sign_request
from tests.support.gallery import count_captures, enroll_placeholders, get_person, read_audit, run_operation
from tests.support.samples import render_sample
from tests.support.scanner import ScriptedScanner


@pytest.fixture
def run_requests(cli, online, operator_key, tmp_path, monkeypatch):
    """Return a function that runs `request door LINE` for each line, and returns the finished commands."""
    operator_key.write_file(tmp_path / "site.key")
    monkeypatch.setenv("CROSSVEIN_OPERATOR_KEY", "site.key")
    # Only the main thread can handle signals.
    monkeypatch.setattr("agent.cli.requests.run_until_signal", asyncio.run)

    async def run_lines(*lines):
        async with ScriptedScanner(online).run() as scanner:
            await scanner.application.publisher.wait_until_flushed()
            return [await asyncio.to_thread(cli, f"request door {line}", None) for line in lines]

    return run_lines


async def test_remove_with_a_finger_erases_only_that_finger(online, run_requests):
    for finger in ("left-index", "right-index"):
        enroll_placeholders(online.data, "Alice", finger=finger, add_finger=finger == "right-index")
    (result,) = await run_requests("remove Alice --finger left-index")
    assert (result.returncode, get_person(online.data, "Alice").fingers) == (0, {"right-index": 1})


def test_remove_with_a_finger_has_a_claim_that_the_old_release_refuses(operator_key):
    tokens = [
        sign_request(operator_key, "door", Operation(verb="remove", person="a", finger=finger), "id")
        for finger in ("unnamed", None)
    ]
    assert ["protocol" in jwt.decode(token, options={"verify_signature": False}) for token in tokens] == [
        True,
        False,
    ]


async def test_changes_apply_and_name_the_request_in_the_audit(online, run_requests):
    enroll_placeholders(online.data, "Alice")
    *results, shown = await run_requests(
        "groups Alice Staff gym",
        "suspend Alice",
        "validity Alice --until 2999-01-01T00:00Z",
        "credential Alice 42",
        "rename Alice Alicia",
        "schedule staff mon-fri 8-18 --timezone UTC",
        "retention 90",
        "show Alicia --json",
    )
    person = json.loads(shown.stdout)["person"]
    assert [result.returncode for result in results] == [0] * 7
    assert (person["groups"], person["suspended"], person["credential_number"]) == (
        ["gym", "staff"],
        True,
        42,
    )
    assert person["valid_until"] == "2999-01-01T00:00:00+00:00"
    assert run_operation(online.data, "retention").retention_days == 90
    assert len({entry.by for entry in read_audit(online.data)} - {"operator", "command"}) == 7


async def test_none_deletes_a_value_and_an_omission_does_not(online, run_requests):
    enroll_placeholders(online.data, "Alice", groups=["staff"])
    run_operation(online.data, "credential", "Alice", credential_number=1)
    run_operation(online.data, "schedule", group="staff", hours="mon 8-9")
    results = await run_requests(
        "credential Alice", "schedule staff", "credential Alice none", "schedule staff none", "groups Alice"
    )
    person = get_person(online.data, "Alice")
    assert [result.returncode for result in results] == [2, 2, 0, 0, 0]
    assert (person.credential_number, person.groups, run_operation(online.data, "schedules").schedules) == (
        None,
        (),
        [],
    )


async def test_queries_print_their_results(online, run_requests, tmp_path):
    enroll_placeholders(online.data, "Alice")
    expected = {
        "list": "Alice",
        "audit Alice --since today": ",enroll,",
        "conflicts": "No conflicts",
        "schedules": "No group",
        "retention": "365",
        "cancel": "Nothing",
        "export Alice --out a.zip": "Exported",
        "status": "door",
    }
    results = await run_requests(*expected)
    assert [text in result.stdout for text, result in zip(expected.values(), results, strict=True)] == [
        True
    ] * 8
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert "person.json" in archive.namelist()


async def test_errors_have_their_codes(online, run_requests):
    enroll_placeholders(online.data, "Alice", "Bob")
    expected = {
        "remove Alcie": "unknown_person",
        "enroll Alice --finger ring": "name_taken",
        "validity Bob --until soon": "bad_request",
        "import ../gallery.key": "bad_request",
    }
    results = await run_requests(*(f"{line} --json" for line in expected))
    assert [(result.returncode, json.loads(result.stdout)["error"]) for result in results] == [
        (2, code) for code in expected.values()
    ]


async def test_import_reads_the_scanner_s_import_directory(online, run_requests, saved):
    directory = saved("data/import/a.png", render_sample(1)).parent
    (directory / "people.csv").write_text("person,finger,path\nAlice,index,a.png")
    (result,) = await run_requests("import people.csv")
    assert (result.returncode, count_captures(online.data)) == (0, {"Alice": 1})
