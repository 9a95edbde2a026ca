"""One agent and one browser serve all tests. They are synchronous, as Playwright owns the thread's loop."""

from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from agent.config import Config
from tests.support.browser import DESKTOP, open_page
from tests.support.console import ConsoleAgent
from tests.support.environment import find_program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def shared_agent(tmp_path_factory):
    config = Config(data=tmp_path_factory.mktemp("console") / "data").apply_overrides(
        access={"groups": ["staff"], "free_failures": 1000}, capture={"enrolment_captures": 3}
    )
    with ConsoleAgent(config) as agent:
        agent.member_id = agent.enroll_person("member-1", "--group", "staff")
        agent.get_session = cache(lambda role: agent.add_account(f"{role}-1", role))
        yield agent


@pytest.fixture
def agent(shared_agent):
    """The scanner admits the group `staff`, which member-1 is in. A test leaves member-1 unchanged."""
    yield shared_agent
    shared_agent.set_automatic(False)
    if enrolment := shared_agent.call_api("GET", "status")["enrolment"]:
        shared_agent.call_api("DELETE", f"enrolments/{enrolment['id']}")


@pytest.fixture(scope="package")
def browser():
    # The host name gives an origin on loopback that is not a secure context.
    arguments = ["--host-resolver-rules=MAP scanner.test 127.0.0.1", "--no-proxy-server", "--disable-gpu"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_program("chromium"), args=arguments) as browser,
    ):
        yield browser


@pytest.fixture(scope="package")
def shared_page(browser):
    with open_page(browser) as (page, problems):
        yield page, problems


@pytest.fixture
def page(shared_page, agent):
    """The shared tab, with no session. Fails the test on the problems that `open_page` collects."""
    page, problems = shared_page
    # An inert document of the same origin keeps the renderer process, which is costly to start.
    inert_url = f"{agent.base_url}health"
    if page.url != inert_url:
        page.goto(inert_url)
    page.evaluate("localStorage.clear()")
    page.set_viewport_size(DESKTOP)
    problems.clear()
    yield page
    page.context.set_offline(False)
    page.goto(inert_url)
    assert problems == []


@pytest.fixture
def open_view(agent, page):
    """Return a function that opens `#/route`, with `token`, a session of `role`, or the page's token."""

    def open_route(route, role=None, token=None):
        token = token or (agent.get_session(role) if role else agent.token)
        page.evaluate("token => localStorage.setItem('crossvein-session', token)", token)
        page.goto(f"{agent.base_url}#/{route}")
        return page

    return open_route
