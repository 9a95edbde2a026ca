import json
import time

import aiomqtt
import pytest

from agent.messages.decision import format_timestamp
from agent.mqtt.peers import PeerRegistry


def receive(peers, suffix, payload, scanner_id="lab"):
    peers.handle_message(aiomqtt.Message(f"crossvein/{scanner_id}/{suffix}", payload, 1, False, 0, None))


def encode_state(age_s=None, **fields):
    timestamp = None if age_s is None else format_timestamp(time.time() - age_s)
    return json.dumps(
        {"origin": "live", "model": "m", "matcher": "elastic", "time": timestamp} | fields
    ).encode()


@pytest.fixture
def peers():
    receive(registry := PeerRegistry(), "availability", b"online")
    return registry


@pytest.mark.parametrize(
    ("age_s", "expected"), [(0, "online"), (None, "online"), (-600, "online"), (600, "stale")]
)
def test_a_retained_online_counts_only_with_a_recent_heartbeat(peers, age_s, expected):
    receive(peers, "state", encode_state(age_s))
    assert peers["lab"].status == expected


def test_a_live_heartbeat_counts_whatever_the_peer_s_clock(peers):
    for _ in range(2):
        receive(peers, "state", encode_state(600))
    assert peers["lab"].status == "online"


def test_a_peer_is_stale_when_its_heartbeat_stops(peers, monkeypatch):
    receive(peers, "state", encode_state(0))
    later = time.monotonic() + 46
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert peers["lab"].status == "stale"


def test_a_lost_connection_makes_only_online_peers_stale(peers):
    receive(peers, "availability", b"offline", "hall")
    peers.mark_stale()
    assert (peers["lab"].status, peers["hall"].status) == ("stale", "offline")


@pytest.mark.parametrize("payload", [encode_state(model="m" * 5000), b"\xff", b"[" * 4000], ids=range(3))
def test_an_oversized_or_invalid_state_is_ignored(peers, payload):
    receive(peers, "state", payload)
    assert peers["lab"].state is None


def test_the_ids_and_their_number_are_limited(peers):
    for scanner_id in ("x" * 75, "<b>", *map(str, range(2000))):
        receive(peers, "availability", b"online", scanner_id)
    assert list(peers) == ["lab", *map(str, range(999))]
