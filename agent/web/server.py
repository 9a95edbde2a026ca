"""The console's HTTP server."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Iterable
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from pydantic import ValidationError

from agent.config import Config, PageConfig
from agent.gallery.people import UnknownPersonError
from agent.messages.requests import RequestError, describe_validation_error
from agent.web.accounts import AccountStore
from agent.web.address import WILDCARD_HOSTS, register_address
from agent.web.api import WebApi
from agent.web.endpoint import ApiError, Endpoint, create_json_response
from agent.web.routes.accounts import AccountRoutes
from agent.web.security import RequestAuthorizer
from agent.web.tls import create_tls_context
from crossvein.errors import InputError

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * 1024
_DEFAULT_PORT = 8484
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none';"
        " form-action 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
}


@contextlib.asynccontextmanager
async def serve_page(
    api: WebApi, config: Config, public_routes: Iterable[web.RouteDef] = ()
) -> AsyncIterator[str]:
    """Serve the console, and yield its address with the token. `public_routes` need no session.

    Raises `InputError` if `config.page` names an unusable port or certificate.
    """
    accounts = AccountStore(config.data, api.gallery.audit_event)
    authorizer = RequestAuthorizer(accounts)
    tls_context = await asyncio.to_thread(create_tls_context, config)
    async with api.open_endpoints() as endpoints:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.on_response_prepare.append(_add_headers)
        app.add_routes([*_list_static_routes(), *public_routes])
        for endpoint in (*AccountRoutes(accounts, authorizer).list_endpoints(), *endpoints):
            handler = partial(_handle_request, authorizer, endpoint)
            app.router.add_route(endpoint.method, f"/api/{endpoint.path}", handler)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            port = await _start_listening(runner, config.page, tls_context)
            origin = f"{'https' if tls_context else 'http'}://{_format_host(config.page.host)}:{port}"
            address = f"{origin}/#{authorizer.page_token}"
            with register_address(config.data, address):
                yield address
        finally:
            await _close_server(runner)


def _list_static_routes() -> list[web.RouteDef]:
    paths = {f"/{path.relative_to(_STATIC_DIRECTORY)}": path for path in _STATIC_DIRECTORY.rglob("*.*")}
    paths["/"] = paths.pop("/index.html")
    return [web.get(url, partial(_send_file, path)) for url, path in paths.items()]


async def _send_file(path: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(path, headers={"Cache-Control": "no-cache"})


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


async def _handle_request(
    authorizer: RequestAuthorizer, endpoint: Endpoint, request: web.Request
) -> web.StreamResponse:
    try:
        await authorizer.authorize_request(request, endpoint.role)
        result = await endpoint.handler(request)
    except ApiError as error:
        response = create_json_response({"message": str(error)}, error.status)
        response.headers.update(error.headers or {})
        return response
    except UnknownPersonError as error:
        return create_json_response({"message": str(error)}, HTTPStatus.NOT_FOUND)
    except (RequestError, InputError) as error:
        code = error.code if isinstance(error, RequestError) else None
        return create_json_response({"message": str(error), "code": code}, HTTPStatus.CONFLICT)
    except ValidationError as error:
        return create_json_response({"message": describe_validation_error(error)}, HTTPStatus.BAD_REQUEST)
    except web.HTTPRequestEntityTooLarge as error:
        message = f"the request exceeds {MAX_BODY_BYTES} bytes"
        return create_json_response({"message": message}, error.status)
    except ConnectionError:
        raise
    except Exception:
        log.exception("%s /api/%s failed", endpoint.method, endpoint.path)
        message = "the scanner failed to handle the request: see its log"
        return create_json_response({"message": message}, HTTPStatus.INTERNAL_SERVER_ERROR)
    return result if isinstance(result, web.StreamResponse) else create_json_response(result)


async def _start_listening(runner: web.AppRunner, config: PageConfig, context: ssl.SSLContext | None) -> int:
    """Return the port. Without `config.port`, it is a free one if the default is in use."""
    port = _DEFAULT_PORT if config.port is None else config.port
    try:
        await web.TCPSite(runner, config.host, port, ssl_context=context).start()
    except OSError as error:
        if config.port is not None:
            raise InputError(f"the page cannot listen on {config.host}:{port}: {error.strerror}") from None
        return await _start_listening(runner, config.model_copy(update={"port": 0}), context)
    return int(runner.addresses[0][1])


async def _close_server(runner: web.AppRunner) -> None:
    transports = [handler.transport for handler in runner.server.connections] if runner.server else []
    await runner.cleanup()
    # Closing a TLS connection waits for the client's acknowledgement, which an idle browser never sends.
    for transport in filter(None, transports):
        transport.abort()
    await asyncio.sleep(0)


def _format_host(host: str) -> str:
    host = WILDCARD_HOSTS.get(host, host)
    return f"[{host}]" if ":" in host else host
