"""Signing in, accounts and staleness, in the browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, activate_by_keyboard, check_view, open_page, submit_by_keyboard
from tests.support.console import PASSWORD, ConsoleAgent, invoke_cli


def test_token_leaves_the_address_bar(agent, page):
    page.goto(agent.address)
    expect(page.get_by_role("heading", name="Decisions")).to_be_visible()
    assert page.url == f"{agent.base_url}#/live"
    assert agent.token not in page.evaluate("JSON.stringify(localStorage)")


def test_outdated_token_keeps_the_session(agent, open_view):
    page = open_view("people", "viewer")
    page.goto(f"{agent.base_url}#outdated-token")
    expect(page.get_by_role("heading", name="Decisions")).to_be_visible()
    expect(page.locator("#account-link")).to_have_text("viewer-1")


def test_sign_in_by_keyboard_returns_to_the_requested_view(agent, page):
    agent.get_session("viewer")
    page.goto(f"{agent.base_url}#/scanners")
    expect(page.get_by_label("Account")).to_be_focused()
    submit_by_keyboard(page, "viewer-1", "wrong")
    expect(page.locator("form .error")).to_have_text("The name or the password is wrong.")
    check_view(page, "sign-in")
    page.keyboard.press("Control+a")
    submit_by_keyboard(page, PASSWORD)
    expect(page.get_by_role("heading", name="Scanners")).to_be_focused()


def test_plain_http_at_a_host_name_offers_no_password_field(agent, page):
    page.goto(agent.base_url.replace("127.0.0.1", "scanner.test"))
    expect(page.get_by_text("This connection is not encrypted")).to_be_visible()
    expect(page.locator("input")).to_have_count(0)


def test_admin_manages_an_account(agent, open_view):
    page = open_view("account", "admin")
    activate_by_keyboard(page, page.get_by_role("button", name="Add account"))
    submit_by_keyboard(page, "desk-4", "", PASSWORD, "mistyped password")
    expect(page.locator("dialog .error")).to_have_text("The two passwords differ.")
    check_view(page, "add-account")
    page.get_by_label("Repeat it").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Role of desk-4").click()
    page.get_by_role("combobox").select_option("viewer")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("li", has_text="desk-4")).to_contain_text("Viewer")
    check_view(page, "accounts")
    page.get_by_role("button", name="Remove desk-4").click()
    page.locator("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("li", has_text="desk-4")).to_have_count(0)
    assert agent.call_api("GET", "audit?event=account_removed")["entries"][0]["by"] == "account:admin-1"


def test_own_password_change_and_sign_out(agent, open_view):
    page = open_view("account", token=agent.add_account("desk-5", "viewer"))
    page.get_by_role("button", name="Change password").click()
    submit_by_keyboard(page, PASSWORD, f"new {PASSWORD}", f"new {PASSWORD}")
    expect(page.locator("#toast")).to_contain_text("Changed your password")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert agent.sign_in("desk-5", f"new {PASSWORD}")


def test_ended_session_leaves_no_data_on_screen(agent, open_view):
    page = open_view("people", token=agent.add_account("desk-6", "viewer"))
    expect(page.get_by_role("link", name="member-1", exact=True)).to_be_visible()
    invoke_cli("accounts", "remove", "desk-6", "--data", agent.config.data)
    expect(page.get_by_text("Your session has ended.")).to_be_visible()
    expect(page.get_by_text("member-1")).to_have_count(0)


@pytest.fixture
def page_with_fake_clock(browser):
    with open_page(browser) as (page, _):
        page.clock.install()
        yield page


def test_hung_agent_is_stale_within_5_s_and_recovers(agent, page_with_fake_clock):
    page = page_with_fake_clock
    page.set_viewport_size(PHONE | {"height": 300})
    page.goto(agent.address)
    page.get_by_role("link", name="Scanners").click()
    expect(page.get_by_text("Healthy")).to_be_visible()
    page.mouse.wheel(0, 1000)
    with agent.block_event_loop():
        page.wait_for_timeout(300)
        page.clock.run_for(4500)
        assert "did not answer" in page.locator("#stale-banner").inner_text()
        assert not re.search("Healthy|broker connected", page.locator("body").inner_text())
        expect(page.locator("#stale-banner")).to_be_in_viewport(ratio=0.9)
    expect(page.get_by_text("Healthy")).to_be_attached()
    expect(page.locator("#stale-banner")).to_be_empty()


@pytest.fixture
def own_agent(config):
    with ConsoleAgent(config) as agent:
        yield agent


def test_page_recovers_after_a_restart(own_agent, page):
    page.goto(own_agent.address)
    expect(page.get_by_text("broker connected")).to_be_visible()
    expect(page.get_by_alt_text("camera")).to_be_visible()
    previous_token = own_agent.token
    own_agent.stop()
    expect(page.locator("#stale-banner")).to_contain_text("out of date")
    expect(page.get_by_text("broker connected")).to_have_count(0)
    expect(page.get_by_alt_text("camera")).to_be_hidden()
    check_view(page, "stale")
    own_agent.start()
    expect(page.locator("#stale-banner")).to_be_empty()
    expect(page.get_by_text("broker connected")).to_be_visible()
    assert own_agent.send_request("GET", "status", token=previous_token).status == 401
