"""Door device interfaces, implemented by hardware drivers and by the simulator.

Each device is open inside `async with`, and may be entered again after a `DeviceFault`.
"""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Self

from device_drivers.door.patterns import OUTPUTS_OFF, PATTERNS, FeedbackOutputs, FeedbackSignal
from device_drivers.faults import DeviceFault

_MAX_PENDING_CHANGES = 64
_RELOCK_RETRY_S = 0.1


class _DoorDevice:
    async def __aenter__(self) -> Self:
        with ExitStack() as cleanup:
            self._open(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        # No await precedes the cleanup, so a cancellation cannot skip it.
        self._cleanup.close()

    def _open(self, cleanup: ExitStack) -> None:
        """Acquire the device. Register each resource's release with `cleanup`."""


class Lock(_DoorDevice, ABC):
    """A lock output: locked on entering `async with`, and on leaving it for any reason."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._relock_timer: threading.Timer | None = None
        self._is_open = False

    @property
    def is_unlocked(self) -> bool:
        return self._relock_timer is not None

    def unlock(self, duration_s: float) -> None:
        """Unlock now, and lock again after `duration_s`; a call during a pulse restarts it.

        It does not block. A timer thread ends the pulse, so a blocked event loop cannot extend it.
        Raises `DeviceFault` if the output cannot be written.
        """
        with self._mutex:
            if not self._is_open:
                raise RuntimeError("unlock() was called outside `async with`")
            self._schedule_relock(duration_s)
            self._write_output(unlocked=True)

    def lock(self) -> None:
        """End the current pulse, if there is one."""
        with self._mutex:
            if self._relock_timer:
                self._write_output(unlocked=False)
                self._cancel_relock()

    @abstractmethod
    def _write_output(self, *, unlocked: bool) -> None: ...

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        with self._mutex, self._cleanup:
            self._is_open = False
            self._cleanup.callback(self._cancel_relock)
            self.lock()

    def _schedule_relock(self, delay_s: float) -> None:
        self._cancel_relock()
        self._relock_timer = threading.Timer(delay_s, self._end_pulse)
        self._relock_timer.start()

    def _cancel_relock(self) -> None:
        if self._relock_timer:
            self._relock_timer.cancel()
            self._relock_timer = None

    def _end_pulse(self) -> None:
        with self._mutex:
            # A timer that expired while `unlock` was replacing it must not end the new pulse.
            if threading.current_thread() is self._relock_timer:
                try:
                    self.lock()
                except DeviceFault:
                    self._schedule_relock(_RELOCK_RETRY_S)


class Contact(_DoorDevice):
    """A debounced switch. An exit button is closed while pressed; a door sensor while the door is shut."""

    def __init__(self, *, is_closed: bool = False) -> None:
        self._is_closed = is_closed
        self._changes: deque[bool] = deque(maxlen=_MAX_PENDING_CHANGES)
        self._change_available = asyncio.Event()

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    async def wait_for_change(self) -> bool:
        """Return `is_closed` after the next unread change. Changes are queued for a single consumer."""
        while not self._changes:
            self._change_available.clear()
            await self._change_available.wait()
        return self._changes.popleft()

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self._changes.clear()
        return self

    def _record_state(self, is_closed: bool) -> None:
        if is_closed != self._is_closed:
            self._is_closed = is_closed
            self._changes.append(is_closed)
            self._change_available.set()


class Feedback(_DoorDevice, ABC):
    """A green LED, a red LED and a buzzer: off on entering `async with`, and on leaving it."""

    def __init__(self) -> None:
        self._signal: FeedbackSignal | None = None
        self._idle_signal: FeedbackSignal | None = None
        self._step_timer: asyncio.TimerHandle | None = None

    @property
    def signal(self) -> FeedbackSignal | None:
        """The signal whose pattern is playing."""
        return self._signal

    def show_signal(self, signal: FeedbackSignal) -> None:
        """Play the pattern of `signal`, without blocking. Call it on the event loop.

        READY and FAULT repeat until the other is shown. Any other signal plays once, and then the last of
        those two resumes; they never interrupt it.
        """
        if PATTERNS[signal].repeats:
            self._idle_signal = signal
            if self._signal and (self._signal is signal or not PATTERNS[self._signal].repeats):
                return
        self._play_step(signal, 0)

    @abstractmethod
    def _write_outputs(self, outputs: FeedbackOutputs) -> None: ...

    async def __aexit__(self, *_: object) -> None:
        self._idle_signal = None
        with self._cleanup:
            self._play_step(None, 0)

    def _play_step(self, signal: FeedbackSignal | None, index: int) -> None:
        if self._step_timer:
            self._step_timer.cancel()
        if signal and index == len(PATTERNS[signal].steps):
            signal, index = self._idle_signal, 0
        self._signal = signal
        if signal is None:
            self._write_outputs(OUTPUTS_OFF)
            return
        outputs, duration_s = PATTERNS[signal].steps[index]
        self._step_timer = asyncio.get_running_loop().call_later(
            duration_s, self._play_step, signal, index + 1
        )
        self._write_outputs(outputs)


class CredentialReader(_DoorDevice, ABC):
    """Presents the scanner to an access control panel as a card reader. The panel decides on access."""

    @property
    @abstractmethod
    def is_online(self) -> bool:
        """Whether the panel is polling over the secure channel."""

    @abstractmethod
    async def report_credential(self, number: int, timeout_s: float = 2) -> None:
        """Send the credential `number`, and wait until the panel has polled it.

        Raises `DeviceFault` (`panel_offline`) if that takes longer than `timeout_s`; the credential is then
        discarded, never delivered later. Raises `InputError` if `number` does not fit the card format.
        """

    @abstractmethod
    async def wait_for_panel_signal(self) -> FeedbackSignal:
        """Return ACCEPTED or REFUSED when the panel next signals its decision on the reader's LED."""


@dataclass(frozen=True)
class DoorDevices:
    """The devices of one door; each is None if it is not configured."""

    lock: Lock | None = None
    exit_button: Contact | None = None
    door_sensor: Contact | None = None
    feedback: Feedback | None = None
    reader: CredentialReader | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        """Open every device. Raises `DeviceFault` if one cannot be opened."""
        async with AsyncExitStack() as stack:
            for device in (self.lock, self.exit_button, self.door_sensor, self.feedback, self.reader):
                if device:
                    await stack.enter_async_context(device)
            if self.lock:
                # The lock is opened first, to end a pulse left by a killed process, and is locked first too.
                stack.callback(self.lock.lock)
            yield self
