"""Authentication, authorisation, CSRF protection and rate limits of API requests.

Credentials travel only in the `Authorization` header. A cookie would be sent to every other port of the
host, and with requests that another site forges.
"""

import asyncio
import hmac
import ipaddress
import math
import secrets
from http import HTTPStatus
from urllib.parse import urlsplit

from aiohttp import web

from agent.web.accounts import TOKEN_ACCOUNT, Account, AccountStore, Role
from agent.web.endpoint import ACCOUNT_KEY, ApiError, check_role
from agent.web.rate_limit import RateLimiter

# An open Live view makes about 10 requests a second.
_MAX_REQUESTS, _MAX_ANONYMOUS_REQUESTS, _WINDOW_S = 1000, 200, 10


class RequestAuthorizer:
    def __init__(self, accounts: AccountStore) -> None:
        self.page_token = secrets.token_urlsafe(24)
        """Grants the role admin until the agent stops."""
        self._accounts = accounts
        self._account_limiter = RateLimiter(_MAX_REQUESTS, _WINDOW_S)
        self._anonymous_limiter = RateLimiter(_MAX_ANONYMOUS_REQUESTS, _WINDOW_S)

    async def authorize_request(self, request: web.Request, min_role: Role | None) -> None:
        """Store the client's account, if any, under `ACCOUNT_KEY`. Raises `ApiError`."""
        if _is_cross_origin(request):
            raise ApiError(HTTPStatus.FORBIDDEN, "requests from another origin are not accepted")
        if account := await self._find_account(request):
            request[ACCOUNT_KEY] = account
        limiter = self._account_limiter if account else self._anonymous_limiter
        check_delay(limiter.get_delay_s((account, request.remote)), "too many requests")
        limiter.record_event((account, request.remote))
        if min_role and not account:
            raise ApiError(HTTPStatus.UNAUTHORIZED, "sign in first", {"WWW-Authenticate": "Bearer"})
        if min_role and account:
            check_role(account, min_role)

    def is_page_token(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.page_token.encode())

    async def _find_account(self, request: web.Request) -> Account | None:
        if not (token := get_bearer_token(request)):
            return None
        if self.is_page_token(token):
            return TOKEN_ACCOUNT
        return await asyncio.to_thread(self._accounts.find_session_account, token)


def get_bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme == "Bearer" else ""


def check_delay(delay_s: float, cause: str) -> None:
    """Raise an `ApiError` with status 429 if `delay_s` is positive."""
    if delay_s := math.ceil(delay_s):
        message = f"{cause}: try again in {delay_s} s"
        raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, message, {"Retry-After": str(delay_s)})


def is_confidential(request: web.Request) -> bool:
    """Return whether `request` has crossed no network in plain text.

    A reverse proxy connects from loopback, so the address that the browser used counts as well.
    """
    if not (request.secure or _is_loopback(request.remote)):
        return False
    if origin := request.headers.get("Origin"):
        scheme, _, host = origin.partition("://")
    else:
        scheme = request.headers.get("X-Forwarded-Proto", request.scheme)
        host = request.headers.get("X-Forwarded-Host", request.host)
    try:
        return scheme == "https" or _is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        return False


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _is_cross_origin(request: web.Request) -> bool:
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        return fetch_site not in ("same-origin", "none")
    # Browsers send `Sec-Fetch-Site` only to a secure origin. Other clients send neither header.
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host
