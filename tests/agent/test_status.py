from tests.support.broker import receive_message, subscribe_to
from tests.support.scanner import ScriptedScanner
from tests.support.tasks import wait_until


async def test_an_unchanged_state_is_repeated_as_a_heartbeat(online, mosquitto, monkeypatch):
    monkeypatch.setattr("agent.status.HEARTBEAT_INTERVAL_S", 0)
    monkeypatch.setattr("agent.status._POLL_INTERVAL_S", 0.02)
    async with ScriptedScanner(online).run(), subscribe_to(mosquitto, "crossvein/door/state") as client:
        states = [
            await receive_message(client, "state", lambda state: state["state"] == "waiting")
            for _ in range(3)
        ]
    assert len({state.pop("time") for state in states}) == 3
    assert states[0] == states[2]


async def test_a_stalled_capture_loop_is_a_fault_and_is_shown_at_the_door(config, monkeypatch):
    monkeypatch.setattr("agent.status._STALL_TIMEOUT_S", 0.01)
    monkeypatch.setattr("agent.status._POLL_INTERVAL_S", 0.02)
    async with ScriptedScanner(config, "simulated").run() as scanner:
        await wait_until(lambda: scanner.application.state.fault == "capture_stalled")
        assert scanner.application.state.door.feedback == "fault"
