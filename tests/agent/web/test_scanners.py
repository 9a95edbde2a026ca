import subprocess
from importlib.metadata import version

import pytest
from playwright.sync_api import expect

from agent.messages.decision import format_timestamp
from agent.messages.door import DoorState
from agent.messages.state import State
from tests.support.browser import check_view
from tests.support.console import SCANNER_ID, ConsoleAgent, invoke_cli
from tests.support.environment import find_program


@pytest.fixture
def site_agent(config, mosquitto, tmp_path):
    key_option = "--key", tmp_path / "operator.key"
    invoke_cli("site", "create", key_option[1], "--broker", mosquitto.url)
    invoke_cli("site", "invite", SCANNER_ID, "--out", tmp_path / SCANNER_ID, *key_option)
    invoke_cli("site", "join", tmp_path / SCANNER_ID, "--data", config.data)
    with ConsoleAgent(config.apply_overrides(mqtt={"broker": mosquitto.url})) as agent:
        yield agent


def publish_peer(mosquitto, name, availability="online", **fields):
    state = State(origin="live", model="<b>camera</b>", matcher="elastic", time=format_timestamp(), **fields)
    for topic, payload in (("state", state.model_dump_json()), ("availability", availability)):
        options = "-h", "127.0.0.1", "-p", str(mosquitto.port), "-r", "-q", "1", "-m", payload
        subprocess.run(
            [find_program("mosquitto_pub"), "-t", f"crossvein/{name}/{topic}", *options], check=True
        )


def get_card(page, name):
    return page.locator("section", has=page.get_by_role("heading", name=name))


def test_cards_show_each_scanner_and_none_stays_healthy_after_a_broker_crash(site_agent, mosquitto, page):
    publish_peer(mosquitto, "back-door", version="9.9", door=DoorState(lock="locked", alarm="held_open"))
    publish_peer(mosquitto, "lab-door", warnings=["dirty_window"])
    publish_peer(mosquitto, "roof-door", "offline")
    page.goto(site_agent.address)
    page.get_by_role("link", name="Scanners").click()
    local_card, peer_card = get_card(page, SCANNER_ID), get_card(page, "back-door")
    expect(local_card).to_contain_text(f"SiteSynchronisedSite lagNoneVersion{version('crossvein')}")
    expect(peer_card.locator(".tag")).to_have_text(["Healthy", "Locked", "Held open"])
    expect(peer_card).to_contain_text("Version9.9Device<b>camera</b>")
    expect(get_card(page, "roof-door").locator(".tag")).to_have_text(["Offline"])
    expect(get_card(page, "lab-door")).to_contain_text("window looks dirty")
    check_view(page, "scanners")

    mosquitto.stop()
    expect(page.locator("header")).to_contain_text("broker unreachable")
    mosquitto.start()
    expect(page.locator("header")).to_contain_text("broker connected")
    expect(local_card.locator(".tag").first).to_have_text("Healthy")
    expect(peer_card.locator(".tag")).to_have_text(["Unknown"])
