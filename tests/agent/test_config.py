import pytest

from agent.config import load_config
from agent.devices import get_scanner_id
from agent.messages.broker_address import BrokerAddress
from crossvein import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mqtt]\nbrokr = 'x'", "mqtt: unknown key 'brokr' .did you mean 'broker'"),
        ("[camra]", "unknown key 'camra'"),
        ("id = 'door/#'", "id: an id is"),
        ("[recognition]\nfalse_accept_rate = 0.5", "recognition.false_accept_rate"),
        ("[recognition]\nfalse_accept_rate = nan", "recognition.false_accept_rate"),
        ("[mqtt]\nbroker = 'http://x'", "mqtt://HOST:PORT"),
        ("[mqtt]\nbroker = 'x:99999'", "mqtt.broker"),
        ("id = 'a'\nid = 'b'\n", "line 2"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "c.toml", None)


def test_paths_are_relative_to_the_file_and_options_win(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbfdata = 'here'\r\n[mqtt]\r\nbroker = 'hub'\r\n")
    config = load_config(tmp_path / "c.toml", None)
    assert (config.data, config.mqtt.broker) == (tmp_path / "here", "mqtt://hub:1883")
    assert load_config(tmp_path / "c.toml", tmp_path / "other").data == tmp_path / "other"


def test_the_data_directory_can_hold_the_file(tmp_path):
    (tmp_path / "crossvein.toml").write_text("id = 'door'")
    assert load_config(None, tmp_path).id == "door"


def test_a_simulation_has_its_own_lasting_id(config):
    live = get_scanner_id(config, "live")
    assert get_scanner_id(config, "live") == live
    assert get_scanner_id(config, "replay") == f"{live}-replay"
    assert get_scanner_id(config.apply_overrides(id="door"), "simulated") == "door-simulated"


def test_an_ipv6_broker_keeps_its_brackets():
    assert str(BrokerAddress.parse("mqtt://[::1]:1884")) == "mqtt://[::1]:1884"


def test_a_choice_may_be_in_capitals_but_a_name_keeps_its_own(tmp_path):
    (tmp_path / "c.toml").write_text('id = "Door"\ncamera.driver = "V4L2"\nlights.driver = "Always-On"')
    config = load_config(tmp_path / "c.toml", None)
    assert (config.id, config.camera.driver, config.lights.driver) == ("Door", "v4l2", "always-on")
