"""Drives a door's lock, feedback and card reader interface from decisions and contacts."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from typing import Protocol, runtime_checkable

from agent.messages.decision import Decision, Outcome, format_timestamp
from agent.messages.door import DoorAlarm, DoorEvent, DoorEventType, DoorState
from agent.tasks import Backoff, raise_if_cancelled
from crossvein.errors import InputError
from device_drivers.door.interfaces import Contact, CredentialReader, DoorDevices
from device_drivers.door.patterns import FeedbackSignal
from device_drivers.door.settings import DoorSettings
from device_drivers.faults import DeviceFault, FaultCode
from device_drivers.interfaces import Origin

log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.05
# A door that was pushed at the end of a pulse reaches its sensor a little later.
_OPENING_GRACE_S = 1
# A panel needs a few polls to establish its secure channel.
_PANEL_FAULT_DELAY_S = 10
_SIGNALS: dict[Outcome, FeedbackSignal] = {
    "match": FeedbackSignal.ACCEPTED,
    "no_match": FeedbackSignal.REFUSED,
    "retry": FeedbackSignal.TRY_AGAIN,
    "fault": FeedbackSignal.TRY_AGAIN,
}


@runtime_checkable
class VirtualDoorControl(Protocol):
    """The actions of a person at a simulated door. Call them on the event loop."""

    def press_exit_button(self) -> None: ...

    def set_door_open(self, is_open: bool) -> None: ...


class DoorController:
    """One door. Its devices are open within `operate`, and only decisions of `origin` unlock it."""

    def __init__(
        self,
        devices: DoorDevices,
        settings: DoorSettings,
        scanner_id: str,
        origin: Origin,
    ) -> None:
        self.virtual: VirtualDoorControl | None = devices if isinstance(devices, VirtualDoorControl) else None
        self._devices, self._settings, self._scanner_id, self._origin = devices, settings, scanner_id, origin
        self._event_listeners: list[Callable[[DoorEvent], None]] = []
        self._change_listeners: list[Callable[[], None]] = []
        self._task_group: asyncio.TaskGroup | None = None
        self._device_fault: DeviceFault | None = None
        self._is_unlocked = False
        self._may_open_until = -math.inf
        self._opened_at: float | None = None
        self._alarm: DoorAlarm | None = None
        self._panel_online_at = math.inf
        self._notified = (self.get_state(), self.fault)

    @property
    def fault(self) -> str | None:
        """The code of the fault that keeps a match from opening the door, or None."""
        if self._device_fault:
            return self._device_fault.code.value
        is_panel_lost = time.monotonic() > self._panel_online_at + _PANEL_FAULT_DELAY_S
        return FaultCode.PANEL_OFFLINE.value if is_panel_lost else None

    def get_state(self) -> DoorState | None:
        """Return the state of the devices, or None if there are none."""
        devices = self._devices
        if not (
            devices.lock or devices.exit_button or devices.door_sensor or devices.feedback or devices.reader
        ):
            return None
        signal = devices.feedback and devices.feedback.signal
        return DoorState.model_validate(
            {
                "lock": devices.lock and ("unlocked" if self._is_unlocked else "locked"),
                "position": devices.door_sensor and ("closed" if self._opened_at is None else "open"),
                "alarm": self._alarm,
                "feedback": signal and signal.value,
                "panel": devices.reader and ("online" if devices.reader.is_online else "offline"),
            }
        )

    def subscribe_to_events(self, listener: Callable[[DoorEvent], None]) -> None:
        self._event_listeners.append(listener)

    def subscribe_to_changes(self, listener: Callable[[], None]) -> None:
        """Call `listener` after `get_state()` or `fault` has changed."""
        self._change_listeners.append(listener)

    def handle_decision(self, decision: Decision, deadline: float) -> None:
        """Act on `decision` without blocking. A match counts until `deadline` on the monotonic clock."""
        if decision.origin != self._origin or self._task_group is None:
            return
        if decision.outcome != "match":
            self._show_signal(_SIGNALS[decision.outcome])
        elif time.monotonic() >= deadline:
            log.warning("a match expired before it reached the door")
            self._show_signal(FeedbackSignal.TRY_AGAIN)
        else:
            is_released = self._release_door(decision.id)
            if reader := self._devices.reader:
                self._task_group.create_task(
                    self._report_match(reader, decision, deadline), name="credential"
                )
            # Without a lock of its own, the scanner shows the panel's answer instead.
            if self._devices.lock or not reader:
                self._show_signal(FeedbackSignal.ACCEPTED if is_released else FeedbackSignal.TRY_AGAIN)

    def end_pulse(self) -> None:
        """Lock now. For a shutdown, in which the broker could otherwise delay the end of `operate`."""
        if self._devices.lock:
            with contextlib.suppress(DeviceFault):
                self._devices.lock.lock()
            self._poll_devices()

    def show_readiness(self, is_ready: bool) -> None:
        """Select the feedback that plays between decisions."""
        self._show_signal(FeedbackSignal.READY if is_ready else FeedbackSignal.FAULT)

    @contextlib.asynccontextmanager
    async def operate(self) -> AsyncIterator[None]:
        """Keep the devices open within the block, and lock the door on leaving it for any reason."""
        if self.get_state() is None:
            yield
            return
        first_attempt = asyncio.Event()
        async with asyncio.TaskGroup() as task_group:
            supervisor = task_group.create_task(self._supervise_devices(first_attempt), name="door")
            try:
                await first_attempt.wait()
                yield
            finally:
                self._task_group = None
                supervisor.cancel()

    async def _supervise_devices(self, first_attempt: asyncio.Event) -> None:
        backoff = Backoff()
        while True:
            try:
                async with self._devices.open(), asyncio.TaskGroup() as task_group:
                    self._start_monitors(task_group)
                    first_attempt.set()
                    try:
                        while True:
                            self._poll_devices()
                            await asyncio.sleep(_POLL_INTERVAL_S)
                    finally:
                        self._task_group = None
            except DeviceFault as fault:
                self._record_fault(fault)
            finally:
                self._poll_devices()
            # A fault while closing the devices replaces the cancellation that closed them.
            raise_if_cancelled()
            first_attempt.set()
            await backoff.wait_after_failure()

    def _start_monitors(self, task_group: asyncio.TaskGroup) -> None:
        self._task_group, self._device_fault = task_group, None
        if button := self._devices.exit_button:
            task_group.create_task(self._monitor_exit_button(button), name="exit button")
        if sensor := self._devices.door_sensor:
            # Whether a door that is open at the start was forced is unknown, but it can be held open.
            self._opened_at = None if sensor.is_closed else time.monotonic()
            task_group.create_task(self._monitor_door_sensor(sensor), name="door sensor")
        if reader := self._devices.reader:
            self._panel_online_at = time.monotonic()
            task_group.create_task(self._relay_panel_signals(reader), name="panel signals")

    async def _monitor_exit_button(self, button: Contact) -> None:
        # Only a press counts, so a stuck or shorted button does not hold the door unlocked.
        while True:
            if await button.wait_for_change():
                self._release_door(None)
                self._emit_event("exit_button")

    async def _monitor_door_sensor(self, sensor: Contact) -> None:
        while True:
            if await sensor.wait_for_change():
                self._opened_at = self._alarm = None
                self._emit_event("closed")
                continue
            self._opened_at = time.monotonic()
            self._emit_event("opened")
            if self._opened_at > self._may_open_until:
                self._raise_alarm("forced_open")

    async def _relay_panel_signals(self, reader: CredentialReader) -> None:
        while True:
            signal = await reader.wait_for_panel_signal()
            if not self._devices.lock:
                self._show_signal(signal)

    async def _report_match(self, reader: CredentialReader, decision: Decision, deadline: float) -> None:
        try:
            if decision.credential_number is None:
                raise InputError("the person has no credential number")
            await reader.report_credential(decision.credential_number, deadline - time.monotonic())
        except (DeviceFault, InputError) as error:
            log.warning("decision %s was not reported to the panel: %s", decision.id, error)
            if not self._devices.lock:
                self._show_signal(FeedbackSignal.REFUSED)

    def _release_door(self, decision_id: str | None) -> bool:
        """Pulse the lock, if there is one, and expect the door to open. Return False if the lock failed."""
        if lock := self._devices.lock:
            try:
                lock.unlock(self._settings.pulse_s)
            except DeviceFault as fault:
                self._record_fault(fault)
                return False
            self._is_unlocked, self._device_fault = True, None
            self._emit_event("unlocked", decision_id)
        self._may_open_until = time.monotonic() + self._settings.pulse_s + _OPENING_GRACE_S
        return True

    def _poll_devices(self) -> None:
        lock, reader, now = self._devices.lock, self._devices.reader, time.monotonic()
        # The lock ends its pulse on a thread of its own.
        if self._is_unlocked and lock and not lock.is_unlocked:
            self._is_unlocked = False
            self._emit_event("locked")
        if self._opened_at and not self._alarm:
            # Each new match or press of the exit button restarts the time for which the door may stay open.
            released_at = self._may_open_until - self._settings.pulse_s - _OPENING_GRACE_S
            if now > max(self._opened_at, released_at) + self._settings.held_open_s:
                self._raise_alarm("held_open")
        if reader and reader.is_online:
            self._panel_online_at = now
        if (current := (self.get_state(), self.fault)) != self._notified:
            self._notified = current
            for listener in self._change_listeners:
                listener()

    def _raise_alarm(self, alarm: DoorAlarm) -> None:
        log.warning("door alarm: %s", alarm)
        self._alarm = alarm
        self._emit_event(alarm)

    def _show_signal(self, signal: FeedbackSignal) -> None:
        if self._devices.feedback and self._task_group:
            # A broken LED must not keep the door locked.
            with contextlib.suppress(DeviceFault):
                self._devices.feedback.show_signal(signal)

    def _record_fault(self, fault: DeviceFault) -> None:
        if str(fault) != str(self._device_fault):
            log.error("door: %s", fault)
        self._device_fault = fault

    def _emit_event(self, event_type: DoorEventType, decision_id: str | None = None) -> None:
        event = DoorEvent(
            event=event_type,
            scanner=self._scanner_id,
            time=format_timestamp(),
            origin=self._origin,
            decision_id=decision_id,
        )
        for listener in self._event_listeners:
            listener(event)
