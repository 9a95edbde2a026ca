"""Runs Home Assistant's core without its web server. Usage: CONFIG_DIRECTORY BROKER_PORT.

It runs in Home Assistant's own environment, and prints a JSON line for each firing and state change.
"""

import asyncio
import json
import logging
import signal
import sys

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.helpers import device_registry
from homeassistant.setup import async_setup_component

ENTITY_ID = "event.crossvein_door_decision"


def print_json(**fields):
    print(json.dumps(fields), flush=True)


def create_automations(device_id):
    def report_firing(name, person):
        return [{"event": "fired", "event_data": {"automation": name, "person": person}}]

    state_trigger = {"trigger": "state", "entity_id": ENTITY_ID}
    entity_person = "{{ trigger.to_state.attributes.person }}"
    device_trigger = {"trigger": "device", "domain": "mqtt", "device_id": device_id, "subtype": "finger"}
    is_match = {"condition": "state", "entity_id": ENTITY_ID, "attribute": "event_type", "state": "match"}
    automations = [
        {"triggers": state_trigger, "conditions": is_match, "actions": report_firing("state", entity_person)},
        {
            "triggers": state_trigger | {"attribute": "event_type", "to": "match"},
            "actions": report_firing("attribute", entity_person),
        },
        {
            "triggers": device_trigger | {"type": "match"},
            "actions": report_firing("device", "{{ trigger.payload_json.person }}"),
        },
    ]
    for name, people in (("blueprint", []), ("blueprint for b", ["b"])):
        inputs = {"scanner": device_id, "people": people, "actions": report_firing(name, "{{ person }}")}
        automations.append({"use_blueprint": {"path": "crossvein.yaml", "input": inputs}})
    return [automation | {"id": str(index)} for index, automation in enumerate(automations)]


async def start_core(config_directory, broker_port):
    hass = core.HomeAssistant(config_directory)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    await async_setup_component(hass, "homeassistant", {})
    hass.config.components.update({"http", "file_upload"})
    hass.bus.async_listen("fired", core.callback(lambda event: print_json(**event.data)))
    hass.bus.async_listen("state_changed", print_state)
    await async_setup_component(hass, "mqtt", {})
    if not hass.config_entries.async_entries("mqtt"):
        entry = config_entries.ConfigEntry(
            domain="mqtt",
            title="test",
            data={"broker": "127.0.0.1", "port": broker_port, "protocol": "5"},
            version=2,
            minor_version=1,
            source="user",
            options={},
            unique_id=None,
            discovery_keys={},
            subentries_data=None,
        )
        await hass.config_entries.async_add(entry)
    return hass


@core.callback
def print_state(event):
    if state := event.data["new_state"]:
        print_json(entity=state.entity_id, state=state.attributes.get("event_type") or state.state)


async def main(config_directory, broker_port):
    hass = await start_core(config_directory, int(broker_port))
    entry_id = hass.config_entries.async_entries("mqtt")[0].entry_id
    registry = device_registry.async_get(hass)
    while not (devices := device_registry.async_entries_for_config_entry(registry, entry_id)):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    await async_setup_component(hass, "automation", {"automation": create_automations(devices[0].id)})
    await hass.async_start()
    print_json(entity="core", state="running")
    is_stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, is_stopping.set)
    await is_stopping.wait()
    await hass.async_stop()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(*sys.argv[1:]))
