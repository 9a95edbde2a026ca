"""The composition root: constructs the agent's components and connects them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial

from agent.access.authenticator import Authenticator
from agent.access.decision_service import DecisionService
from agent.access.history import DecisionHistory
from agent.config import Config
from agent.devices import create_door, create_presentation_source
from agent.door.audit import audit_door_events
from agent.door.controller import DoorController
from agent.gallery.gallery import Gallery
from agent.gallery.revocations import RevocationCache
from agent.gallery.worker import GalleryWorker
from agent.guided_enrolment import GuidedEnrolment
from agent.identity import ScannerIdentity
from agent.messages.decision import Decision
from agent.messages.state import State
from agent.monitoring.assembly import create_monitoring
from agent.mqtt.connection import BrokerConnector
from agent.mqtt.embedded_broker import run_embedded_broker
from agent.mqtt.home_assistant import HomeAssistantBridge
from agent.mqtt.peers import PeerRegistry
from agent.mqtt.publisher import MqttPublisher
from agent.operations import OperationHandler
from agent.requests.server import RequestServer
from agent.service import Agent
from agent.simulation_control import SimulationControl
from agent.site.membership import Membership, load_membership
from agent.site.replicator import Replicator
from agent.site.retained_store import MAX_PACKET_BYTES
from agent.status import StatusReporter
from agent.web.api import WebApi
from agent.web.server import serve_page
from device_drivers.interfaces import CaptureDevice

_REVOCATION_TIMEOUT_S = 5


class Application:
    """One scanner's components. Without `config.mqtt.broker`, nothing is published."""

    def __init__(
        self,
        config: Config,
        device: CaptureDevice,
        scanner_id: str,
        on_decision: Callable[[Decision], None] = lambda _: None,
        simulation: SimulationControl | None = None,
    ) -> None:
        self.config, self.device, self.scanner_id, self.simulation = config, device, scanner_id, simulation
        revocations, matcher = RevocationCache(), config.recognition.matcher
        self.gallery = GalleryWorker(config, scanner_id)
        self.authenticator = Authenticator(config, device.origin == "live", revocations)
        self.decisions = DecisionService(
            config,
            scanner_id,
            device.origin,
            self.gallery,
            self.authenticator,
            ScannerIdentity(Gallery(config.data)),
        )
        door_devices = create_door(device.origin, config.door, config.osdp)
        self.door = DoorController(door_devices, config.door, scanner_id, device.origin)
        # The first subscriber, so that nothing delays the lock.
        self.decisions.subscribe(lambda event: self.door.handle_decision(event.decision, event.deadline))
        audit_door_events(self.door, self.gallery.audit_event)
        enrolment = GuidedEnrolment(config, device, self.gallery)
        self.operations = OperationHandler(self.gallery, self.decisions, enrolment, simulation)
        self.history, self.peers = DecisionHistory(), PeerRegistry()
        self.publisher: MqttPublisher | None = None
        self.replicator: Replicator | None = None
        self._background_tasks: dict[str, Callable[[], Coroutine[None, None, None]]] = {}
        if config.mqtt.broker:
            self._connect_mqtt(BrokerConnector(config.mqtt), revocations)
        self.decisions.subscribe(lambda event: on_decision(event.decision))
        self.decisions.subscribe(lambda event: self.gallery.audit_decision(event.decision))
        self.decisions.subscribe(self.history.record_decision)
        initial_state = State(origin=device.origin, model=device.model, matcher=matcher)
        self.status = StatusReporter(
            initial_state,
            self.gallery,
            self.operations,
            self.replicator,
            self.publisher,
            self.door,
            self.authenticator.recognizer.list_warnings,
        )
        self._background_tasks["status"] = self.status.run
        self._background_tasks["gallery maintenance"] = self.gallery.run_maintenance
        self.monitoring = create_monitoring(self.status, self.decisions, self.door, self.publisher)
        self.source = create_presentation_source(device, config, self.status.set_phase)

    @property
    def state(self) -> State:
        return self.status.state

    async def run(self) -> None:
        """Run until cancelled, or until a replay ends."""
        publisher = self.publisher
        # A replay can wait for the broker; a person at a door cannot.
        throttles_replay = publisher and self.device.origin == "replay"
        agent = Agent(
            self.source,
            self.decisions,
            self.operations,
            self.status,
            self._background_tasks,
            before_start=self._wait_for_revocations,
            before_presentation=publisher.wait_until_flushed if publisher and throttles_replay else None,
        )
        with self.gallery:
            # The door comes first, so that its exit button works during the warm-up.
            async with self.door.operate():
                await self.gallery.prepare(awaits_rebuild=self.device.origin == "replay")
                await self.status.count_gallery()
                async with publisher.maintain_connection() if publisher else contextlib.nullcontext():
                    try:
                        await agent.run()
                    finally:
                        self.door.end_pulse()
                    if publisher:
                        await publisher.wait_until_flushed()

    def create_web_api(self) -> WebApi:
        return WebApi(
            config=self.config,
            scanner_id=self.scanner_id,
            profile=self.authenticator.recognizer.profile,
            status=self.status,
            peers=self.peers,
            publisher=self.publisher,
            operations=self.operations,
            gallery=self.gallery,
            history=self.history,
            get_latest_frame=lambda: self.source.latest_frame,
            simulation=self.simulation,
            virtual_door=self.door.virtual,
        )

    def _connect_mqtt(self, connector: BrokerConnector, revocations: RevocationCache) -> None:
        config = self.config
        self.publisher = publisher = MqttPublisher(connector, self.scanner_id)
        self.decisions.subscribe(lambda event: publisher.publish_decision(event.decision, event.deadline))
        if config.mqtt.home_assistant and self.device.origin != "replay":
            is_live = self.device.origin == "live"
            bridge = HomeAssistantBridge(publisher, self.device.model, is_live, self.door.get_state())
            self.decisions.subscribe(lambda event: bridge.publish_decision(event.decision, event.deadline))
            self._background_tasks["home assistant"] = bridge.run
        self.door.subscribe_to_events(publisher.publish_door_event)
        self.peers.follow_publisher(publisher)
        server = RequestServer(publisher, config.data, self.operations, self._get_membership)
        self._background_tasks["request server"] = server.run
        if membership := load_membership(config.data):
            gallery = Gallery(config.data, self.scanner_id, config.access.trust_clock)
            self.replicator = Replicator(gallery, membership, config.recognition.matcher, revocations)
            # A separate connection keeps decisions from queueing behind captures.
            self._background_tasks["replicator"] = partial(
                connector.run_with_reconnect,
                self.replicator.run_session,
                log_errors=False,
                max_packet_bytes=MAX_PACKET_BYTES,
            )

    def _get_membership(self) -> Membership | None:
        return self.replicator.membership if self.replicator else None

    async def _wait_for_revocations(self) -> None:
        """Delay the start, so that a person who was removed while the scanner was off is not admitted."""
        if self.replicator:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_REVOCATION_TIMEOUT_S):
                    await self.replicator.revocations_received.wait()


@contextlib.asynccontextmanager
async def create_application(
    config: Config,
    device: CaptureDevice,
    simulation: SimulationControl | None,
    scanner_id: str,
    on_decision: Callable[[Decision], None],
    with_page: bool,
) -> AsyncIterator[tuple[Application, str | None]]:
    """Yield the application, not yet running, and its page's address.

    A replay or simulation without `config.mqtt.broker` gets an embedded broker.
    """
    async with contextlib.AsyncExitStack() as stack:
        if config.mqtt.broker is None and device.origin != "live":
            broker_address = await stack.enter_async_context(run_embedded_broker())
            config = config.apply_overrides(mqtt={"broker": str(broker_address), "home_assistant": False})
        application, page_address = Application(config, device, scanner_id, on_decision, simulation), None
        if with_page and config.page.enabled:
            page_address = await stack.enter_async_context(
                serve_page(application.create_web_api(), config, application.monitoring.list_routes())
            )
        if with_page:
            await stack.enter_async_context(application.monitoring.serve(config.monitoring))
        yield application, page_address
