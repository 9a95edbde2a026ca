"""The scanners on the broker, and the members of the site."""

import contextlib

from aiohttp import web

from agent.gallery.worker import GalleryWorker
from agent.messages.people import MemberStatus
from agent.mqtt.peers import Peer, PeerRegistry
from agent.status import StatusReporter
from agent.web.accounts import Role
from agent.web.endpoint import Endpoint
from crossvein.errors import InputError


class ScannerRoutes:
    def __init__(
        self, scanner_id: str, status: StatusReporter, peers: PeerRegistry, gallery: GalleryWorker
    ) -> None:
        self._scanner_id, self._status, self._peers, self._gallery = scanner_id, status, peers, gallery

    def list_endpoints(self) -> list[Endpoint]:
        return [Endpoint("GET", "scanners", Role.VIEWER, self._list_scanners)]

    async def _list_scanners(self, _: web.Request) -> object:
        members: dict[str, MemberStatus] = {}
        # An unreadable gallery is a fault that this view has to show.
        with contextlib.suppress(InputError):
            members = {member.scanner: member for member in await self._gallery.list_members()}
        peers = {name: peer for name, peer in self._peers.items() if peer.state}
        peers[self._scanner_id] = Peer(True, self._status.state)
        # The id of a simulation or replay is its member's name with a suffix.
        member_names = {
            name: name.removesuffix(f"-{peer.state.origin}") if peer.state and name not in members else name
            for name, peer in peers.items()
        }
        peers |= {name: Peer() for name in members.keys() - member_names.values()}
        scanners = [
            {
                "name": name,
                "is_local": name == self._scanner_id,
                "connection": peer.status,
                "state": peer.state and peer.state.model_dump(exclude={"state", "operation", "time"}),
                "member": members.get(member_names.get(name, name)),
            }
            for name, peer in sorted(peers.items(), key=lambda item: (item[0] != self._scanner_id, item[0]))
        ]
        return {"scanners": scanners}
