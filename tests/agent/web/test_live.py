import re

from playwright.sync_api import expect

from tests.support.browser import activate_by_keyboard, check_view, press_tab_until


def test_presentation_and_explanation_by_keyboard(open_view):
    page = open_view("live", "receptionist")
    press_tab_until(page, page.get_by_role("combobox", name="Simulated person"))
    page.keyboard.type("MEMBER 1\n")
    expect(page.get_by_role("combobox", name="Simulated person")).to_have_value("member-1, right-index")
    activate_by_keyboard(page, page.get_by_role("button", name="Present finger"))
    expect(page.get_by_text(re.compile(r"^Match \(presented: member-1"))).to_be_visible()
    check_view(page, "live")
    why_button = page.get_by_role("button", name="Why").first
    assert press_tab_until(page, why_button) <= 6
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("Recognised as member-1 (right-index), and admitted.")
    expect(page.get_by_alt_text("Presented finger")).to_be_visible()
    check_view(page, "why-match")
    page.keyboard.press("Escape")
    expect(why_button).to_be_focused()


def test_explanation_names_a_refused_person_and_the_reason(agent, open_view):
    agent.present_finger(agent.enroll_person("visitor-1", "--group", "visitors"))
    page = open_view("live")
    page.get_by_role("button", name="Why: visitor-1").click()
    expect(page.locator("dialog .summary")).to_have_text(
        "No match Recognised as visitor-1 (right-index), but refused."
        " Not in a group that this scanner admits."
    )


def test_explanation_of_an_impostor_names_nobody(agent, open_view):
    agent.present_finger(None)
    page = open_view("live")
    page.get_by_role("button", name="Why").first.click()
    expect(page.locator("dialog .summary")).to_contain_text("Not recognised")
    expect(page.get_by_alt_text("Presented finger")).to_be_visible()
    expect(page.locator("dialog")).not_to_contain_text("member-1")
    check_view(page, "why-impostor")


def test_removed_person_leaves_no_name_or_image(agent, open_view):
    person_id = agent.enroll_person("leaver-1", "--group", "staff")
    decision = agent.present_finger(person_id)
    page = open_view("live")
    expect(page.get_by_role("link", name="leaver-1")).to_be_visible()
    agent.call_api("POST", "operations", {"verb": "remove", "person": person_id})
    expect(page.get_by_text("leaver-1")).to_have_count(0)
    assert agent.send_request("GET", f"decisions/{decision['id']}/explanation").status == 404


def test_quick_presentations_are_all_decided_and_the_focus_stays(open_view):
    page, sources = open_view("live"), []
    for _ in range(2):
        with page.expect_response("**/presentations") as response:
            page.get_by_role("button", name="Present finger").click()
        sources.append(response.value.json()["source"])
    focused_button = page.locator(".decisions li", has_text=sources[0]).get_by_role("button")
    focused_button.focus()
    expect(page.locator(".decisions")).to_contain_text(sources[1])
    expect(focused_button).to_be_focused()


def test_virtual_door_follows_its_controls(open_view):
    page = open_view("live")
    door = page.get_by_role("group", name="Door")
    page.get_by_role("button", name="Press the exit button").click()
    expect(door).to_contain_text("Unlocked")
    page.get_by_role("button", name="Open the door").click()
    expect(door).to_contain_text("Door open")
    page.get_by_role("button", name="Close the door").click()
    expect(door).to_contain_text("Door closed")


def test_viewer_gets_no_finger_image_or_control(agent, open_view):
    if not agent.call_api("GET", "decisions")["decisions"]:
        agent.present_finger(agent.member_id)
    page = open_view("live", "viewer")
    page.get_by_role("button", name="Why").first.click()
    expect(page.get_by_text("Finger images need the role receptionist.")).to_be_visible()
    expect(page.locator("img, form")).to_have_count(0)
