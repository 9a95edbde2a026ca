import tempfile

import pytest
from playwright.sync_api import expect

from agent.web.routes import imports
from tests.support.browser import check_view
from tests.support.console import save_finger_image, wait_for


@pytest.fixture
def upload_directory(tmp_path, monkeypatch):
    """Where the agent keeps its uploads."""
    (directory := tmp_path / "uploads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


def upload_files(agent, files):
    header = b'--part\r\nContent-Disposition: form-data; name="file"; filename="%b"\r\n\r\n'
    body = b"".join(header % name.encode() + content + b"\r\n" for name, content in files) + b"--part--\r\n"
    return agent.send_request(
        "POST", "imports", body, headers={"Content-Type": "multipart/form-data; boundary=part"}
    )


def test_directory_is_stored_only_after_confirmation(agent, open_view, tmp_path, upload_directory):
    for name in ("impört 1", "impört 2"):
        save_finger_image(tmp_path / "batch" / name / "1.png", name)
    rows = "Person;Finger;Path;Groups\n" + "".join(
        f"impört {n};index;impört {n}\\1.png;staff\n" for n in (1, 2)
    )
    (tmp_path / "batch" / "people.csv").write_text(rows, "utf-8-sig")
    page = open_view("import", "receptionist")
    page.get_by_label("Or a directory").set_input_files(tmp_path / "batch")
    check_view(page, "import-form")
    page.get_by_role("button", name="Upload and check").click()
    expect(page.get_by_text("Ready to import 2 people with 2 samples")).to_be_visible()
    assert agent.find_person("impört 1") is None
    check_view(page, "import-checked")
    page.reload()
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("Imported 2 people")).to_be_visible()
    assert agent.find_person("impört 2")["groups"] == ["staff"]
    wait_for(lambda: not any(upload_directory.iterdir()))


def test_every_bad_row_is_named(open_view, tmp_path):
    (table := tmp_path / "people.csv").write_text(
        "person,finger,path\na,index,missing.png\nb,index,/etc/x.png\n"
    )
    page = open_view("import")
    page.get_by_label("The CSV file").set_input_files(table)
    page.get_by_role("button", name="Upload and check").click()
    expect(page.get_by_text("Nothing was imported")).to_be_visible()
    expect(page.locator("main li")).to_contain_text(["2", "3"])
    expect(page.locator("main")).not_to_contain_text("crossvein-import-")
    check_view(page, "import-failed")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([("..%2Fescaped.csv", b"x")], "not a relative path"),
        ([("%2Fescaped.csv", b"x")], "not a relative path"),
        ([("a%00.csv", b"x")], "malformed"),
        ([("people.xlsx", b"x")], "no CSV file"),
        ([("a.csv", b"x"), ("b.CSV", b"x")], "several tables"),
        ([("a.csv", b"x"), ("1.png", b"x"), ("1.png", b"y")], "1.png twice"),
        ([("a.csv", b"x" * 2000)], "at most"),
    ],
)
def test_bad_upload_is_refused_and_erased(agent, upload_directory, monkeypatch, files, message):
    monkeypatch.setattr(imports, "MAX_UPLOAD_BYTES", 1000)
    assert message in upload_files(agent, files).body["message"]
    assert list(upload_directory.iterdir()) == []


def test_abandoned_uploads_do_not_block_a_new_one(agent, tmp_path, upload_directory, monkeypatch):
    monkeypatch.setattr(imports, "MAX_OPEN_IMPORTS", 1)
    image = save_finger_image(tmp_path / "1.png", "import 3").read_bytes()
    files, paths = [("a.csv", b"person,finger,path\nimport 3,index,1.png"), ("1.png", image)], []
    for _ in range(2):
        paths.append(f"imports/{upload_files(agent, files).body['id']}")
        wait_for(lambda: agent.call_api("GET", paths[-1])["state"] == "checked")
    assert agent.call_api("POST", f"{paths[0]}/commit")["state"] == "failed"
    agent.call_api("DELETE", paths[1])
    wait_for(lambda: not any(upload_directory.iterdir()))
    assert agent.find_person("import 3") is None
