"""Assembles `crossvein door`."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from agent.door.command import DoorCommand
from agent.door.controller import DoorController
from agent.door.scanner_key import ScannerKey
from agent.door.subscriber import DecisionSubscriber
from agent.door.verifier import DecisionVerifier
from agent.messages.decision import Decision
from agent.mqtt.connection import BrokerConnector


class DoorService:
    """Opens a door for the verified matches of one scanner."""

    def __init__(
        self,
        connector: BrokerConnector,
        scanner_id: str,
        key: ScannerKey,
        data_directory: Path,
        controller: DoorController,
        command: DoorCommand | None = None,
        on_match: Callable[[Decision], None] = lambda _: None,
    ) -> None:
        """Raises `StorageError` if `data_directory` cannot hold the ids of used decisions."""
        self._controller, self._command, self._on_match = controller, command, on_match
        verifier = DecisionVerifier(scanner_id, key, data_directory)
        self.subscriber = DecisionSubscriber(connector, scanner_id, verifier, key.site, self._open_door)

    async def run(self) -> None:
        """Run until cancelled. The lock output is then locked, and running commands are awaited."""
        async with self._command or contextlib.nullcontext(), self._controller.operate():
            self._controller.show_readiness(is_ready=True)
            await self.subscriber.run()

    def _open_door(self, decision: Decision, deadline: float) -> None:
        self._controller.handle_decision(decision, deadline)
        if self._command:
            self._command.start(decision)
        self._on_match(decision)
