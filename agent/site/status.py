"""Asks the broker for the status of a site's scanners."""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from agent.gallery.members import summarize_reports
from agent.messages.limits import MAX_STATE_BYTES
from agent.messages.people import MemberStatus
from agent.messages.state import State
from agent.messages.topics import ALL_SCANNERS, parse_scanner_id
from agent.mqtt.connection import BrokerConnector
from agent.site.member_channel import MemberChannel
from agent.site.operator import OperatorKey
from agent.site.retained_store import open_retained_store
from agent.site.topics import MEMBERS

_STATE_TIMEOUT_S = 0.3


async def fetch_member_statuses(connector: BrokerConnector, operator_key: OperatorKey) -> list[MemberStatus]:
    """Return the status of each scanner of `operator_key`, relative to the one that reported last."""
    async with connector.connect_once() as client, open_retained_store(client, operator_key) as store:
        await store.load_announcement()
        await store.reload_records(operator_key, [MEMBERS])
    reports = [
        MemberChannel.adapter.validate_json(plaintext.partition(b"\n")[2])
        for plaintext in filter(None, store.take_updates().values())
    ]
    latest_report = max(reports, key=lambda report: report.synchronised_at, default=None)
    statuses = {status.scanner: status for status in summarize_reports(reports, latest_report)}
    return [
        statuses.get(name) or MemberStatus(scanner=name, version=None)
        for name in sorted(operator_key.scanners)
    ]


async def list_legacy_scanners(connector: BrokerConnector) -> list[str]:
    """Return the ids of the scanners whose retained state shows a site and, as in release 0.1, no version."""
    scanner_ids = []
    async with connector.connect_once() as client:
        await client.subscribe(ALL_SCANNERS.state, qos=1)
        with suppress(TimeoutError):
            async with asyncio.timeout(_STATE_TIMEOUT_S):
                async for message in client.messages:
                    with suppress(ValidationError):
                        state = State.model_validate_json(message.payload[:MAX_STATE_BYTES])
                        if state.site and not state.version:
                            scanner_ids.append(parse_scanner_id(message.topic.value))
    return sorted(set(scanner_ids))
