"""The site's audit log."""

from aiohttp import web
from pydantic import Field

from agent.gallery.worker import GalleryWorker
from agent.messages.audit import AuditQuery
from agent.messages.requests import Name
from agent.web.accounts import Role
from agent.web.endpoint import Endpoint, PageQuery, RequestModel, get_actor, parse_query


class _AuditFilter(RequestModel):
    person: Name | None = None
    scanner: Name | None = None
    event: Name | None = None
    outcome: Name | None = None
    since: Name | None = None
    until: Name | None = None

    def to_audit_query(self) -> AuditQuery:
        return AuditQuery(**self.model_dump(include=set(_AuditFilter.model_fields)))


class _EntriesQuery(_AuditFilter, PageQuery):
    pass


class _OutcomesQuery(_AuditFilter):
    bucket_s: int = Field(default=86400, ge=900, le=366 * 86400)
    utc_offset_s: int = Field(default=0, ge=-86400, le=86400)


class ActivityRoutes:
    def __init__(self, gallery: GalleryWorker) -> None:
        self._gallery = gallery

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "audit", Role.VIEWER, self._list_entries),
            Endpoint("GET", "audit/outcomes", Role.VIEWER, self._count_outcomes),
            Endpoint("GET", "audit/scanners", Role.VIEWER, self._list_scanners),
            Endpoint("GET", "audit/export", Role.VIEWER, self._export_entries),
        ]

    async def _list_entries(self, request: web.Request) -> object:
        query = parse_query(request, _EntriesQuery)
        return await self._gallery.query_audit(query.to_audit_query(), query.offset, query.limit)

    async def _count_outcomes(self, request: web.Request) -> object:
        query = parse_query(request, _OutcomesQuery)
        buckets = await self._gallery.count_outcomes(
            query.to_audit_query(), query.bucket_s, query.utc_offset_s
        )
        return {"buckets": buckets}

    async def _list_scanners(self, _: web.Request) -> object:
        return {"scanners": await self._gallery.list_audit_scanners()}

    async def _export_entries(self, request: web.Request) -> web.Response:
        content = await self._gallery.export_audit(parse_query(request, _AuditFilter).to_audit_query())
        self._gallery.audit_event("audit_export", get_actor(request))
        return web.Response(body=content, content_type="text/csv", charset="utf-8")
