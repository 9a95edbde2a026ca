import pytest
from playwright.sync_api import expect

from agent import guided_enrolment
from tests.support.browser import PHONE, activate_by_keyboard, check_view
from tests.support.console import FINGER, wait_for

MARKUP_NAME = "<img src=x onerror=alert(1)> Zoë"


@pytest.fixture
def start_enrolment(agent, request):
    """Return a function that starts an enrolment through the API, and returns its id."""

    def start(person, **fields):
        enrolment_id = request.node.name[-60:]
        agent.call_api("PUT", f"enrolments/{enrolment_id}", {"person": person, "finger": FINGER} | fields)
        return enrolment_id

    return start


def wait_for_result(agent, enrolment_id):
    wait_for(lambda: agent.call_api("GET", f"enrolments/{enrolment_id}")["state"] != "running")
    return agent.call_api("GET", f"enrolments/{enrolment_id}")


def test_enrolment_on_a_phone_survives_a_wrong_finger_a_reload_and_a_dropped_connection(agent, open_view):
    page = open_view("enrol", "receptionist")
    page.set_viewport_size(PHONE)
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.insert_text(MARKUP_NAME)
    expect(page.get_by_text("A new person.")).to_be_visible()
    activate_by_keyboard(page, page.get_by_role("button", name="staff"))
    check_view(page, "enrol-form")
    activate_by_keyboard(page, page.get_by_role("button", name="Start"))
    expect(page.get_by_text("New person", exact=True)).to_be_visible()

    simulate_person, samples = (
        page.get_by_label("Simulate the person"),
        page.get_by_role("list", name="Samples"),
    )
    simulate_person.check()
    expect(samples).to_contain_text("%")
    simulate_person.uncheck()
    page.get_by_role("button", name="Present a wrong finger").click()
    expect(page.get_by_text("A different finger: that sample was not used.")).to_be_visible()
    expect(samples).to_contain_text("Roll ")
    check_view(page, "enrol-progress")

    page.reload()
    expect(samples).to_contain_text("%")
    page.context.set_offline(True)
    agent.set_automatic(True)
    wait_for(lambda: agent.find_person(MARKUP_NAME))
    agent.set_automatic(False)
    expect(page.locator("#stale-banner")).to_contain_text("did not answer")
    expect(page.get_by_text("Not enrolled")).to_have_count(0)
    page.context.set_offline(False)
    result = page.get_by_role("heading", name=f"Enrolled {MARKUP_NAME}")
    expect(result).to_be_focused()
    expect(result).to_be_in_viewport(ratio=1)
    check_view(page, "enrol-result")
    page.reload()
    expect(result).to_be_visible()
    assert agent.find_person(MARKUP_NAME)["groups"] == ["staff"]
    assert agent.call_api("GET", "audit?event=enroll")["entries"][0]["by"] == "account:receptionist-1"


def test_lost_response_to_the_start_still_shows_the_progress(open_view):
    page = open_view("enrol")

    def drop_response(route):
        if route.request.method != "PUT":
            return route.continue_()
        route.fetch()
        return route.abort()

    page.route("**/api/enrolments/*", drop_response)
    page.get_by_label("Name").fill("member-2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Samples")).to_contain_text("Sample 1")
    page.unroute_all(behavior="wait")


def test_timeout_is_shown_and_can_be_retried(agent, open_view, start_enrolment, monkeypatch):
    monkeypatch.setattr(guided_enrolment, "PRESENTATION_TIMEOUT_S", 0.3)
    page = open_view(f"enrol/{start_enrolment('member-3')}")
    expect(page.get_by_role("heading", name="Not enrolled")).to_be_visible()
    expect(page.get_by_text("No finger was presented within")).to_be_visible()
    check_view(page, "enrol-timeout")
    monkeypatch.undo()
    page.get_by_role("button", name="Try again").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("heading", name="Cancelled")).to_be_visible()
    assert agent.find_person("member-3") is None


@pytest.mark.long
def test_default_timeout_ends_the_enrolment(open_view, start_enrolment):
    page = open_view(f"enrol/{start_enrolment('member-3')}")
    expect(page.get_by_text("No finger was presented within 30 s.")).to_be_visible()


def test_enrolled_name_is_pointed_out_and_refused(open_view):
    page = open_view("enrol")
    page.get_by_label("Name").fill(" MEMBER-1")
    expect(page.get_by_text("member-1 is already enrolled.")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("form .error")).to_contain_text("member-1")
    page.get_by_role("link", name="Add a finger to them").click()
    expect(page.get_by_label("Finger")).to_have_value("right-middle")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Existing person")).to_be_visible()


def test_live_view_leads_to_a_running_enrolment(open_view, start_enrolment):
    start_enrolment("member-4")
    page = open_view("live")
    page.get_by_role("link", name="Follow the enrolment").click()
    expect(page.get_by_text("member-4 · right-index")).to_be_visible()


def test_unknown_enrolment_claims_no_result(open_view):
    expect(open_view("enrol/unknown").get_by_role("heading", name="The result is unknown")).to_be_visible()


def test_repeated_start_is_one_enrolment(agent, start_enrolment):
    enrolment_id = start_enrolment("member-5")
    assert start_enrolment("member-5") == enrolment_id
    assert agent.call_api("GET", f"enrolments/{enrolment_id}")["state"] == "running"


def test_second_enrolment_is_refused_and_leaves_the_first(agent, start_enrolment):
    enrolment_id = start_enrolment("member-6")
    response = agent.send_request("PUT", "enrolments/second", {"person": "member-7", "finger": FINGER})
    assert "busy" in response.body["message"]
    assert agent.call_api("GET", "status")["enrolment"]["id"] == enrolment_id


def test_person_removed_during_a_further_enrolment_stays_removed(agent, start_enrolment):
    person_id = agent.enroll_person("leaver-2")
    enrolment_id = start_enrolment(person_id, finger="left-index", add_finger=True)
    agent.call_api("POST", "operations", {"verb": "remove", "person": person_id})
    agent.set_automatic(True)
    assert wait_for_result(agent, enrolment_id)["state"] == "failed"
    assert agent.find_person("leaver-2") is None


def test_result_of_a_late_cancel_agrees_with_the_gallery(agent, start_enrolment):
    path = f"enrolments/{(enrolment_id := start_enrolment('member-8'))}"
    agent.set_automatic(True)
    wait_for(
        lambda: (progress := agent.call_api("GET", path)["progress"])["captured"] >= progress["wanted"] - 1
    )
    wait_for(lambda: agent.application.state.state == "waiting")
    wait_for(lambda: agent.application.state.state in ("deciding", "waiting_for_lift"))
    agent.call_api("DELETE", path)
    state = wait_for_result(agent, enrolment_id)["state"]
    assert state == ("enrolled" if agent.find_person("member-8") else "cancelled")
