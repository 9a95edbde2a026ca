import asyncio
import itertools
import json
from datetime import datetime

import numpy as np
import pytest

from agent.app import Application
from sim.live import Fault
from tests.support.broker import read_retained_messages, receive_message, subscribe_to
from tests.support.samples import create_camera, create_presentation
from tests.support.tasks import run_in_background


async def test_one_presentation_gives_one_decision(online, enrolled, mosquitto):
    enrolled("a", 1)
    camera = create_camera(
        [
            create_presentation(1, rest_frames=90),
            create_presentation(2),
            create_presentation(1, rest_frames=0),
            create_presentation(1),
        ]
    )
    decisions = []
    async with subscribe_to(mosquitto) as client:
        await Application(online, camera.create_device("test"), "door", decisions.append).run()
        first = await receive_message(client, "decision")
        await receive_message(client, "availability", lambda payload: payload == "offline")
    assert [(d.outcome, d.person) for d in decisions] == [("match", "a"), ("no_match", None), ("match", "a")]
    assert first == decisions[0].model_dump()
    assert (first["origin"], first["mode"], first["finger"], first["request_id"]) == (
        "simulated",
        "identify",
        "index",
        None,
    )
    assert first["threshold"] == pytest.approx(4 + np.log10(3))
    lifetime = datetime.fromisoformat(first["expires"]) - datetime.fromisoformat(first["time"])
    assert lifetime.total_seconds() == pytest.approx(5, abs=0.002)
    assert not any(camera.lights.levels)

    retained_messages = await read_retained_messages(mosquitto, "crossvein/#")
    assert set(retained_messages) == {"crossvein/door/availability", "crossvein/door/state"}
    assert json.loads(retained_messages["crossvein/door/state"])["enrolled"] == 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Fault.LOST_CAMERA, "camera_lost"),
        (Fault.FROZEN_FEED, "frozen_feed"),
        (Fault.LOST_LIGHTS, "lights_lost"),
    ],
)
async def test_a_fault_is_reported_once_and_clears(online, enrolled, mosquitto, fault, reason):
    enrolled("a", 1)
    camera, decisions = create_camera(itertools.repeat(create_presentation(1, rest_frames=50))), []

    def inject_fault_after_first_decision(decision):
        decisions.append(decision.outcome)
        if len(decisions) == 1:
            camera.faults.add(fault)

    application = Application(online, camera.create_device("test"), "door", inject_fault_after_first_decision)
    async with subscribe_to(mosquitto) as client, run_in_background(application.run()):
        assert (await receive_message(client, "decision", lambda d: d["outcome"] == "fault"))[
            "reason"
        ] == reason
        assert (await receive_message(client, "state", lambda s: s["health"] == "fault"))["fault"] == reason
        assert not any(camera.lights.levels)
        await asyncio.sleep(0.6)
        camera.faults.clear()
        assert (await receive_message(client, "decision"))["person"] == "a"
    assert decisions[:3] == ["match", "fault", "match"]
    assert not any(camera.lights.levels)
