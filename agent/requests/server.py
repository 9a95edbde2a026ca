"""Executes the requests that reach a scanner, and publishes their responses."""

import asyncio
import json
import time
from collections.abc import Callable
from pathlib import Path

import aiomqtt
from cachetools import TTLCache

from agent.errors import StorageError
from agent.gallery.membership import Membership
from agent.messages.requests import MAX_LIFETIME_S, Progress, Request, RequestError, Response
from agent.mqtt.publisher import MqttPublisher
from agent.operations import OperationHandler
from agent.requests.response_signing import sign_response
from agent.requests.token_bucket import TokenBucket
from agent.requests.validation import read_unverified_id, validate_request
from agent.storage.replay_guard import ReplayGuard

REQUESTS_PER_SECOND, BURST_SIZE = 10, 50
MAX_RESULT_BYTES = 16 << 20
_RESPONSE_LIFETIME_S = 30
_MAX_VERB_LENGTH = 32


class RequestServer:
    def __init__(
        self,
        publisher: MqttPublisher,
        data_directory: Path,
        operations: OperationHandler,
        get_membership: Callable[[], Membership | None],
    ) -> None:
        self._publisher, self._operations, self._get_membership = publisher, operations, get_membership
        self._replay_guard = ReplayGuard(data_directory)
        # Separate buckets prevent invalid requests from exhausting the operator's rate limit.
        self._request_bucket = TokenBucket(REQUESTS_PER_SECOND, BURST_SIZE)
        self._error_response_bucket = TokenBucket(REQUESTS_PER_SECOND, BURST_SIZE)
        self._recent_ids = TTLCache[str, bool](
            REQUESTS_PER_SECOND * MAX_LIFETIME_S + BURST_SIZE, MAX_LIFETIME_S
        )
        self._requests: asyncio.Queue[Request] = asyncio.Queue()
        publisher.subscribe(publisher.topics.format_request("+"), self._handle_message)

    async def run(self) -> None:
        """Execute requests concurrently, until cancelled."""
        async with asyncio.TaskGroup() as task_group:
            while True:
                request = await self._requests.get()
                try:
                    if not await asyncio.to_thread(self._replay_guard.register_request_id, request.jti):
                        raise RequestError("repeated", "this id has been used")
                except StorageError as error:
                    self._send_error(request.verb, request.jti, RequestError("storage", str(error)))
                except RequestError as error:
                    self._send_error(request.verb, request.jti, error)
                else:
                    task_group.create_task(self._execute_request(request), name="request")

    def _handle_message(self, message: aiomqtt.Message) -> None:
        verb, payload = message.topic.value.rpartition("/")[2], bytes(message.payload)
        if not payload or len(verb) > _MAX_VERB_LENGTH:
            return
        try:
            request = validate_request(
                payload, verb, self._publisher.topics.scanner_id, self._get_membership()
            )
            if message.retain:
                raise RequestError("retained", "a request must not be retained")
            # Checked before the rate limit, so that copies of a valid request do not exhaust it.
            if request.jti in self._recent_ids:
                raise RequestError("repeated", "this id has been used")
            if not self._request_bucket.consume_token():
                raise RequestError("rate_limited", f"at most {REQUESTS_PER_SECOND} requests a second")
        except RequestError as error:
            if self._error_response_bucket.consume_token():
                self._send_error(verb, read_unverified_id(payload), error)
        else:
            self._recent_ids[request.jti] = True
            self._requests.put_nowait(request)

    async def _execute_request(self, request: Request) -> None:
        def send_progress(progress: Progress) -> None:
            self._send_response(
                request.verb, Response(id=request.jti, ok=True, done=False, progress=progress)
            )

        try:
            result = await self._operations.execute_operation(
                request, request.jti, send_progress, request.jti
            )
            private_json = result.model_dump_json(
                include=result.model_fields_set - {"decision", "capture_count"}
            )
            if len(private_json) > MAX_RESULT_BYTES:
                raise RequestError(
                    "too_large",
                    f"the result exceeds {MAX_RESULT_BYTES >> 20} MiB; use the command on the scanner",
                )
        except RequestError as error:
            self._send_error(request.verb, request.jti, error)
        else:
            response = Response(
                id=request.jti,
                ok=True,
                captures=result.capture_count,
                decision=result.decision,
                private=json.loads(private_json),
            )
            self._send_response(request.verb, response)

    def _send_error(self, verb: str, request_id: str | None, error: RequestError) -> None:
        # The message may name a person or a file, so it is private.
        self._send_response(
            verb, Response(id=request_id, ok=False, error=error.code, private={"message": str(error)})
        )

    def _send_response(self, verb: str, response: Response) -> None:
        if membership := self._get_membership():
            response = sign_response(response, membership)
        topic, deadline = (
            self._publisher.topics.format_response(verb),
            time.monotonic() + _RESPONSE_LIFETIME_S,
        )
        self._publisher.publish_message(topic, response.model_dump_json(), deadline)
