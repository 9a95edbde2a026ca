"""Selects hardware, a replay or a simulation."""

import contextlib
import logging
import threading
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

from agent.capture.controller import CaptureController
from agent.capture.presentation import PresentationSource
from agent.capture.replay_source import ReplaySource
from agent.config import Config
from agent.gallery.gallery import Gallery
from agent.messages.state import Phase
from crossvein.errors import InputError, Reason, UnusableImage
from device_drivers.door.interfaces import DoorDevices
from device_drivers.door.settings import DoorSettings, OsdpSettings
from device_drivers.faults import DeviceFault
from device_drivers.interfaces import CaptureDevice, Origin
from device_drivers.registry import create_door_devices, create_hardware_device
from sim.door import VirtualDoor
from sim.population import SimulatedPopulation
from sim.replay import create_replay_device

log = logging.getLogger(__name__)


def create_capture_device(
    config: Config, replay_directory: Path | None = None, once: bool = False
) -> tuple[CaptureDevice, SimulatedPopulation | None]:
    """Return the unopened device, and its population if it is simulated."""
    if replay_directory:
        interval_s = 0 if once else config.simulation.replay_pause_s
        return create_replay_device(replay_directory, once, interval_s), None
    if config.camera and config.lights:
        return create_hardware_device(config.camera, config.lights), None
    population = create_population(config)
    log.info("No hardware is configured: simulating the scanner %s.", config.simulation.scanner)
    return population.device, population


def create_presentation_source(
    device: CaptureDevice, config: Config, on_phase: Callable[[Phase], None]
) -> PresentationSource:
    """Return the source of `device`'s presentations. Only a capture loop calls `on_phase`."""
    if device.origin == "replay":
        return ReplaySource(device.camera)
    return CaptureController(device, config.capture, on_phase)


def create_door(origin: Origin, door: DoorSettings, osdp: OsdpSettings | None) -> DoorDevices:
    """Return the unopened door devices. Only a live scanner gets the hardware, whatever is configured."""
    if origin == "live":
        return create_door_devices(door, osdp)
    return VirtualDoor() if origin == "simulated" else DoorDevices()


def create_population(config: Config) -> SimulatedPopulation:
    """Return a population that presents the fingers which were enrolled in a simulation."""
    list_fingers = partial(_list_simulated_fingers, Gallery.from_config(config), threading.Lock())
    return SimulatedPopulation(config.simulation.scanner, config.simulation.seed, list_fingers)


@contextlib.asynccontextmanager
async def open_capture_device(
    config: Config, person: str, finger: str
) -> AsyncIterator[tuple[CaptureDevice, CaptureController]]:
    """Open the device for a command that acquires samples of one finger."""
    device, population = create_capture_device(config)
    controller = CaptureController(device, config.capture)
    try:
        with population.pin_finger(person, finger) if population else contextlib.nullcontext():
            async with controller.open():
                yield device, controller
    except TimeoutError:
        raise UnusableImage(Reason.NO_FINGER) from None
    except DeviceFault as fault:
        raise InputError(f"the scanner failed, or a running agent has opened it: {fault}") from None


def get_scanner_id(config: Config, origin: Origin) -> str:
    """Return the id for topics. A replay or simulation gets a suffix, so no door takes it for the scanner."""
    gallery = Gallery.from_config(config)
    membership = gallery.load_membership()
    scanner_id = config.id or (membership.name if membership else gallery.create().load_identity().id)
    return scanner_id if origin == "live" else f"{scanner_id}-{origin}"


def _list_simulated_fingers(gallery: Gallery, lock: threading.Lock) -> list[tuple[str, str]]:
    with contextlib.suppress(InputError), lock:
        captures = gallery.load_catalog().captures.values()
        return sorted({(key, capture.finger) for capture in captures if (key := capture.simulation_key)})
    return []
