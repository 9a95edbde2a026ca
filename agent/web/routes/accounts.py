"""Sessions, and the management of accounts."""

import asyncio
import contextlib
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated

from aiohttp import web
from pydantic import Field

from agent.web.accounts import MAX_PASSWORD_LENGTH, AccountStore, Role, fold_account_name
from agent.web.endpoint import ACCOUNT_KEY, ApiError, Endpoint, RequestModel, get_actor, parse_body
from agent.web.rate_limit import RateLimiter
from agent.web.security import RequestAuthorizer, check_delay, get_bearer_token, is_confidential
from crossvein.errors import InputError

MAX_FAILURES, _FAILURE_WINDOW_S = 5, 300
_MAX_AUDITED_FAILURES_PER_HOUR = 10
_Text = Annotated[str, Field(max_length=4 * MAX_PASSWORD_LENGTH)]


class _Credentials(RequestModel):
    name: _Text
    password: _Text


class _NewAccount(_Credentials):
    role: Role


class _RoleChange(RequestModel):
    name: _Text
    role: Role


class _AccountName(RequestModel):
    name: _Text


class _PasswordChange(RequestModel):
    current_password: _Text
    password: _Text


class AccountRoutes:
    def __init__(self, accounts: AccountStore, authorizer: RequestAuthorizer) -> None:
        self._accounts, self._authorizer = accounts, authorizer
        # The limit for a name is the highest, so that one address cannot lock its owner out.
        self._pair_limiter = RateLimiter(MAX_FAILURES, _FAILURE_WINDOW_S)
        self._address_limiter = RateLimiter(4 * MAX_FAILURES, _FAILURE_WINDOW_S)
        self._name_limiter = RateLimiter(10 * MAX_FAILURES, _FAILURE_WINDOW_S)
        self._audit_limiter = RateLimiter(_MAX_AUDITED_FAILURES_PER_HOUR, 3600)
        self._hash_lock = asyncio.Lock()

    def list_endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "session", None, self._sign_in),
            Endpoint("POST", "session/token", Role.ADMIN, self._exchange_token),
            Endpoint("POST", "session/password", Role.VIEWER, self._change_own_password),
            Endpoint("DELETE", "session", Role.VIEWER, self._sign_out),
            Endpoint("GET", "accounts", Role.ADMIN, self._list_accounts),
            Endpoint("POST", "accounts", Role.ADMIN, self._add_account),
            Endpoint("POST", "accounts/role", Role.ADMIN, self._set_role),
            Endpoint("POST", "accounts/password", Role.ADMIN, self._set_password),
            Endpoint("POST", "accounts/remove", Role.ADMIN, self._remove_account),
        ]

    async def _sign_in(self, request: web.Request) -> object:
        body = await _parse_confidential_body(request, _Credentials)
        return {"token": await self._try_password(request, body.name, body.password)}

    async def _exchange_token(self, request: web.Request) -> object:
        # Otherwise a session could renew itself for ever.
        if not self._authorizer.is_page_token(get_bearer_token(request)):
            raise ApiError(HTTPStatus.FORBIDDEN, "this needs the token that `crossvein page` prints")
        return {"token": await asyncio.to_thread(self._accounts.create_token_session)}

    async def _change_own_password(self, request: web.Request) -> None:
        body, account = await _parse_confidential_body(request, _PasswordChange), request[ACCOUNT_KEY]
        if account.name is None:
            raise InputError("a session that was opened with the token has no password")
        await self._try_password(request, account.name, body.current_password, self._accounts.verify_password)
        await self._run_hashing(
            self._accounts.set_password, account.name, body.password, account.actor, get_bearer_token(request)
        )

    async def _sign_out(self, request: web.Request) -> None:
        await asyncio.to_thread(self._accounts.end_session, get_bearer_token(request), get_actor(request))

    async def _list_accounts(self, _: web.Request) -> object:
        return {"accounts": await asyncio.to_thread(self._accounts.list_accounts)}

    async def _add_account(self, request: web.Request) -> object:
        body, actor = await _parse_confidential_body(request, _NewAccount), get_actor(request)
        return await self._run_hashing(self._accounts.add_account, body.name, body.role, body.password, actor)

    async def _set_role(self, request: web.Request) -> None:
        body = await parse_body(request, _RoleChange)
        _reject_own_account(request, body.name)
        await asyncio.to_thread(self._accounts.set_role, body.name, body.role, get_actor(request))

    async def _set_password(self, request: web.Request) -> None:
        body = await _parse_confidential_body(request, _Credentials)
        _reject_own_account(request, body.name)
        await self._run_hashing(self._accounts.set_password, body.name, body.password, get_actor(request))

    async def _remove_account(self, request: web.Request) -> None:
        body = await parse_body(request, _AccountName)
        _reject_own_account(request, body.name)
        await asyncio.to_thread(self._accounts.remove_account, body.name, get_actor(request))

    async def _try_password(
        self,
        request: web.Request,
        name: str,
        password: str,
        verify: Callable[[str, str], str | None] | None = None,
    ) -> str:
        """Return the result of `verify`, by default a session token. Failures are rate-limited."""
        key = fold_account_name(name)
        limits = {
            self._pair_limiter: (key, request.remote),
            self._address_limiter: request.remote,
            self._name_limiter: key,
        }
        check_delay(max(limiter.get_delay_s(key) for limiter, key in limits.items()), "too many failures")
        # Counted in advance, so that concurrent attempts cannot exceed the limit.
        for limiter, limiter_key in limits.items():
            limiter.record_event(limiter_key)
        if result := await self._run_hashing(verify or self._accounts.sign_in, name, password):
            for limiter, limiter_key in limits.items():
                limiter.discard_event(limiter_key)
            return result
        await self._audit_failure(key, request.remote)
        raise ApiError(HTTPStatus.FORBIDDEN, "the name or the password is wrong")

    async def _audit_failure(self, key: str, address: str | None) -> None:
        if self._audit_limiter.get_delay_s(key):
            return
        # An unknown name is not recorded: it may be a password that was typed into the wrong field.
        with contextlib.suppress(InputError):
            actor = (await asyncio.to_thread(self._accounts.get_account, key)).actor
            self._audit_limiter.record_event(key)
            self._accounts.audit_event("sign_in_failed", actor, f"from {address}")

    async def _run_hashing[*Arguments, T](self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run one job at a time, since each hash takes 64 MiB."""
        async with self._hash_lock:
            return await asyncio.to_thread(job, *arguments)


async def _parse_confidential_body[Model: RequestModel](request: web.Request, model: type[Model]) -> Model:
    if not is_confidential(request):
        raise ApiError(HTTPStatus.FORBIDDEN, "a password is accepted only over HTTPS or on loopback")
    return await parse_body(request, model)


def _reject_own_account(request: web.Request, name: str) -> None:
    own_name = request[ACCOUNT_KEY].name
    if own_name and fold_account_name(own_name) == fold_account_name(name):
        raise InputError("ask another admin to change your own account")
