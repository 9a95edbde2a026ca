"""Presents a scanner to Home Assistant, such that an automation fires once for each decision.

An event entity returns from `unavailable` with its last event, which fires a state trigger again. So the
entity has its own topic, on which `idle` follows each decision, and it stays unavailable until it has
received a message there.
"""

import asyncio
import contextlib
import json
import time
from importlib.metadata import version
from typing import get_args

from agent.messages.decision import Decision, Outcome
from agent.messages.door import DoorState
from agent.messages.state import HEARTBEAT_INTERVAL_S
from agent.messages.topics import HOME_ASSISTANT_STATUS, ScannerTopics
from agent.mqtt.publisher import MqttPublisher

# An automation's conditions read the entity after its trigger, so `idle` must not follow at once.
_IDLE_DELAY_S = 0.25
_MAX_IDLE_INTERVAL_S = 60
# Release 0.1 left `match` as the last event. Home Assistant must replace that entity before it is online.
_DISCOVERY_DELAY_S = 1
_IDLE_PAYLOAD = '{"outcome":"idle"}'
_ATTRIBUTES = ("id", "person", "person_id", "finger", "score", "reason", "expires")
_EVENT_TYPES = [prefix + outcome for prefix in ("", "test_") for outcome in get_args(Outcome)]
# The prefix keeps a simulation from firing an automation that waits for `match`.
_SET_EVENT_TYPE = (
    "{% set is_fresh = as_timestamp(value_json.get('expires', ''), 0) > as_timestamp(now()) %}"
    "{% set event_type = ('' if value_json.origin == 'live' else 'test_') ~ value_json.outcome"
    " if is_fresh else 'idle' %}"
)
_EVENT_TEMPLATE = (
    _SET_EVENT_TYPE
    + "{% if is_fresh %}{{ {'event_type': event_type, "
    + ", ".join(f"'{name}': value_json.get('{name}')" for name in _ATTRIBUTES)
    + "} | tojson }}"
    + """{% elif this.attributes.get('event_type') != 'idle' %}{"event_type": "idle"}{% endif %}"""
)
_SENSOR_NAMES = {"state": "Activity", "fault": "Fault", "enrolled": "People enrolled", "site": "Site"}

type _Component = dict[str, object]


class HomeAssistantBridge:
    """Publishes the discovery message and the events. `run` must be running."""

    def __init__(self, publisher: MqttPublisher, model: str, is_live: bool, door: DoorState | None) -> None:
        """`door` is any state of the door, and selects the entities of its devices."""
        self._publisher, self._topic = publisher, publisher.topics.home_assistant_event
        self._idle_at: float | None = None
        self._idle_interval_s: float = _MAX_IDLE_INTERVAL_S
        self._is_rescheduled = asyncio.Event()
        discovery = _format_discovery(publisher.topics, model, door)
        publisher.retain_message(publisher.topics.home_assistant_config, discovery)
        publisher.subscribe(HOME_ASSISTANT_STATUS, lambda _: self._handle_restart())
        publisher.subscribe_to_connection(self._handle_connection_change)
        if is_live:
            publisher.delay_first_online(_DISCOVERY_DELAY_S)

    def publish_decision(self, decision: Decision, deadline: float) -> None:
        """Publish the event of `decision`, at most once, since a template cannot remember ids."""
        payload = decision.model_dump_json(include={"outcome", "origin", *_ATTRIBUTES})
        self._publisher.publish_message(self._topic, payload, deadline, resend=False)
        self._schedule_idle(_IDLE_DELAY_S)

    async def run(self) -> None:
        """Publish `idle` when it is due, until cancelled."""
        while True:
            self._is_rescheduled.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._idle_at):
                    await self._is_rescheduled.wait()
            if not self._is_rescheduled.is_set():
                self._publish_idle()
                self._idle_interval_s = min(2 * self._idle_interval_s, _MAX_IDLE_INTERVAL_S)
                self._schedule_idle(self._idle_interval_s)

    def _handle_connection_change(self, is_connected: bool) -> None:
        if is_connected:
            # This precedes `online`, in case the previous connection ended between a decision and its `idle`.
            self._publish_idle(is_urgent=True)
            self._repeat_idle()

    def _handle_restart(self) -> None:
        self._publisher.republish_retained()
        self._repeat_idle()

    def _repeat_idle(self) -> None:
        """Repeat `idle` at growing intervals, since Home Assistant does not say when it has subscribed."""
        self._idle_interval_s = _IDLE_DELAY_S
        self._schedule_idle(_IDLE_DELAY_S)

    def _schedule_idle(self, delay_s: float) -> None:
        self._idle_at = time.monotonic() + delay_s
        self._is_rescheduled.set()

    def _publish_idle(self, is_urgent: bool = False) -> None:
        if self._publisher.is_connected:
            deadline = time.monotonic() + _MAX_IDLE_INTERVAL_S
            self._publisher.publish_message(
                self._topic, _IDLE_PAYLOAD, deadline, resend=False, is_urgent=is_urgent
            )


