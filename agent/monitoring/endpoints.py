"""`/health` and `/metrics`. They need no login, so they hold no names."""

import contextlib
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from agent.config import MonitoringConfig
from agent.messages.state import State
from agent.monitoring.metrics import ScannerMetrics
from crossvein.errors import InputError


class MonitoringEndpoints:
    def __init__(self, get_state: Callable[[], State], metrics: ScannerMetrics) -> None:
        self._get_state, self._metrics = get_state, metrics

    def list_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/health", self._get_health),
            web.get("/metrics", make_aiohttp_handler(self._metrics.registry)),
        ]

    @contextlib.asynccontextmanager
    async def serve(self, config: MonitoringConfig) -> AsyncIterator[None]:
        """Serve only these routes on `config.port`, if it is set. Raises `InputError` if it is in use."""
        if config.port is None:
            yield
            return
        application = web.Application()
        application.add_routes(self.list_routes())
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, config.host, config.port).start()
            except OSError as error:
                raise InputError(
                    f"[monitoring] cannot listen on {config.host}:{config.port}: {error.strerror}"
                ) from None
            yield
        finally:
            await runner.cleanup()

    async def _get_health(self, _: web.Request) -> web.Response:
        state = self._get_state()
        is_healthy = state.fault is None and state.state not in ("starting", "stopped")
        body = state.model_dump(include={"health", "fault", "state", "site", "origin", "version"})
        return web.json_response(body, status=200 if is_healthy else 503)
