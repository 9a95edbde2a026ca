"""Detects a second agent with this scanner's id. The broker disconnects each when the other connects."""

import math
import time

import aiomqtt

from agent.messages.state import parse_state

_WINDOW_S = 20


class DuplicateIdDetector:
    """Each agent finds the other's state on its own topic when it reconnects.

    A disconnection alone proves nothing: Mosquitto 2.0.11 gives no reason for it.
    """

    def __init__(self, state_topic: str, started: str) -> None:
        """`started` is this process's `State.started`."""
        self._state_topic, self._started = state_topic, started
        self._has_seen_own_state = False
        self._foreign_state_times = (-math.inf, -math.inf)

    @property
    def has_duplicate(self) -> bool:
        # One foreign state can be this scanner's previous process, which a broker restored from its disk.
        return time.monotonic() - self._foreign_state_times[0] < _WINDOW_S

    def handle_message(self, message: aiomqtt.Message) -> None:
        if message.topic.value != self._state_topic or not (state := parse_state(message.payload)):
            return
        if state.started == self._started:
            self._has_seen_own_state = True
        elif self._has_seen_own_state:
            self._has_seen_own_state = False
            self._foreign_state_times = (self._foreign_state_times[1], time.monotonic())