def _format_discovery(topics: ScannerTopics, model: str, door: DoorState | None) -> str:
    device_id, event_topic = f"crossvein_{topics.scanner_id}", topics.home_assistant_event
    availability = [{"topic": topics.availability}]
    components: dict[str, _Component] = {
        key: sensor
        | {
            "unique_id": f"{device_id}_{key}",
            "state_topic": topics.state,
            "availability": availability,
            # A broker that crashed sends no will.
            "expire_after": 4 * HEARTBEAT_INTERVAL_S,
        }
        for key, sensor in _describe_sensors(door).items()
    }
    components["decision"] = {
        "platform": "event",
        "unique_id": f"{device_id}_decision",
        "name": "Decision",
        "state_topic": event_topic,
        "event_types": [*_EVENT_TYPES, "idle"],
        "value_template": _EVENT_TEMPLATE,
        "availability": [*availability, {"topic": event_topic, "value_template": "online"}],
        "availability_mode": "all",
    }
    for event_type in (*get_args(Outcome), "test_match"):
        components[f"on_{event_type}"] = {
            "platform": "device_automation",
            "automation_type": "trigger",
            "type": event_type,
            "subtype": "finger",
            "topic": event_topic,
            "payload": event_type,
            "value_template": _SET_EVENT_TYPE + "{{ event_type }}",
        }
    return json.dumps(
        {
            "device": {"identifiers": [device_id], "name": f"crossvein {topics.scanner_id}", "model": model},
            "origin": {"name": "crossvein", "sw_version": version("crossvein")},
            "components": components,
        }
    )


def _describe_sensors(door: DoorState | None) -> dict[str, _Component]:
    sensors: dict[str, _Component] = {
        key: {"platform": "sensor", "name": name, "value_template": f"{{{{ value_json.{key} }}}}"}
        for key, name in _SENSOR_NAMES.items()
    }
    sensors["problem"] = _describe_binary_sensor("problem", "value_json.health != 'ok'")
    if door and door.lock:
        sensors["lock"] = _describe_door_sensor("lock", "lock", "unlocked")
    if door and door.position:
        sensors["door"] = _describe_door_sensor("door", "position", "open")
        for alarm, name in (("held_open", "Held open"), ("forced_open", "Forced open")):
            sensors[alarm] = _describe_door_sensor("problem", "alarm", alarm) | {"name": name}
    return sensors


def _describe_door_sensor(device_class: str, field: str, on_value: str) -> _Component:
    return _describe_binary_sensor(
        device_class, f"(value_json.get('door') or {{}}).get('{field}') == '{on_value}'"
    )


def _describe_binary_sensor(device_class: str, condition: str) -> _Component:
    template = f"{{{{ 'ON' if {condition} else 'OFF' }}}}"
    return {"platform": "binary_sensor", "device_class": device_class, "value_template": template}
