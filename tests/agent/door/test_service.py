import contextlib

import pytest

from agent.door.controller import DoorController
from agent.door.scanner_key import ScannerKey, SiteReference
from agent.door.service import DoorService
from agent.site.operator import OperatorKey
from device_drivers.door.settings import DoorSettings
from sim.door import VirtualDoor
from tests.support.decisions import DECISION_TOPIC, DecisionSigner, create_invalid_payloads
from tests.support.tasks import run_in_background, wait_until

SIGNER = DecisionSigner()


@pytest.fixture
def run_door(mosquitto, tmp_path):
    @contextlib.asynccontextmanager
    async def run(site=None):
        """Yield the service, its lock, and the people for whom it has opened."""
        devices, people, key = VirtualDoor(), [], ScannerKey(public_key=SIGNER.public_key, site=site)
        controller = DoorController(devices, DoorSettings(), "door", "live")
        service = DoorService(
            mosquitto.broker,
            "door",
            key,
            tmp_path,
            controller,
            None,
            lambda match: people.append(match.person),
        )
        async with run_in_background(service.run()):
            yield service, devices.lock, people

    return run


async def publish_payloads(mosquitto, service, *payloads):
    await wait_until(lambda: service.subscriber.is_subscribed)
    async with mosquitto.broker.open_client() as client:
        for payload in payloads:
            await client.publish(DECISION_TOPIC, payload, 1)


async def test_the_lock_opens_once_for_each_valid_match(run_door, mosquitto):
    first, last = SIGNER.create_payload("first"), SIGNER.create_payload("last")
    async with run_door() as (service, lock, people):
        await publish_payloads(
            mosquitto, service, first, first, *create_invalid_payloads(SIGNER).values(), last
        )
        await wait_until(lambda: "last" in people)
        assert (people, lock.unlock_count) == (["first", "last"], 2)
    assert not lock.is_unlocked


async def test_a_retained_match_opens_nothing(run_door, mosquitto):
    async with mosquitto.broker.open_client() as client:
        await client.publish(DECISION_TOPIC, SIGNER.create_payload("retained"), 1, retain=True)
    async with run_door() as (service, _, people):
        await publish_payloads(mosquitto, service, SIGNER.create_payload("live"))
        await wait_until(lambda: people)
    assert people == ["live"]


async def test_it_waits_for_a_late_broker(run_door, mosquitto, caplog):
    mosquitto.stop()
    async with run_door() as (service, _, people):
        await wait_until(lambda: "retrying" in caplog.text)
        mosquitto.start()
        await publish_payloads(mosquitto, service, SIGNER.create_payload())
        await wait_until(lambda: people)


async def test_an_exclusion_from_before_its_start_is_followed(run_door, mosquitto, caplog):
    operator = OperatorKey.create_site(None).add_scanner("door")
    site = SiteReference.from_membership(operator.create_invitation("door"))
    async with mosquitto.broker.open_client() as client:
        await client.publish(
            site.announcement_topic, operator.revoke_scanner("door").announcement, 1, retain=True
        )
    async with run_door(site) as (service, lock, _):
        await publish_payloads(mosquitto, service, SIGNER.create_payload())
        await wait_until(lambda: "ignored a decision: the site has excluded" in caplog.text)
    assert lock.unlock_count == 0
