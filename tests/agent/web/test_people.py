import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.browser import activate_by_keyboard, check_view
from tests.support.console import invoke_cli, save_finger_image


@pytest.fixture
def person_id(agent, request):
    """A person in `staff`, who is named after the test."""
    return agent.enroll_person(request.node.name, "--group", "staff")


def get_detail(page, term):
    return page.locator("dl > div", has=page.get_by_role("term").filter(has_text=term)).locator("dd")


def test_search_ignores_accents_case_apostrophes_order_and_spaces(agent, open_view):
    agent.enroll_person("Mémber D\u2019Öne", "--group", "lab")
    page = open_view("people", "receptionist")
    expect(page.get_by_role("link", name="member-1", exact=True)).to_be_visible()
    check_view(page, "people")
    page.get_by_label("Search").fill("  d'one   MEMBER ")
    expect(page.locator("tbody a")).to_have_text(["Mémber D\u2019Öne"])
    page.locator("tbody a").click()
    expect(page.get_by_role("heading", name="Access")).to_be_visible()
    page.go_back()
    expect(page.locator("tbody a")).to_have_text(["Mémber D\u2019Öne"])
    page.get_by_label("Group").select_option("staff")
    expect(page.get_by_text("Nobody matches this search.")).to_be_visible()


def test_person_is_edited_by_keyboard(agent, open_view):
    person_id = agent.enroll_person("member-10", "--group", "staff")
    agent.present_finger(person_id)
    page = open_view(f"people/{person_id}", "receptionist")
    rename_button = page.get_by_role("button", name="Edit name")
    activate_by_keyboard(page, rename_button)
    page.keyboard.press("Control+a")
    page.keyboard.type("member-11\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("member-11")
    expect(rename_button).to_be_focused()
    activate_by_keyboard(page, page.get_by_role("button", name="Edit groups"))
    check_view(page, "edit-groups")
    page.keyboard.press("End")
    page.keyboard.type(", stafff\n")
    expect(page.locator("dialog .note")).to_contain_text("stafff")
    page.keyboard.press("Escape")
    expect(get_detail(page, "Groups").locator(".tag")).to_have_text(["staff", "stafff"])
    expect(page.get_by_role("button", name="Edit groups")).to_be_focused()
    expect(page.locator("li", has_text="by receptionist-1")).to_have_count(2)
    expect(get_detail(page, "Last visit")).not_to_have_text("Never")
    check_view(page, "person")


def test_second_tab_cannot_overwrite_a_newer_change(agent, open_view, person_id):
    page = open_view(f"people/{person_id}")
    page.get_by_role("button", name="Edit groups").click()
    agent.call_api("POST", "operations", {"verb": "groups", "person": person_id, "groups": []})
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog .error")).to_contain_text("somebody else changed this person")
    assert agent.call_api("GET", f"people/{person_id}")["groups"] == []


def test_group_with_a_comma_survives_an_edit(agent, open_view, person_id):
    agent.call_api("POST", "operations", {"verb": "groups", "person": person_id, "groups": ['a, "b"']})
    page = open_view(f"people/{person_id}")
    page.get_by_role("button", name="Edit groups").click()
    page.get_by_role("button", name="staff", exact=True).click()
    page.get_by_role("button", name="Save").click()
    expect(get_detail(page, "Groups").locator(".tag")).to_have_text(['a, "b"', "staff"])


def test_suspension_and_validity_set_the_status(open_view, person_id):
    page = open_view(f"people/{person_id}")
    for action, status in (("Suspend", "Suspended"), ("Resume", "Active")):
        page.get_by_role("button", name=action).click()
        page.locator("dialog").get_by_role("button", name=action).click()
        expect(get_detail(page, "Status")).to_contain_text(status)
    page.get_by_role("button", name="Edit validity").click()
    page.get_by_label("First day").fill("2020-01-01")
    page.get_by_label("Last day").fill("2020-01-31")
    check_view(page, "edit-validity")
    page.get_by_role("button", name="Save").click()
    expect(get_detail(page, "Validity")).to_contain_text("1 Jan 2020 to 31 Jan 2020")
    expect(get_detail(page, "Status")).to_contain_text("Expired")


def test_credential_number_keeps_all_64_bits_and_is_hidden_from_viewers(agent, open_view, person_id):
    page, number = open_view(f"people/{person_id}"), str(2**64 - 1)
    page.get_by_role("button", name="Edit credential").click()
    page.keyboard.type(f"{number}\n")
    expect(get_detail(page, "Credential")).to_contain_text(number)
    for path in (f"people/{person_id}", f"audit?person={person_id}"):
        assert number not in str(agent.call_api("GET", path, token=agent.get_session("viewer")))


def test_export_and_removal(agent, open_view):
    person_id = agent.enroll_person("leaver-3")
    agent.enroll_person("leaver-3", "--add-finger", finger="left-index")
    page = open_view(f"people/{person_id}")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export all data").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sum(name.endswith(".png") for name in archive.namelist()) == 2
    page.get_by_role("button", name="Remove left-index").click()
    page.get_by_role("button", name="Remove finger").click()
    expect(page.locator("li b")).to_have_text(["right-index"])
    page.get_by_role("button", name="Remove person").click()
    page.locator("dialog").get_by_role("button", name="Remove person").click()
    expect(page.locator("#toast")).to_have_text("Removed leaver-3.")
    page.goto(f"{agent.base_url}#/people/{person_id}")
    expect(page.get_by_role("heading", name="No such person")).to_be_visible()


def test_note_on_a_removal_outlasts_the_change_of_view(agent, open_view):
    page, note = open_view(f"people/{agent.member_id}"), "a scanner has not applied this"
    with page.route("**/api/operations", lambda route: route.fulfill(json={"notes": [note]})):
        page.get_by_role("button", name="Remove person").click()
        page.locator("dialog").get_by_role("button", name="Remove person").click()
        expect(page.locator("h1")).to_have_text("People")
        expect(page.locator("dialog")).to_contain_text(note, ignore_case=True)


def test_viewer_is_offered_no_change(agent, open_view):
    page = open_view(f"people/{agent.member_id}", "viewer")
    expect(page.get_by_role("heading", name="Fingers")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)


def test_finger_conflict_is_resolved(agent, open_view, tmp_path):
    agent.enroll_person("owner-1")
    image, other_gallery = save_finger_image(tmp_path / "1.png", "owner-1"), ("--data", tmp_path / "other")
    (passphrase_file := tmp_path / "passphrase").write_text("a long passphrase")
    invoke_cli("enroll", "duplicate-1", image, *other_gallery)
    invoke_cli("backup", tmp_path / "backup", "--passphrase-file", passphrase_file, *other_gallery)
    invoke_cli(
        "restore", tmp_path / "backup", "--passphrase-file", passphrase_file, "--data", agent.config.data
    )
    page = open_view("people", "receptionist")
    page.get_by_role("button", name="Resolve the conflict").click()
    page.get_by_label("owner-1: erase it from duplicate-1").check()
    check_view(page, "conflict")
    page.locator("dialog").get_by_role("button", name="Resolve").click()
    expect(page.get_by_role("heading", name="Conflicts")).to_be_hidden()
    assert agent.find_person("owner-1")["fingers"] == {"right-index": 1}


def test_schedule_is_added_and_removed(open_view):
    page = open_view("schedules")
    page.get_by_role("button", name="Add schedule").click()
    page.get_by_label("Group").fill("cleaners")
    page.get_by_label("Hours").fill("sometimes")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("dialog .error")).to_contain_text("sometimes")
    check_view(page, "schedule")
    page.get_by_label("Hours").fill("mon-fri 18:00-20:00")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("li")).to_contain_text("cleaners at every scanner")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Remove cleaners").click()
    page.locator("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("li")).to_have_count(0)
