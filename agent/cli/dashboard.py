"""The `watch` command."""

import asyncio
import contextlib
from collections import deque

from pydantic import ValidationError
from rich import box
from rich.console import Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from agent.cli.console import ExitCode, escape_text, run_until_signal, stdout_console
from agent.cli.formatting import OUTCOME_STYLES
from agent.cli.options import BrokerUrl, ConfigFile, DataDirectory
from agent.config import load_config
from agent.messages.decision import Decision
from agent.messages.door import DoorState
from agent.messages.limits import MAX_DECISION_BYTES
from agent.messages.topics import ALL_SCANNERS
from agent.mqtt.client import MqttClient
from agent.mqtt.connection import BrokerConnector
from agent.mqtt.peers import PEER_TOPIC_FILTERS, PeerRegistry
from agent.site.membership import resolve_broker

_GAUGE_WIDTH = 12
_REFRESH_INTERVAL_S = 0.25


class Dashboard:
    def __init__(self, connector: BrokerConnector) -> None:
        self._connector, self._is_connected = connector, False
        self._peers, self._decisions = PeerRegistry(), deque[Decision](maxlen=100)

    async def receive_messages(self) -> None:
        """Follow the broker's scanners, until cancelled."""
        await self._connector.run_with_reconnect(
            self._run_session, log_errors=False, max_packet_bytes=MAX_DECISION_BYTES
        )

    def render(self) -> Group:
        connection = Text("connected", "green") if self._is_connected else Text("reconnecting", "bold red")
        address = escape_text(f"{self._connector.address}  ")
        header = Text.assemble(("crossvein  ", "bold"), address, connection, ("  Ctrl-C quits", "dim"))
        return Group(header, self._render_scanners(), self._render_decisions())

    async def _run_session(self, client: MqttClient) -> None:
        await client.subscribe([(topic, 1) for topic in (*PEER_TOPIC_FILTERS, ALL_SCANNERS.decision)])
        self._is_connected = True
        try:
            async for message in client.messages:
                if not message.topic.matches(ALL_SCANNERS.decision):
                    self._peers.handle_message(message)
                elif not message.retain and len(message.payload) <= MAX_DECISION_BYTES:
                    with contextlib.suppress(ValidationError):
                        self._decisions.appendleft(Decision.model_validate_json(message.payload))
        finally:
            self._is_connected = False
            self._peers.mark_stale()

    def _render_scanners(self) -> Table:
        table = _create_table("Scanner", "Health", "Activity", "Door", "People", "Site", "Origin")
        for scanner_id, peer in sorted(self._peers.items()):
            state = peer.state
            problem = (state and state.fault) if peer.online else peer.status
            cells = [
                escape_text(scanner_id, "bold"),
                escape_text(problem or "ok", "red" if problem else "green"),
            ]
            if state:
                cells += [escape_text(state.operation or state.state), _render_door(state.door)]
                cells += map(escape_text, (state.enrolled, state.site or "", state.origin))
            table.add_row(*cells)
        return table

    def _render_decisions(self) -> Table:
        table = _create_table("UTC", "Scanner", "Outcome", "Person or reason", "Score / threshold")
        row_count = max(stdout_console.height - len(self._peers) - 10, 3)
        for decision in list(self._decisions)[:row_count]:
            table.add_row(
                escape_text(decision.time[11:19], "dim"),
                escape_text(decision.scanner),
                escape_text(decision.outcome, OUTCOME_STYLES[decision.outcome]),
                escape_text(decision.person or decision.reason or ""),
                _render_gauge(decision),
            )
        return table


def watch_scanners(
    broker: BrokerUrl = None, data_directory: DataDirectory = None, config_file: ConfigFile = None
) -> None:
    """Show all scanners on a broker, and their decisions."""
    config = resolve_broker(load_config(config_file, data_directory), broker)
    run_until_signal(_show_dashboard(Dashboard(BrokerConnector(config.mqtt))), ExitCode.DONE)


async def _show_dashboard(dashboard: Dashboard) -> None:
    with Live(console=stdout_console, auto_refresh=False, screen=stdout_console.is_terminal) as live:
        async with asyncio.TaskGroup() as task_group:
            task_group.create_task(dashboard.receive_messages())
            while True:
                live.update(dashboard.render(), refresh=True)
                await asyncio.sleep(_REFRESH_INTERVAL_S)


def _create_table(*titles: str) -> Table:
    return Table(*(Column(title, no_wrap=True) for title in titles), box=box.SIMPLE_HEAD, expand=True)


def _render_door(door: DoorState | None) -> Text:
    if door is None:
        return Text()
    if door.alarm:
        return Text(door.alarm, "bold red")
    return Text("open" if door.position == "open" else door.lock or door.position or "")


def _render_gauge(decision: Decision) -> Text:
    """Return a bar for the score, on which the threshold is at one third of the width."""
    if decision.score is None or not decision.threshold:
        return Text()
    fraction = decision.score / decision.threshold / 3
    bar = "".join("█" if index < fraction * _GAUGE_WIDTH - 0.5 else "·" for index in range(_GAUGE_WIDTH))
    return Text.assemble(
        (bar, OUTCOME_STYLES[decision.outcome]), f" {decision.score:4.1f} / {decision.threshold:.1f}"
    )
