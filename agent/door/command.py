"""Runs the user's shell command for each match."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
from typing import Self

from agent.messages.decision import Decision
from agent.mqtt.connection import PASSWORD_VARIABLE

log = logging.getLogger(__name__)

_FIELDS = ("id", "scanner", "person", "person_id", "finger", "mode")
_TERMINATION_TIMEOUT_S = 2


class DoorCommand:
    """Leaving `async with` waits for running commands, because one may still have to lock the door."""

    def __init__(self, command: str, timeout_s: float = 60) -> None:
        self._command, self._timeout_s = command, timeout_s
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._tasks)

    def start(self, decision: Decision) -> None:
        """Start the command. The decision's fields are in its environment, and never in its text."""
        task = asyncio.create_task(self._run_command(decision), name="door command")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_command(self, decision: Decision) -> None:
        environment = {name: value for name, value in os.environ.items() if name != PASSWORD_VARIABLE}
        environment |= {f"CROSSVEIN_{field.upper()}": getattr(decision, field) or "" for field in _FIELDS}
        try:
            # Its own session keeps Ctrl-C from interrupting it, and makes it a process group.
            process = await asyncio.create_subprocess_shell(
                self._command, stdin=subprocess.DEVNULL, env=environment, start_new_session=True
            )
        except (OSError, ValueError) as error:
            log.error("the command cannot be started: %s", error)
            return
        for timeout_s, stop_signal in (
            (self._timeout_s, signal.SIGTERM),
            (_TERMINATION_TIMEOUT_S, signal.SIGKILL),
        ):
            try:
                await asyncio.wait_for(process.wait(), timeout_s)
            except TimeoutError:
                log.error("the command is still running after %g s: sending %s", timeout_s, stop_signal.name)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, stop_signal)
        if exit_status := await process.wait():
            log.error("the command failed with exit status %d", exit_status)
